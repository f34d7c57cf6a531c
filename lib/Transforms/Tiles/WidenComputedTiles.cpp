// Has the body of a map over tiles serve a run of neighbouring columns. What those have in common,
// such as a word of packed weights or their scale, is then computed once, their loads are joined,
// and their results fill whole chunks of the tile.
//
// Needs: parameters lowered; local memory promoted.  Leaves: on a GPU, maps with a `run`.

#include "Common/Cost.h"
#include "Common/Regions.h"
#include "Memory/CombineAccesses.h"
#include "Rounding.h"
#include "WidenMap.h"
#include "kernelc/Transforms/Lowering.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc::tiles {

/// At least a chunk of the tile. A longer run shares more, until its loads pass a chunk themselves,
/// and neighbouring threads no longer read neighbouring bytes.
static unsigned chooseRun(kc::TileMapOp map, unsigned threads) {
  constexpr unsigned kMostColumns = 32;
  constexpr uint64_t kMaxOperations = 4096;
  MatrixType shape(map.getOperand(0));
  unsigned least = kChunkBits / laneBits(shape.element);
  unsigned run = std::min({kMostColumns, evenPartOf(shape.columns),
                           llvm::bit_floor(shape.rows * shape.columns / threads)});
  if (!onlyComputesTile(map))
    run = least;
  for (kc::LoadOp load : collect<kc::LoadOp>(map))
    if (int64_t step = stepOf(load, map); step > 0)
      run = std::min<uint64_t>(run, llvm::bit_floor(uint64_t(kChunkBits / step)));
  run = std::max(run, least);
  while (run > 1 && run * sizeOf(map) > kMaxOperations)
    run /= 2;
  return run;
}

static SmallVector<kc::TileMapOp> computedTilesOf(ModuleOp module) {
  SmallVector<kc::TileMapOp> maps = collect<kc::TileMapOp>(module);
  llvm::erase_if(maps, firstAccumulatorOf);
  return maps;
}

} // namespace kernelc::tiles

bool kernelc::hasComputedTiles(ModuleOp module) {
  return hasTiles(module) && !capabilitiesOf(module).has(Feature::Serial) &&
         !tiles::computedTilesOf(module).empty();
}

LogicalResult kernelc::widenComputedTiles(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  tiles::markProductOperands(kernel);
  for (kc::TileMapOp map : tiles::computedTilesOf(module)) {
    unsigned run = tiles::chooseRun(map, groupSizeOf(kernel));
    if (tiles::onlyComputesTile(map) && run * laneBits(MatrixType(map.getOperand(0)).element) >= 32)
      tiles::widenComputation(map, run, capabilitiesOf(module));
    else
      tiles::widenMap(map, run);
  }
  if (failed(promoteLocalMemory(module)) || failed(simplify(module)))
    return failure();
  // Only now does it show which columns read neighbouring fields of one block.
  for (kc::TileMapOp map : tiles::computedTilesOf(module))
    combineAccessesIn(*map.getBody());
  return simplify(module);
}
