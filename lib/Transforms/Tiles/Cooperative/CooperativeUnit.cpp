// Products by cooperative matrices, in a shape that the device lists.
//
// The driver does not say which thread holds which element of such a fragment. So an accumulator
// has two forms: fragments for products, and scalars in a layout of ours for everything else. It
// passes from one to the other through shared memory, a fragment at a time.

#include "Common/Bits.h"
#include "Tiles/MatrixUnit.h"
#include "kernelc/IR/Hardware.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// The products that the device lists with one shape of sum.
struct Family {
  CooperativeShape shape;
  llvm::SmallDenseMap<Scalar, unsigned> depths;

  /// f16 holds every 8-bit float.
  Type storedElement(Type element) const {
    return isEightBitFloat(element) && !depths.contains(factorTypeOf(element))
               ? Float16Type::get(element.getContext())
               : element;
  }
  unsigned depthOf(Type stored) const { return depths.lookup(factorTypeOf(stored)); }
  unsigned perLane() const { return shape.rows * shape.columns / shape.lanes; }

  /// A lane's scalars are a run in one row.
  Grain grain() const {
    unsigned laneBits = llvm::Log2_32(shape.lanes);
    unsigned abreastBits = llvm::Log2_32(shape.columns / perLane());
    return {.blockRows = shape.rows,
            .blockColumns = shape.columns,
            .teamBits = laneBits,
            .rows = {{0}, {{abreastBits, laneBits - abreastBits, 1}}},
            .columns = {llvm::to_vector(llvm::seq(perLane())), {{0, abreastBits, perLane()}}},
            .hasLanes = false};
  }

  /// A fragment must be whole chunks of shared memory.
  bool suits(const Group &group) const {
    if (group.size < shape.lanes || perLane() % 4 != 0 || perLane() > shape.columns)
      return false;
    for (kc::TileMmaOp op : group.products) {
      Type stored = storedElement(op.getRight().getType().getElement());
      unsigned depth = depthOf(stored);
      if (depth == 0 || depth * laneBits(stored) % kChunkBits != 0 ||
          op.getRight().getType().getColumns() % depth != 0)
        return false;
    }
    return true;
  }
};

class CooperativeUnit final : public MatrixUnit {
public:
  CooperativeUnit(Group &group, Family family)
      : MatrixUnit(group), family(std::move(family)), shape(this->family.shape) {}

  bool readsTransposed(Type element) const override {
    return std::min(shape.rows, shape.columns) * laneBits(family.storedElement(element)) %
               kChunkBits ==
           0;
  }

  void layOut(Value, Tile &tile) const override {
    tile.element = family.storedElement(tile.declared);
    tile.isPadded = true;
  }

  unsigned scratchBytes() const override { return group.size * family.perLane() * 4; }

  void prepare() override {
    Builder b = Builder::atStartOf(group.kernel.getBody());
    scratch = b.alloc(kc::Space::shared, scratchBytes(), "exchange");
    team = b.rem(b.make<kc::FragmentSubgroupOp>(b.getI32Type()), group.size / shape.lanes);
    lane = b.rem(b.make<kc::FragmentLaneOp>(b.getI32Type()), shape.lanes);
    for (kc::TileMmaOp op : group.products) {
      const Accumulator &sums = group.accumulators.at(op.getSums());
      Values &own = fragments[op.getSums()];
      if (!own.empty())
        continue;
      for (unsigned index = 0; index < sums.layout.count(); index += family.perLane())
        own.push_back(declare(b, kc::FragmentRole::sum, sums.element, shape.rows, shape.columns));
      placeExchanges(*group.kernel.getBody(), op.getSums(), Form::Scalars);
    }
  }

  Value thread(Builder &b) const override { return b.add(b.mul(team, b.i32(shape.lanes)), lane); }

  void multiply(Builder &b, kc::TileMmaOp op) const override {
    Type element = group.view(op.getRight()).tile.element;
    const AccumulatorLayout &layout = group.accumulators.at(op.getSums()).layout;
    unsigned depth = family.depthOf(element);
    Values rows, columns;
    for (unsigned down = 0; down < layout.teamRows; down += shape.rows)
      rows.push_back(declare(b, kc::FragmentRole::left, element, shape.rows, depth));
    for (unsigned across = 0; across < layout.teamColumns; across += shape.columns)
      columns.push_back(declare(b, kc::FragmentRole::right, element, depth, shape.columns));

    for (unsigned k = 0; k < op.getRight().getType().getColumns(); k += depth) {
      auto load = [&](TileView view, Value first, unsigned distance, ValueRange into) {
        const Tile &tile = view.tile;
        Address address = view.isTransposed
                              ? tile.at(b, tile.stage, b.i32(k), b.div(first, tile.perChunk()))
                              : tile.at(b, tile.stage, first, b.i32(k / tile.perChunk()));
        uint64_t bits = distance * (view.isTransposed ? laneBits(element) : tile.pitchBytes() * 8);
        for (auto [index, fragment] : llvm::enumerate(into))
          b.make<kc::FragmentLoadOp>(fragment, chunkPointer(b, address.plus(index * bits)),
                                     tile.pitchBytes() / kChunkBytes, view.isTransposed);
      };
      load(group.view(op.getLeft()), layout.rowOfTeam(b, team), shape.rows, rows);
      load(group.view(op.getRight()), layout.columnOfTeam(b, team), shape.columns, columns);
      for (auto [index, sum] : llvm::enumerate(fragments.at(op.getSums())))
        b.make<kc::FragmentMmaOp>(sum, rows[index / columns.size()],
                                  columns[index % columns.size()], shape.lanes);
    }
  }

private:
  enum class Form : uint8_t { Scalars, Fragments };

  static Value declare(Builder &b, kc::FragmentRole role, Type element, unsigned rows,
                       unsigned columns) {
    return declareMatrix(b, kc::FragmentType::get(b.getContext(), role, element, rows, columns));
  }

  void exchange(Builder &b, Value accumulator, Form to) const {
    const Accumulator &sums = group.accumulators.at(accumulator);
    unsigned run = family.perLane();
    Address ours = Address{scratch}.plus(team, shape.lanes * run * 32);
    Address mine = ours.plus(lane, run * 32);
    for (auto [number, fragment] : llvm::enumerate(fragments.at(accumulator))) {
      b.make<kc::BarrierOp>(/*shared_only=*/true);
      if (to == Form::Scalars) {
        b.make<kc::FragmentStoreOp>(fragment, chunkPointer(b, ours), shape.columns / 4,
                                    /*transposed=*/false);
        b.make<kc::BarrierOp>(/*shared_only=*/true);
      }
      for (unsigned index = 0; index < run; index += 4) {
        unsigned first = number * run + index;
        if (to == Form::Fragments) {
          b.store(b.build(sums.read(b, first, 4)), mine.plus(index * 32));
          continue;
        }
        Value four = b.load(vectorOf(sums.element, 4), mine.plus(index * 32));
        for (unsigned part = 0; part < 4; ++part)
          sums.write(b, first + part, b.extract(four, part));
      }
      if (to == Form::Fragments) {
        b.make<kc::BarrierOp>(/*shared_only=*/true);
        b.make<kc::FragmentLoadOp>(fragment, chunkPointer(b, ours), shape.columns / 4,
                                   /*transposed=*/false);
      }
    }
  }

  /// Gives each operation of `block` the form that it needs, and returns the form at the end. A
  /// branch or loop with a product in it begins and ends with fragments.
  Form placeExchanges(Block &block, Value accumulator, Form form) const {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      std::optional<Form> needed;
      for (Operation *user : accumulator.getUsers())
        if (op->isAncestor(user) && needed != Form::Fragments)
          needed = isa<kc::TileMmaOp>(user) ? Form::Fragments : Form::Scalars;
      if (!needed)
        continue;
      if (Builder b(op); needed != form && !overwritesMatrix(op, accumulator))
        exchange(b, accumulator, *needed);
      form = *needed;
      if (form == Form::Scalars)
        continue;
      for (Region &region : op->getRegions())
        for (Block &inner : region)
          if (Builder b(inner.getTerminator()); placeExchanges(inner, accumulator, form) != form)
            exchange(b, accumulator, form);
    }
    return form;
  }

  Family family;
  CooperativeShape shape;
  llvm::DenseMap<Value, Values> fragments;
  Value scratch, team, lane;
};

} // namespace

std::unique_ptr<MatrixUnit> createCooperativeUnit(Group &group) {
  // The largest sums come first.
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
  for (Family &family : llvm::make_second_range(families)) {
    if (!family.suits(group))
      continue;
    group.layoutPlan = AccumulatorLayouts::plan(group.kernel, group.size, family.grain());
    if (group.layoutPlan)
      return std::make_unique<CooperativeUnit>(group, std::move(family));
  }
  return nullptr;
}

} // namespace kernelc::tiles
