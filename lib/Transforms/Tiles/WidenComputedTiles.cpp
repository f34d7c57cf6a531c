// Has the body of a map over tiles serve a run of neighbouring columns. What those have in common,
// such as a word of packed weights or their scale, is then computed once, their loads are joined,
// and their results fill whole chunks of the tile.
//
// Needs: parameters lowered; local memory promoted.  Leaves: on a GPU, maps with a `run`.

#include "WidenComputedTiles.h"
#include "Common/Cost.h"
#include "Common/Regions.h"
#include "Common/Words.h"
#include "Memory/CombineAccesses.h"
#include "Rounding.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Transforms/Lowering.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc::tiles {

/// The bits from one column's element to the next one's, for a load from a buffer; or 0.
static int64_t stepOf(kc::LoadOp load, kc::TileMapOp map) {
  if (load.getMemory().getType().getSpace() != kc::Space::input)
    return 0;
  return LinearForm::of(Address::of(load)).take(map.getBody()->getArgument(1));
}

/// At least a chunk of the tile. A longer run shares more, until its loads pass a chunk themselves,
/// and neighbouring threads no longer read neighbouring bytes.
static unsigned chooseRun(kc::TileMapOp map, unsigned threads) {
  constexpr unsigned kMostColumns = 32;
  constexpr uint64_t kMaxOperations = 4096;
  MatrixType shape(map.getOperand(0));
  unsigned least = kChunkBits / laneBits(shape.element);
  unsigned run = std::min({kMostColumns, evenPartOf(shape.columns),
                           llvm::bit_floor(shape.rows * shape.columns / threads)});
  if (map.getNumOperands() > 1 || !overwritesMatrix(map, map.getOperand(0)))
    run = least;
  for (kc::LoadOp load : collect<kc::LoadOp>(map))
    if (int64_t step = stepOf(load, map); step > 0)
      run = std::min<uint64_t>(run, llvm::bit_floor(uint64_t(kChunkBits / step)));
  run = std::max(run, least);
  while (run > 1 && run * sizeOf(map) > kMaxOperations)
    run /= 2;
  return run;
}

void widenMap(kc::TileMapOp map, unsigned run) {
  Block *body = map.getBody();
  SmallVector<Operation *> original = llvm::to_vector(llvm::make_pointer_range(*body));
  Builder b(map);
  b.setInsertionPointToEnd(body);
  // The mask shows the simplifier that no column wraps.
  Value first = b.mul(b.rem(body->getArgument(1), kMaxTileSide), b.i32(run));
  for (unsigned index = 0; index < run; ++index) {
    IRMapping mapping;
    mapping.map(body->getArgument(1), b.add(first, b.i32(index)));
    for (Operation *op : original)
      b.clone(*op, mapping)->walk([&](kc::AccessOpInterface access) {
        auto cell = dyn_cast<BlockArgument>(access.getMemory());
        if (cell && cell.getOwner() == body)
          Address::of(access).plus(index * bitWidth(access.getAccessType())).assignTo(access);
      });
  }
  for (Operation *op : llvm::reverse(original))
    op->erase();
  map.setRun(run);
}

static void roundTogether(kc::TileMapOp map, Value tile, const Capabilities &capabilities) {
  std::optional<Rounding> rounding = Rounding::of(map, tile, capabilities);
  if (!rounding || map.getRun() * laneBits(MatrixType(tile).element) < 32)
    return;
  Builder b(map);
  b.setInsertionPointToEnd(map.getBody());
  Values inputs = llvm::map_to_vector<4>(rounding->stores, [](kc::StoreOp store) -> Value {
    return store.getValue().getDefiningOp<kc::ConvertOp>().getInput();
  });
  for (auto [store, result] : llvm::zip(rounding->stores, rounding->apply(b, inputs))) {
    b.store(result, Address::of(store));
    store.erase();
  }
}

} // namespace kernelc::tiles

static SmallVector<kernelc::kc::TileMapOp> computedTilesOf(ModuleOp module) {
  auto maps = kernelc::collect<kernelc::kc::TileMapOp>(module);
  llvm::erase_if(maps, kernelc::tiles::firstAccumulatorOf);
  return maps;
}

bool kernelc::hasComputedTiles(ModuleOp module) {
  return hasTiles(module) && !capabilitiesOf(module).has(Feature::Serial) &&
         !computedTilesOf(module).empty();
}

LogicalResult kernelc::widenComputedTiles(ModuleOp module) {
  for (kc::TileMapOp map : computedTilesOf(module)) {
    for (kc::LoadOp load : collect<kc::LoadOp>(map))
      if (tiles::stepOf(load, map) == bitWidth(load.getType()) &&
          load.getOffset() % tiles::kChunkBits == 0)
        load->setAttr(kLikelyAlignedAttr, UnitAttr::get(module.getContext()));
    tiles::widenMap(map, tiles::chooseRun(map, groupSizeOf(kernelOf(module))));
  }
  if (failed(simplify(module)))
    return failure();
  tiles::markProductOperands(kernelOf(module));
  for (kc::TileMapOp map : computedTilesOf(module)) {
    combineLoadsAsWords(*map.getBody());
    for (Value tile : map.getMatrices())
      tiles::roundTogether(map, tile, capabilitiesOf(module));
  }
  return simplify(module);
}
