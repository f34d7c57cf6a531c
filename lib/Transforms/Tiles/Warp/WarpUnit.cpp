// Products by instructions that a subgroup runs on registers, 16 rows by 8 columns by two chunks.

#include "Tiles/MatrixUnit.h"
#include "kernelc/IR/Hardware.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

constexpr unsigned kBlock = 16;

bool hasProduct(const Group &group, Type element) {
  return group.capabilities.has(WarpShape{factorTypeOf(element)});
}

/// f16 holds every 8-bit float.
Type storedElement(const Group &group, Type element) {
  return isEightBitFloat(element) && !hasProduct(group, element)
             ? Float16Type::get(element.getContext())
             : element;
}

std::optional<Share> shareOf(const Group &group, kc::AccumulatorType type) {
  return Share::of(type, group.size / kSubgroupSize, kBlock, kBlock);
}

class WarpUnit final : public MatrixUnit {
public:
  using MatrixUnit::MatrixUnit;

  void layOut(Tile &tile) const override { tile.element = storedElement(group, tile.declared); }

  Spread spread(Builder &b, kc::AccumulatorType type) const override {
    Share share = shareOf(group, type).value_or(Share());
    Value warp = b.id(kc::IdKind::subgroup_id);
    return Spread::inQuads(b, share.rowOf(b, warp), share.columnOf(b, warp), share.rows / kBlock,
                           kBlock, share.columns);
  }

  void multiply(Builder &b, kc::TileMmaOp op) const override {
    const Tile &left = group.tiles.at(op.getLeft());
    const Tile &right = group.tiles.at(op.getRight());
    Share share = shareOf(group, op.getSums().getType()).value_or(Share());
    Value warp = b.id(kc::IdKind::subgroup_id);
    Value lane = b.id(kc::IdKind::lane_id);
    Value eighth = b.rem(lane, 8);
    Value second = b.rem(b.div(lane, 8), 2);
    Value third = b.div(lane, 16);
    // Of a block's four matrices, the left operand goes down first and the right one across.
    Value leftRow = b.add(share.rowOf(b, warp), b.rem(lane, 16));
    Value rightRow = b.add(share.columnOf(b, warp), b.add(eighth, b.mul(third, b.i32(8))));

    for (unsigned chunk = 0; chunk < left.chunksPerRow(); chunk += 2) {
      auto loadBlocks = [&](const Tile &tile, Value row, Value half, unsigned rows) {
        Address first = tile.at(b, tile.stage, row, b.add(half, b.i32(chunk)));
        SmallVector<Values> blocks;
        for (unsigned down = 0; down < rows; down += kBlock)
          blocks.emplace_back(b.make<kc::LoadMatricesOp>(SmallVector<Type>(4, b.getI32Type()),
                                                         chunkPointer(b, tile.below(first, down)))
                                  .getResults());
        return blocks;
      };
      SmallVector<Values> rowBlocks = loadBlocks(left, leftRow, third, share.rows);
      SmallVector<Values> columnBlocks = loadBlocks(right, rightRow, second, share.columns);
      unsigned index = 0;
      for (const Values &rows : rowBlocks)
        for (ArrayRef<Value> columns : columnBlocks)
          for (ArrayRef<Value> half : {columns.take_front(2), columns.take_back(2)})
            addProduct(b, op, rows, half, 4 * index++);
    }
  }

private:
  void addProduct(Builder &b, kc::TileMmaOp op, ValueRange rows, ValueRange columns,
                  unsigned first) const {
    const Tile &left = group.tiles.at(op.getLeft());
    const Accumulator &sums = group.accumulators.at(op.getSums());
    bool isPartial = addsPartialSums(op, left);
    Values before = sums.read(b, first, 4);
    Values start = isPartial ? Values(4, b.zero(sums.element)) : before;
    Values after =
        b.make<kc::WarpMmaOp>(ValueRange(before).getTypes(), rows, columns, start, left.element)
            .getResults();
    if (isPartial)
      for (auto [sum, earlier] : llvm::zip(after, before))
        sum = b.math(kc::MathKind::add, {earlier, sum}, op.getMode());
    sums.write(b, first, after);
  }
};

} // namespace

std::unique_ptr<MatrixUnit> createWarpUnit(Group &group) {
  for (kc::TileMmaOp op : group.products)
    if (!hasProduct(group, storedElement(group, op.getRight().getType().getElement())))
      return nullptr;
  for (kc::AccumulatorType type : group.accumulatorTypes)
    if (!shareOf(group, type))
      return nullptr;
  return std::make_unique<WarpUnit>(group);
}

} // namespace kernelc::tiles
