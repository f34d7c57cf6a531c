// Products by cooperative matrices, on any device that has them.
//
// The driver does not say which thread holds which element of a fragment. So an accumulator
// has two forms: fragments for products, and scalars in a layout of ours for everything else. It
// passes from one to the other through shared memory, a fragment at a time.

#include "Common/Bits.h"
#include "FragmentUnit.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// A lane's scalars are a run in one row.
Grain grainOf(const Family &family) {
  const CooperativeShape &shape = family.shape;
  unsigned laneBits = llvm::Log2_32(shape.lanes);
  unsigned abreastBits = llvm::Log2_32(shape.columns / family.perLane());
  return {.blockRows = shape.rows,
          .blockColumns = shape.columns,
          .teamBits = laneBits,
          .rows = {{0}, {{abreastBits, laneBits - abreastBits, 1}}},
          .columns = {llvm::to_vector(llvm::seq(family.perLane())),
                      {{0, abreastBits, family.perLane()}}},
          .hasLanes = false};
}

class CooperativeUnit final : public FragmentUnit {
public:
  using FragmentUnit::FragmentUnit;

  unsigned scratchBytes() const override { return group.size * family.perLane() * 4; }

  void prepare() override {
    Builder b = numberThreads();
    scratch = b.alloc(kc::Space::shared, scratchBytes(), "exchange");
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

  void multiply(Builder &b, kc::TileMmaOp op) const override {
    multiplyFragments(b, op, fragments.at(op.getSums()));
  }

private:
  enum class Form : uint8_t { Scalars, Fragments };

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

  llvm::DenseMap<Value, Values> fragments;
  Value scratch;
};

} // namespace

std::unique_ptr<MatrixUnit> createCooperativeUnit(Group &group) {
  for (Family &family : familiesFor(group)) {
    group.layoutPlan = AccumulatorLayouts::plan(group.kernel, group.size, grainOf(family));
    if (group.layoutPlan)
      return std::make_unique<CooperativeUnit>(group, std::move(family));
  }
  return nullptr;
}

} // namespace kernelc::tiles
