#include "kernelc/Analysis/Behavior.h"

#include "kernelc/IR/MathKinds.h"
#include "kernelc/kernelc.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace kernelc {
namespace {

/// The kc_float_use of `kind` in mode precise, or 0 if it is no float arithmetic.
uint32_t useOf(kc::MathKind kind) {
  using enum kc::MathKind;
  if (llvm::is_contained(
          {add, sub, mul, div, rem, sqrt, fma, ldexp, floor, ceil, trunc, round, minimum, maximum},
          kind))
    return KC_FLOAT_PRECISE;
  if (kind == mul_add || (kc::infoOf(kind).isMathFunction && kind != ldexp))
    return KC_FLOAT_APPROXIMATE;
  return 0;
}

kc::Space spaceOf(Operation *access) {
  return cast<kc::AccessOpInterface>(access).getMemory().getType().getSpace();
}

/// The values that others are computed from, followed backwards.
class Slice {
public:
  void add(ValueRange more) { values.insert(more.begin(), more.end()); }

  /// Adds what decides whether `op` runs. That of the loops around it is always added.
  void addConditionsOf(Operation *op) {
    while ((op = op->getParentOfType<scf::IfOp>()))
      add(op->getOperands());
  }

  /// Values that pass through shared or local memory, or into a function, are not followed, and so
  /// count as data.
  bool reachesData() {
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t i = 0; i < values.size(); ++i) {
      if (auto argument = dyn_cast<BlockArgument>(values[i])) {
        if (isa<kc::FuncOp>(argument.getOwner()->getParentOp()))
          return true;
        addSourcesOf(argument);
        continue;
      }
      auto result = cast<OpResult>(values[i]);
      if (isa<kc::LoadOp, kc::AtomicOp>(result.getOwner()) &&
          !llvm::is_contained({kc::Space::table, kc::Space::argument}, spaceOf(result.getOwner())))
        return true;
      addSourcesOf(result);
    }
    return false;
  }

private:
  void addSourcesOf(BlockArgument argument) {
    auto loop = dyn_cast<LoopLikeOpInterface>(argument.getOwner()->getParentOp());
    if (!loop)
      return;
    if (OpOperand *initial = loop.getTiedLoopInit(argument))
      add({initial->get(), loop.getTiedLoopYieldedValue(argument)->get()});
    else if (auto whileLoop = dyn_cast<scf::WhileOp>(*loop))
      add(whileLoop.getConditionOp().getArgs()[argument.getArgNumber()]);
  }

  void addSourcesOf(OpResult result) {
    Operation *op = result.getOwner();
    const unsigned index = result.getResultNumber();
    if (auto branch = dyn_cast<scf::IfOp>(op))
      add({branch.getCondition(), branch.thenYield().getOperand(index),
           branch.elseYield().getOperand(index)});
    else if (auto forLoop = dyn_cast<scf::ForOp>(op))
      add(forLoop.getRegionIterArg(index));
    else if (auto whileLoop = dyn_cast<scf::WhileOp>(op))
      add(whileLoop.getAfterArguments()[index]);
    else
      add(op->getOperands());
  }

  llvm::SetVector<Value> values;
};

} // namespace

uint32_t findFloatUse(ModuleOp module) {
  uint32_t use = 0;
  auto add = [&](uint32_t precise, kc::Mode mode) {
    if (precise && mode != kc::Mode::precise)
      use |= mode == kc::Mode::exact ? KC_FLOAT_EXACT : KC_FLOAT_FAST;
    else
      use |= precise;
  };
  module.walk([&](Operation *op) {
    if (auto math = dyn_cast<kc::MathOp>(op)) {
      add(useOf(math.getKind()), math.getMode());
    } else if (auto collective = dyn_cast<kc::CollectiveOp>(op)) {
      using enum kc::CollectiveKind;
      if (isa<FloatType>(collective.getType()) &&
          llvm::is_contained({sum, scan, min, max}, collective.getKind()))
        add(KC_FLOAT_PRECISE, collective.getMode());
    } else if (auto product = dyn_cast<kc::TileMmaOp>(op)) {
      if (isa<FloatType>(product.getSums().getType().getElement()))
        add(KC_FLOAT_APPROXIMATE, product.getMode());
    } else if (auto reduction = dyn_cast<kc::TileReduceOp>(op)) {
      // Outside `exact`, the order of a sum depends on the accumulator's layout.
      if (isa<FloatType>(reduction.getVector().getType().getElement()))
        add(reduction.getKind() == kc::CollectiveKind::sum ? KC_FLOAT_APPROXIMATE
                                                           : KC_FLOAT_PRECISE,
            reduction.getMode());
    } else if (auto store = dyn_cast<kc::TileStoreOp>(op)) {
      if (store.getAdds() && isa<FloatType>(store.getMatrix().getType().getElement()))
        use |= KC_FLOAT_ATOMIC_SUMS;
    } else if (auto atomic = dyn_cast<kc::AtomicOp>(op)) {
      if (atomic.getKind() == kc::AtomicKind::addf)
        use |= KC_FLOAT_ATOMIC_SUMS;
    }
  });
  return use;
}

bool trustsData(ModuleOp module) {
  Slice critical;
  module.walk([&](Operation *op) {
    if (auto forLoop = dyn_cast<scf::ForOp>(op)) {
      critical.add({forLoop.getLowerBound(), forLoop.getUpperBound()});
    } else if (auto whileLoop = dyn_cast<scf::WhileOp>(op)) {
      critical.add(whileLoop.getConditionOp().getCondition());
      critical.addConditionsOf(op);
    } else if (isa<kc::TileLoadOp, kc::TileStoreOp, kc::SetGridOp>(op)) {
      critical.add(op->getOperands());
    } else if (auto access = dyn_cast<kc::AccessOpInterface>(op)) {
      const kc::Space space = spaceOf(op);
      const bool isBuffer = space == kc::Space::input || space == kc::Space::global;
      if (!access.getGuard() || (isBuffer && isa<kc::StoreOp>(op)))
        critical.add(access.getIndices());
      if (!access.getGuard() && isBuffer)
        critical.addConditionsOf(op);
    }
  });
  return critical.reachesData();
}

} // namespace kernelc
