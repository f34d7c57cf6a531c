// Products by cooperative matrices, on any device that has them.
//
// The driver does not say which thread holds which element of a fragment. So an accumulator
// has two forms: fragments for products, and scalars in a layout of ours for everything else. It
// passes from one to the other through shared memory, a fragment at a time.

#include "Common/Bits.h"
#include "Common/Regions.h"
#include "FragmentUnit.h"
#include "Tiles/Pipelines.h"

#include "mlir/IR/Matchers.h"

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

  /// A pipeline's tile is free outside its loop, so it can be the scratch memory if no sums change
  /// their form inside.
  void shareMemory(ArrayRef<Pipeline> pipelines) override {
    for (const Pipeline &pipeline : pipelines)
      for (Operation *fill : pipeline.fills)
        if (group.tiles.at(tileOf(fill)).bytes() >= scratchBytes() && !exchangesIn(pipeline.loop))
          lender = tileOf(fill);
  }

  void prepare() override {
    Builder b = numberThreads();
    scratch = lender ? group.tiles.at(lender).memory
                     : b.alloc(kc::Space::shared, scratchBytes(), "exchange");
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
  /// Zeros are scalars too, but their fragments can be made without an exchange.
  enum class Form : uint8_t { Scalars, Zeros, Fragments };

  static bool clears(Operation *op, Value accumulator) {
    return overwritesMatrix(op, accumulator) &&
           llvm::all_of(
               cellOf(cast<kc::TileMapOp>(op), accumulator).getUsers(), [](Operation *user) {
                 Value value = cast<kc::StoreOp>(user).getValue();
                 return matchPattern(value, m_Zero()) || matchPattern(value, m_PosZeroFloat());
               });
  }

  static bool exchangesIn(Operation *loop) {
    return llvm::any_of(collect<kc::TileMmaOp>(loop), [&](kc::TileMmaOp product) {
      return llvm::any_of(product.getSums().getUsers(), [&](Operation *user) {
        return !isa<kc::TileMmaOp>(user) && loop->isAncestor(user);
      });
    });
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

  void convert(Builder b, Value accumulator, Form from, Form to) const {
    if (from == Form::Zeros && to == Form::Fragments) {
      for (Value fragment : fragments.at(accumulator))
        b.make<kc::FragmentClearOp>(fragment);
    } else if (from != Form::Zeros && from != to) {
      exchange(b, accumulator, to);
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
      if (!overwritesMatrix(op, accumulator))
        convert(Builder(op), accumulator, form, *needed);
      form = clears(op, accumulator) ? Form::Zeros : *needed;
      if (form != Form::Fragments)
        continue;
      for (Region &region : op->getRegions())
        for (Block &inner : region)
          convert(Builder(inner.getTerminator()), accumulator,
                  placeExchanges(inner, accumulator, form), form);
    }
    return form;
  }

  llvm::DenseMap<Value, Values> fragments;
  Value lender, scratch;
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
