// Makes each NaN that exact arithmetic produces the positive quiet one, but only where its bits can
// be seen, so that a chain of arithmetic, or a loop that accumulates, pays once at its end.
//   kc.store (a * b + c)   =>   r = a * b + c;  kc.store (isnan(r) ? nan : r)
// Needs: built-ins not yet expanded.  Leaves: no use that can see a NaN of the hardware's choosing.

#include "NaNBits.h"
#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Constants.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/Properties.h"
#include "kernelc/Transforms/Numerics.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

/// These copy an operand, with at most its sign changed.
static bool keepsBits(MathKind kind) {
  using enum MathKind;
  return llvm::is_contained({neg, abs, copysign, pmin, pmax, opaque}, kind);
}

bool makesNaNs(kc::MathOp op) {
  return isa<FloatType>(getElementTypeOrSelf(op.getType())) && !keepsBits(op.getKind());
}

bool ignoresNaNBits(Operation *user) {
  if (auto math = dyn_cast<kc::MathOp>(user))
    return !keepsBits(math.getKind());
  return isa<kc::ConvertOp>(user) && isa<IntegerType>(getElementTypeOrSelf(user->getResult(0)));
}

bool hidesNaNBits(Value value) { return llvm::all_of(value.getUsers(), ignoresNaNBits); }

/// What other threads get of `op`'s operand, if it only makes a float the word that they exchange.
static Value exchangedFloat(kc::BitcastOp op) {
  auto onlyUserOf = [](Operation *made) {
    return made && made->hasOneUse() ? *made->user_begin() : nullptr;
  };
  auto exchange = dyn_cast_if_present<kc::CollectiveOp>(onlyUserOf(op));
  if (!exchange || !kc::takesLane(exchange.getKind()) || exchange.getInput() != op)
    return {};
  auto back = dyn_cast_if_present<kc::BitcastOp>(onlyUserOf(exchange));
  return back && back.getType() == op.getInput().getType() ? back : Value();
}

namespace {

/// A select, a move between lanes or threads, or a result or argument of control flow, is a merge:
/// each lane of it is one of several values.
struct Merges {
  llvm::MapVector<Value, SmallVector<OpOperand *, 2>> sources;
  DenseMap<OpOperand *, Values> targets;

  explicit Merges(ModuleOp module) {
    module.walk([&](Operation *op) {
      if (isa<arith::SelectOp, kc::SplatOp, kc::BuildOp, kc::ExtractOp, kc::InsertOp,
              kc::ShuffleOp>(op)) {
        for (OpOperand &operand : op->getOpOperands())
          link(operand, op->getResults());
      } else if (auto cast = dyn_cast<kc::BitcastOp>(op)) {
        if (Value received = exchangedFloat(cast))
          link(op->getOpOperands(), received);
      } else if (auto branch = dyn_cast<scf::IfOp>(op); branch && op->getNumResults() != 0) {
        link(branch.thenYield()->getOpOperands(), op->getResults());
        link(branch.elseYield()->getOpOperands(), op->getResults());
      } else if (auto counted = dyn_cast<scf::ForOp>(op)) {
        for (MutableArrayRef<OpOperand> from :
             {counted.getInitsMutable(), counted.getBody()->getTerminator()->getOpOperands()}) {
          link(from, counted.getRegionIterArgs());
          link(from, op->getResults());
        }
      } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
        link(op->getOpOperands(), loop.getBeforeArguments());
        link(loop.getYieldOp()->getOpOperands(), loop.getBeforeArguments());
        link(loop.getConditionOp()->getOpOperands().drop_front(), loop.getAfterArguments());
        link(loop.getConditionOp()->getOpOperands().drop_front(), op->getResults());
      }
    });
  }

  void link(MutableArrayRef<OpOperand> from, ValueRange to) {
    for (auto [source, merge] : llvm::zip(from, to))
      if (isa<FloatType>(getElementTypeOrSelf(source.get()))) {
        sources[merge].push_back(&source);
        targets[&source].push_back(merge);
      }
  }
};

} // namespace

static bool isExactArithmetic(Value value) {
  auto op = value.getDefiningOp<kc::MathOp>();
  return op && op.getMode() == kc::Mode::exact && makesNaNs(op);
}

static APInt canonicalNaN(Type type) {
  return APFloat::getQNaN(cast<FloatType>(getElementTypeOrSelf(type)).getFloatSemantics())
      .bitcastToAPInt();
}

/// Whether `value` is a constant that making it canonical would not change.
static bool isCanonicalConstant(Value value) {
  Attribute constant;
  if (!matchPattern(value, m_Constant(&constant)))
    return false;
  auto type = cast<FloatType>(getElementTypeOrSelf(value));
  return llvm::all_of(lanesOf(constant), [&](const APInt &bits) {
    return !APFloat(type.getFloatSemantics(), bits).isNaN() || bits == canonicalNaN(type);
  });
}

static bool isCanonicalNaN(Value value) {
  Attribute constant;
  return matchPattern(value, m_Constant(&constant)) &&
         llvm::all_of(lanesOf(constant),
                      [&](const APInt &bits) { return bits == canonicalNaN(value.getType()); });
}

Value withoutNaNReplaced(Operation *op) {
  auto select = dyn_cast_if_present<arith::SelectOp>(op);
  auto test = select ? select.getCondition().getDefiningOp<kc::MathOp>() : nullptr;
  bool matches = test && test.getKind() == MathKind::isnan &&
                 test.getInputs().front() == select.getFalseValue() &&
                 isCanonicalNaN(select.getTrueValue());
  return matches ? select.getFalseValue() : Value();
}

/// The values that may hold a NaN of the hardware's choosing. That includes a merge only if every
/// NaN that can reach it should be canonical: one that was loaded has to keep its bits.
static SetVector<Value> findUnsettled(ModuleOp module, const Merges &merges) {
  DenseSet<Value> eligible;
  for (const auto &[merge, sources] : merges.sources)
    if (!withoutNaNReplaced(merge.getDefiningOp()))
      eligible.insert(merge);
  auto isForeign = [&](OpOperand *source) {
    Value value = source->get();
    return !eligible.contains(value) && !isExactArithmetic(value) && !isCanonicalConstant(value);
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (const auto &[merge, sources] : merges.sources)
      if (llvm::any_of(sources, isForeign))
        changed |= eligible.erase(merge);
  }

  SetVector<Value> unsettled;
  module.walk([&](kc::MathOp op) {
    if (isExactArithmetic(op))
      unsettled.insert(op);
  });
  for (size_t next = 0; next < unsettled.size(); ++next)
    for (OpOperand &use : unsettled[next].getUses())
      if (Values targets = merges.targets.lookup(&use);
          llvm::all_of(targets, [&](Value merge) { return eligible.contains(merge); }))
        unsettled.insert_range(targets);
  return unsettled;
}

/// The merges from which a NaN's bits can reach a use that tells them apart.
static SetVector<Value> findExposed(const Merges &merges) {
  SetVector<Value> exposed;
  for (Value merge : llvm::make_first_range(merges.sources))
    if (llvm::any_of(merge.getUses(), [&](OpOperand &use) {
          return !merges.targets.contains(&use) && !ignoresNaNBits(use.getOwner());
        }))
      exposed.insert(merge);
  for (size_t next = 0; next < exposed.size(); ++next)
    for (OpOperand *source : merges.sources.lookup(exposed[next]))
      exposed.insert(source->get());
  return exposed;
}

LogicalResult canonicalizeNaNs(ModuleOp module) {
  Merges merges(module);
  SetVector<Value> unsettled = findUnsettled(module, merges), exposed = findExposed(merges);
  for (Value value : unsettled) {
    SmallVector<OpOperand *> visible;
    for (OpOperand &use : value.getUses()) {
      Values targets = merges.targets.lookup(&use);
      auto all = [&](auto holds) { return !targets.empty() && llvm::all_of(targets, holds); };
      bool isDeferred = all([&](Value merge) { return unsettled.contains(merge); });
      bool isHidden = all([&](Value merge) { return !exposed.contains(merge); });
      if (!isDeferred && !isHidden && !ignoresNaNBits(use.getOwner()) &&
          !withoutNaNReplaced(use.getOwner()))
        visible.push_back(&use);
    }
    for (OpOperand *use : visible) {
      Builder builder(use->getOwner());
      Value nan = builder.like(value, canonicalNaN(value.getType()).getZExtValue());
      use->set(builder.select(builder.math(MathKind::isnan, value), nan, value));
    }
  }
  return success();
}

} // namespace kernelc
