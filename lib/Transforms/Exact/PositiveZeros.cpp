#include "PositiveZeros.h"

#include "QuickPath.h"
#include "kernelc/Analysis/Uniformity.h"

using namespace mlir;

namespace kernelc {

DenseSet<Value> findPositiveZeros(ModuleOp module) {
  /// `value` may be -0 if all of `causes` may.
  struct Rule {
    Value value;
    Values causes;
  };
  SmallVector<Rule> rules;
  module.walk([&](Operation *op) {
    auto math = dyn_cast<kc::MathOp>(op);
    if (hasQuickForm(op) && math.getKind() == kc::MathKind::add)
      rules.push_back({math, math.getInputs()});
    else if (hasQuickForm(op) && math.getKind() == kc::MathKind::sub)
      rules.push_back({math, {math.getInputs().front()}});
    else if (Value sent = isa<kc::BitcastOp>(op) ? sentByExchange(op->getResult(0)) : Value();
             sent && sent.getType().isF32())
      rules.push_back({op->getResult(0), {sent}});
    else if (isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op))
      forEachFlow(op, [&](Value from, Value to) {
        if (to.getType().isF32())
          rules.push_back({to, {from}});
      });
  });

  DenseSet<Value> found;
  DenseMap<Value, SmallVector<const Rule *, 2>> dependents;
  SmallVector<const Rule *> pending;
  for (const Rule &rule : rules) {
    found.insert(rule.value);
    pending.push_back(&rule);
    for (Value cause : rule.causes)
      dependents[cause].push_back(&rule);
  }
  auto isDoubted = [&](Value value) {
    return !found.contains(value) && Bounds::of(value).mayBeNegativeZero;
  };
  while (!pending.empty())
    if (const Rule *rule = pending.pop_back_val();
        llvm::all_of(rule->causes, isDoubted) && found.erase(rule->value))
      pending.append(dependents.lookup(rule->value));
  return found;
}

} // namespace kernelc
