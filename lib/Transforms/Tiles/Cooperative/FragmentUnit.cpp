#include "FragmentUnit.h"

#include "SteadyLoop.h"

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

bool FragmentUnit::feed(ArrayRef<Pipeline> pipelines) {
  if (llvm::any_of(pipelines, [](const Pipeline &pipeline) { return pipeline.stages > 1; }))
    return false;
  for (const Pipeline &pipeline : pipelines) {
    addSteadyLoop(group, pipeline);
    feedThroughRegisters(group, *this, pipeline);
  }
  return true;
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

Values FragmentUnit::loadFragments(Builder &b, kc::TileMmaOp op, kc::FragmentRole role,
                                   unsigned k) const {
  bool isLeft = role == kc::FragmentRole::left;
  const AccumulatorLayout &layout = group.accumulators.at(op.getSums()).layout;
  auto [tile, isTransposed] = group.view(isLeft ? op.getLeft() : op.getRight());
  unsigned depth = family.depthOf(tile.element);
  unsigned bits = laneBits(tile.element);
  Value first = isLeft ? layout.rowOfTeam(b, team) : layout.columnOfTeam(b, team);
  Address address = isTransposed ? tile.at(b, tile.stage, b.i32(k), b.div(first, tile.perChunk()))
                                 : tile.at(b, tile.stage, first, b.i32(k / tile.perChunk()))
                                       .plus(k % tile.perChunk() * bits);
  // A row of less than a chunk starts only at a multiple of its own length.
  Type pointee = isTransposed ? chunkType(b)
                              : vectorOf(b.getI32Type(), std::min(depth * bits, kChunkBits) / 32);
  uint64_t bitsPerLine = isTransposed ? bits : tile.pitchBytes() * 8;
  Values fragments;
  for (unsigned line = 0; line < (isLeft ? layout.teamRows : layout.teamColumns);
       line += isLeft ? shape.rows : shape.columns) {
    fragments.push_back(declare(b, role, tile.element, isLeft ? shape.rows : depth,
                                isLeft ? depth : shape.columns));
    b.make<kc::FragmentLoadOp>(fragments.back(),
                               pointerTo(b, pointee, address.plus(line * bitsPerLine)),
                               tile.pitchBytes() / kChunkBytes, isTransposed);
  }
  return fragments;
}

void FragmentUnit::multiplyFragments(Builder &b, kc::TileMmaOp op, ValueRange sums,
                                     LeftMaker makeLeft) const {
  unsigned depth = family.depthOf(group.view(op.getRight()).tile.element);
  unsigned terms = op.getRight().getType().getColumns();
  for (unsigned k = 0; k < terms; k += depth) {
    Values rows = makeLeft ? makeLeft(k) : loadFragments(b, op, kc::FragmentRole::left, k);
    Values columns = loadFragments(b, op, kc::FragmentRole::right, k);
    for (auto [index, sum] : llvm::enumerate(sums))
      b.make<kc::FragmentMmaOp>(sum, rows[index / columns.size()], columns[index % columns.size()],
                                shape.lanes);
  }
}

} // namespace kernelc::tiles
