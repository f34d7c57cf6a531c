#include "KeptTiles.h"

#include "Common/Regions.h"
#include "Tiles/WidenMap.h"

using namespace mlir;

namespace kernelc::tiles {

/// Narrower stores may become atomics, which would cut every access to the memory into words.
static bool fillsWholeChunks(Operation *op, const Tile &tile) {
  auto map = dyn_cast<kc::TileMapOp>(op);
  return map ? onlyComputesTile(map) && !isTransposed(map.getOperand(0)) &&
                   map.getRun() >= tile.perChunk()
             : isa<kc::TileLoadOp>(op);
}

/// Whether the left operand is filled anew before each run of `loop`, and only `product` reads it.
static bool isFilledJustFor(const Group &group, kc::TileMmaOp product, scf::ForOp loop) {
  Value tile = declarationOf(product.getLeft());
  SmallVector<Operation *> users = usersOfMatrix(tile);
  llvm::erase(users, product);
  return users.size() == 1 && declarationOf(product.getRight()) != tile &&
         users.front()->getBlock() == loop->getBlock() && users.front()->isBeforeInBlock(loop) &&
         fillsWholeChunks(users.front(), group.tiles.at(tile));
}

/// The sums and the kept operand may take half of a thread's registers.
static bool fitsInRegisters(const Group &group, kc::TileMmaOp product, scf::ForOp loop) {
  constexpr unsigned kMostRegisters = 128;
  llvm::SetVector<Value> sums;
  for (kc::TileMmaOp op : collect<kc::TileMmaOp>(loop))
    sums.insert(op.getSums());
  unsigned registers = group.layouts().of(product.getSums()).teamRows *
                       MatrixType(product.getLeft()).columns *
                       laneBits(group.view(product.getLeft()).tile.element) / 32 / kSubgroupSize;
  for (Value accumulator : sums)
    registers += group.layouts().of(accumulator).count();
  return registers <= kMostRegisters;
}

static void overlay(Group &group, Tile &kept, const Pipeline &pipeline) {
  uint64_t bytes = 0;
  for (Operation *fill : pipeline.fills) {
    Tile &tile = group.tiles.at(tileOf(fill));
    tile.offset = std::exchange(bytes, bytes + tile.allocatedBytes());
  }
  kept.memory = Builder(pipeline.loop)
                    .alloc(kc::Space::shared, std::max(bytes, kept.allocatedBytes()), "tiles");
  for (Operation *fill : pipeline.fills)
    group.tiles.at(tileOf(fill)).memory = kept.memory;
}

SmallVector<KeptTile> keepTiles(Group &group, ArrayRef<Pipeline> pipelines) {
  auto isPipelined = [&](Value tile) {
    return llvm::any_of(pipelines, [&](const Pipeline &pipeline) {
      return llvm::is_contained(llvm::map_range(pipeline.fills, tileOf), tile);
    });
  };
  SmallVector<KeptTile> result;
  for (const Pipeline &pipeline : pipelines)
    for (kc::TileMmaOp product : scf::ForOp(pipeline.loop).getOps<kc::TileMmaOp>()) {
      Value left = product.getLeft();
      if (!isTile(left) || isPipelined(declarationOf(left)) ||
          !isFilledJustFor(group, product, pipeline.loop) ||
          !fitsInRegisters(group, product, pipeline.loop))
        continue;
      overlay(group, group.tiles.at(declarationOf(left)), pipeline);
      result.push_back({product, pipeline.loop});
      break;
    }
  return result;
}

} // namespace kernelc::tiles
