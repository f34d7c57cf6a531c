#include "FragmentUnit.h"

using namespace mlir;

namespace kernelc::tiles {

Type Family::storedElement(Type element) const {
  return isEightBitFloat(element) && !depths.contains(factorTypeOf(element))
             ? Float16Type::get(element.getContext())
             : element;
}

/// A fragment's row must be whole words of shared memory.
bool Family::suits(const Group &group) const {
  if (group.size < shape.lanes || perLane() % 4 != 0 || perLane() > shape.columns)
    return false;
  for (kc::TileMmaOp op : group.products) {
    Type stored = storedElement(op.getRight().getType().getElement());
    unsigned depth = depthOf(stored);
    if (depth == 0 || depth * laneBits(stored) % 32 != 0 ||
        op.getRight().getType().getColumns() % depth != 0)
      return false;
  }
  return true;
}

SmallVector<Family> familiesFor(const Group &group) {
  std::map<std::array<unsigned, 3>, Family, std::greater<>> families;
  for (const CooperativeShape &shape : group.capabilities.features.cooperativeShapes()) {
    if (!llvm::all_of(std::array{shape.rows, shape.columns, shape.depth, shape.lanes},
                      llvm::isPowerOf2_32))
      continue;
    Family &family = families[{shape.rows * shape.columns, shape.rows, shape.lanes}];
    family.shape = shape;
    unsigned &depth = family.depths[shape.type];
    depth = std::max(depth, shape.depth);
  }
  return llvm::filter_to_vector(llvm::make_second_range(families),
                                [&](const Family &family) { return family.suits(group); });
}

bool FragmentUnit::readsTransposed(Type element) const {
  return std::min(shape.rows, shape.columns) * laneBits(family.storedElement(element)) %
             kChunkBits ==
         0;
}

void FragmentUnit::layOut(Value, Tile &tile) const {
  tile.element = family.storedElement(tile.declared);
  tile.isPadded = true;
}

Value FragmentUnit::thread(Builder &b) const {
  return b.add(b.mul(team, b.i32(shape.lanes)), lane);
}

Value FragmentUnit::declare(Builder &b, kc::FragmentRole role, Type element, unsigned rows,
                            unsigned columns) {
  return declareMatrix(b, kc::FragmentType::get(b.getContext(), role, element, rows, columns));
}

Builder FragmentUnit::numberThreads() {
  Builder b = Builder::atStartOf(group.kernel.getBody());
  team = b.rem(b.make<kc::FragmentSubgroupOp>(b.getI32Type()), group.size / shape.lanes);
  lane = b.rem(b.make<kc::FragmentLaneOp>(b.getI32Type()), shape.lanes);
  return b;
}

void FragmentUnit::multiplyFragments(Builder &b, kc::TileMmaOp op, ValueRange sums,
                                     LeftMaker makeLeft) const {
  Type element = group.view(op.getRight()).tile.element;
  const AccumulatorLayout &layout = group.accumulators.at(op.getSums()).layout;
  unsigned depth = family.depthOf(element);
  Values rows, columns;
  // A row of less than a chunk starts only at a multiple of its own length.
  Type ofRow = vectorOf(b.getI32Type(), std::min(depth * laneBits(element), kChunkBits) / 32);
  for (unsigned down = 0; down < layout.teamRows; down += shape.rows)
    rows.push_back(declare(b, kc::FragmentRole::left, element, shape.rows, depth));
  for (unsigned across = 0; across < layout.teamColumns; across += shape.columns)
    columns.push_back(declare(b, kc::FragmentRole::right, element, depth, shape.columns));

  for (unsigned k = 0; k < op.getRight().getType().getColumns(); k += depth) {
    auto load = [&](TileView view, Value first, unsigned distance, ValueRange into) {
      const Tile &tile = view.tile;
      Address address = view.isTransposed
                            ? tile.at(b, tile.stage, b.i32(k), b.div(first, tile.perChunk()))
                            : tile.at(b, tile.stage, first, b.i32(k / tile.perChunk()))
                                  .plus(k % tile.perChunk() * laneBits(element));
      Type pointee = view.isTransposed ? chunkType(b) : ofRow;
      uint64_t bits = distance * (view.isTransposed ? laneBits(element) : tile.pitchBytes() * 8);
      for (auto [index, fragment] : llvm::enumerate(into))
        b.make<kc::FragmentLoadOp>(fragment, pointerTo(b, pointee, address.plus(index * bits)),
                                   tile.pitchBytes() / kChunkBytes, view.isTransposed);
    };
    if (isTile(op.getLeft()))
      load(group.view(op.getLeft()), layout.rowOfTeam(b, team), shape.rows, rows);
    else
      for (auto [block, fragment] : llvm::enumerate(rows))
        makeLeft(fragment, block, k);
    load(group.view(op.getRight()), layout.columnOfTeam(b, team), shape.columns, columns);
    for (auto [index, sum] : llvm::enumerate(sums))
      b.make<kc::FragmentMmaOp>(sum, rows[index / columns.size()], columns[index % columns.size()],
                                shape.lanes);
  }
}

} // namespace kernelc::tiles
