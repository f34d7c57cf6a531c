// Products by instructions that a subgroup runs on registers, 16 rows by 8 columns by two chunks.

#include "Tiles/MatrixUnit.h"
#include "WarpLayout.h"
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

class WarpUnit final : public MatrixUnit {
public:
  using MatrixUnit::MatrixUnit;

  bool readsTransposed(Type element) const override {
    return laneBits(storedElement(group, element)) == 16;
  }

  void layOut(Value, Tile &tile) const override {
    tile.element = storedElement(group, tile.declared);
  }

  void multiply(Builder &b, kc::TileMmaOp op) const override {
    TileView right = group.view(op.getRight());
    const AccumulatorLayout &layout = group.accumulators.at(op.getSums()).layout;
    Value warp = b.div(thread(b), kSubgroupSize);
    Value lane = b.rem(thread(b), kSubgroupSize);
    Value second = b.rem(b.div(lane, 8), 2);
    Value third = b.div(lane, 16);
    unsigned perChunk = right.tile.perChunk();

    for (unsigned k = 0; k < op.getRight().getType().getColumns(); k += 2 * perChunk) {
      // Each eight lanes name the rows of one of a block's four matrices.
      auto loadBlock = [&](TileView view, Value first, unsigned down, Value lowerHalf,
                           Value deeperHalf) -> Values {
        const Tile &tile = view.tile;
        auto rowIn = [&](Value half) { return b.add(b.rem(lane, 8), b.mul(half, b.i32(8))); };
        Address address =
            view.isTransposed
                ? tile.below(tile.at(b, tile.stage, rowIn(deeperHalf),
                                     b.add(b.add(b.div(first, 8), lowerHalf), b.i32(down / 8))),
                             k)
                : tile.below(tile.at(b, tile.stage, b.add(first, rowIn(lowerHalf)),
                                     b.add(deeperHalf, b.i32(k / perChunk))),
                             down);
        return b
            .make<kc::LoadMatricesOp>(SmallVector<Type>(4, b.getI32Type()),
                                      chunkPointer(b, address), view.isTransposed)
            .getResults();
      };
      // The left operand's matrices go down first, and the right one's along K.
      SmallVector<Values> rowBlocks, columnBlocks;
      for (unsigned down = 0; down < layout.teamRows; down += kBlock)
        rowBlocks.push_back(
            isTile(op.getLeft())
                ? loadBlock(group.view(op.getLeft()), layout.rowOfTeam(b, warp), down, second,
                            third)
                : leftRegistersOf(b, group.accumulators.at(op.getLeft()), down / kBlock, k));
      for (unsigned across = 0; across < layout.teamColumns; across += kBlock)
        columnBlocks.push_back(
            loadBlock(right, layout.columnOfTeam(b, warp), across, third, second));
      for (auto [block, rows] : llvm::enumerate(rowBlocks))
        for (unsigned across = 0; across < layout.teamColumns; across += 8)
          addProduct(b, op, rows,
                     ArrayRef(columnBlocks[across / kBlock]).slice(across / 8 % 2 * 2, 2),
                     registersOf(layout, block, across, 8));
    }
  }

private:
  void addProduct(Builder &b, kc::TileMmaOp op, ValueRange rows, ValueRange columns,
                  ArrayRef<unsigned> registers) const {
    const Tile &right = group.view(op.getRight()).tile;
    const Accumulator &sums = group.accumulators.at(op.getSums());
    bool isPartial = addsPartialSums(op, right);
    Values before = llvm::map_to_vector<4>(
        registers, [&](unsigned number) { return b.load(sums.element, sums.at(number)); });
    Values start = isPartial ? Values(4, b.zero(sums.element)) : before;
    Values after =
        b.make<kc::WarpMmaOp>(ValueRange(before).getTypes(), rows, columns, start, right.element)
            .getResults();
    for (auto [number, earlier, sum] : llvm::zip(registers, before, after))
      sums.write(b, number,
                 isPartial ? b.math(kc::MathKind::add, {earlier, sum}, op.getMode()) : sum);
  }
};

} // namespace

std::unique_ptr<MatrixUnit> createWarpUnit(Group &group) {
  for (kc::TileMmaOp op : group.products)
    if (!hasProduct(group, storedElement(group, op.getRight().getType().getElement())))
      return nullptr;
  group.layoutPlan = AccumulatorLayouts::plan(group.kernel, group.size, warpGrain(1));
  return std::make_unique<WarpUnit>(group);
}

} // namespace kernelc::tiles
