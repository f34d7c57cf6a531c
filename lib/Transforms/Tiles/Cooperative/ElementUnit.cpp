// Products by cooperative matrices whose elements the threads work on in place.
//
// With `matrix.elements`, the driver tells each thread where its elements of a fragment are,
// reduces a fragment's rows or columns, and turns sums into a left operand. So nothing has to pass
// through shared memory between two products. But a thread's elements no longer lie in known runs,
// which makes stores slower, so this unit takes only kernels that work on their sums in a loop.

#include "Common/Regions.h"
#include "FragmentUnit.h"
#include "KeptTiles.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// Between a float's bits and a signed integer that is in the same order, in either direction.
Value flipNegative(Builder &b, Value bits) {
  Value isNegative = b.compare(arith::CmpIPredicate::slt, bits, b.i32(0));
  return b.select(isNegative, b.bitXor(bits, b.i32(INT32_MAX)), bits);
}

class ElementUnit final : public FragmentUnit {
public:
  using FragmentUnit::FragmentUnit;

  void shareMemory(ArrayRef<Pipeline> pipelines) override { kept = keepTiles(group, pipelines); }

  void prepare() override {
    Builder b = numberThreads();
    Value numbers = declareSum(b, b.getI32Type());
    b.make<kc::FragmentNumberOp>(numbers);
    for (Value number : unpack(b, numbers)) {
      rowsInBlock.push_back(b.rem(b.div(number, shape.columns), shape.rows));
      columnsInBlock.push_back(b.rem(number, shape.columns));
    }
    for (auto [product, loop] : kept) {
      b.setInsertionPoint(loop);
      unsigned depth = family.depthOf(group.view(product.getLeft()).tile.element);
      for (unsigned k = 0; k < MatrixType(product.getLeft()).columns; k += depth)
        keptFragments[{product.getLeft(), k}] =
            loadFragments(b, product, kc::FragmentRole::left, k);
    }
  }

  void multiply(Builder &b, kc::TileMmaOp op) const override {
    const Accumulator &sums = group.accumulators.at(op.getSums());
    Values fragments;
    for (unsigned first = 0; first < sums.layout.count(); first += family.perLane())
      fragments.push_back(pack(b, sums.read(b, first, family.perLane())));
    multiplyFragments(b, op, fragments, [&](unsigned k) { return leftFragments(b, op, k); });
    for (auto [index, fragment] : llvm::enumerate(fragments))
      sums.write(b, index * family.perLane(), unpack(b, fragment));
  }

  /// The hardware's minimum and maximum of floats may flush, and leave the sign of a zero open.
  /// Those of integers in the same order do not. A NaN is the one that loses to any other.
  void reduceBlocks(Builder &b, kc::TileReduceOp op,
                    MutableArrayRef<Value> elements) const override {
    using enum kc::CollectiveKind;
    kc::CollectiveKind kind = op.getKind();
    bool byIntegers = (kind == min || kind == max) && op.getMode() != kc::Mode::fast;
    auto toInteger = [&](Value value) {
      constexpr uint32_t kInfinity = 0x7f800000;
      Value bits = b.bitcast(value, b.getI32Type());
      Value isNumber = b.ule(b.bitAnd(bits, b.i32(INT32_MAX)), b.i32(kInfinity));
      return b.select(isNumber, flipNegative(b, bits), b.i32(kind == min ? INT32_MAX : 1U << 31));
    };
    for (; !elements.empty(); elements = elements.drop_front(family.perLane())) {
      ArrayRef<Value> own = elements.take_front(family.perLane());
      Value fragment = pack(b, byIntegers ? llvm::map_to_vector<4>(own, toInteger) : Values(own));
      b.make<kc::FragmentReduceOp>(!byIntegers   ? kind
                                   : kind == min ? min_s
                                                 : max_s,
                                   fragment,
                                   /*by_rows=*/op.getVector().getType().getColumns() == 1);
      for (auto [element, result] : llvm::zip(elements, unpack(b, fragment)))
        element = byIntegers ? b.bitcast(flipNegative(b, result), b.getF32Type()) : result;
    }
  }

private:
  Values leftFragments(Builder &b, kc::TileMmaOp op, unsigned k) const {
    if (Values loaded = keptFragments.lookup({op.getLeft(), k}); !loaded.empty())
      return loaded;
    if (isTile(op.getLeft()))
      return loadFragments(b, op, kc::FragmentRole::left, k);
    const Accumulator &left = group.accumulators.at(op.getLeft());
    Values fragments;
    for (unsigned block = 0; block < left.layout.rows.count(); ++block) {
      Values elements = left.read(b, left.layout.index(block, k / shape.columns * family.perLane()),
                                  family.perLane());
      for (Value &element : elements)
        element = convertElement(b, element, b.getF32Type());
      fragments.push_back(
          declare(b, kc::FragmentRole::left, left.element, shape.rows, shape.columns));
      b.make<kc::FragmentConvertOp>(fragments.back(), pack(b, elements));
    }
    return fragments;
  }

  Value declareSum(Builder &b, Type element) const {
    return declare(b, kc::FragmentRole::sum, element, shape.rows, shape.columns);
  }

  Value pack(Builder &b, ValueRange elements) const {
    Value fragment = declareSum(b, elements.front().getType());
    b.make<kc::FragmentPackOp>(fragment, elements);
    return fragment;
  }

  Values unpack(Builder &b, Value fragment) const {
    SmallVector<Type> types(family.perLane(),
                            cast<kc::FragmentType>(fragment.getType()).getElement());
    return b.make<kc::FragmentUnpackOp>(types, fragment).getResults();
  }

  SmallVector<KeptTile> kept;
  /// By tile and first term.
  DenseMap<std::pair<Value, unsigned>, Values> keptFragments;
};

/// Whether a loop has both a product and something else that uses its sums.
bool worksOnSumsInLoop(kc::TileMmaOp product) {
  auto loop = product->getParentOfType<scf::ForOp>();
  return loop && llvm::any_of(product.getSums().getUsers(), [&](Operation *user) {
           return isa<kc::TileMapOp, kc::TileReduceOp>(user) && loop->isAncestor(user) &&
                  !overwritesMatrix(user, product.getSums());
         });
}

/// Each element would go to a tile by itself, and most need an atomic for that.
bool writesTileFromSums(const Group &group) {
  return llvm::any_of(group.products,
                      [&](kc::TileMmaOp op) {
                        return !isTile(op.getLeft()) && !group.layouts().readsRegisters(op);
                      }) ||
         llvm::any_of(collect<kc::TileMapOp>(group.kernel), [](kc::TileMapOp map) {
           return firstAccumulatorOf(map) && !writtenTilesOf(map).empty();
         });
}

} // namespace

std::unique_ptr<MatrixUnit> createElementUnit(Group &group) {
  if (!group.capabilities.has(Feature::MatrixElements) ||
      llvm::none_of(group.products, worksOnSumsInLoop))
    return nullptr;
  for (Family &family : familiesFor(group)) {
    const CooperativeShape &shape = family.shape;
    // A device has sums of a type only if it lists a product with them.
    if (!family.depths.contains(Scalar::I8) || family.depths.size() == 1)
      continue;
    bool isSquare = llvm::all_of(group.products, [&](kc::TileMmaOp op) {
      return isTile(op.getLeft()) ||
             family.depthOf(op.getRight().getType().getElement()) == shape.columns;
    });
    Grain grain{.blockRows = shape.rows,
                .blockColumns = shape.columns,
                .teamBits = llvm::Log2_32(shape.lanes),
                .columns = {SmallVector<unsigned>(family.perLane(), 0), {}},
                .unknownPlaces = family.perLane(),
                .hasLanes = false,
                .multipliesRegisters = isSquare};
    group.layoutPlan = AccumulatorLayouts::plan(group.kernel, group.size, grain);
    if (group.layoutPlan && !writesTileFromSums(group))
      return std::make_unique<ElementUnit>(group, std::move(family));
  }
  return nullptr;
}

} // namespace kernelc::tiles
