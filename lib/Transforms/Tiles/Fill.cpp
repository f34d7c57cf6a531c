#include "Fill.h"

#include "ComputedTile.h"
#include "TileCopy.h"

using namespace mlir;

namespace kernelc::tiles {

std::unique_ptr<Fill> Fill::of(Builder &b, Group &group, Operation *op, const IRMapping &values,
                               Value thread, unsigned threads) {
  if (auto map = dyn_cast<kc::TileMapOp>(op))
    return std::make_unique<ComputedTile>(b, group, map, values, thread, threads);
  return std::make_unique<TileCopy>(b, group.facts, Transfer(b, op, values),
                                    group.tiles.at(op->getOperand(0)), thread, threads);
}

unsigned Fill::bytesAhead(const Group &group, Operation *op, unsigned threads) {
  auto load = dyn_cast<kc::TileLoadOp>(op);
  unsigned bytes = load ? TileCopy::bytesAhead(group.tiles.at(load.getMatrix()), load, threads)
                        : ComputedTile::bytesAhead(cast<kc::TileMapOp>(op), threads);
  return bytes <= kMaxBytesAhead ? bytes : 0;
}

} // namespace kernelc::tiles
