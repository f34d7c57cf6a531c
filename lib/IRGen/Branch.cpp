#include "Branch.h"

#include "Numbers.h"
#include "kernelc/IR/MathKinds.h"

namespace kernelc::irgen {

namespace scf = mlir::scf;

Branch::Branch(Emitter &e, const Operand &condition)
    : e(e), condition(condition),
      op(e.builder.make<scf::IfOp>(mlir::TypeRange(), condition.value, /*addThenBlock=*/true,
                                   /*addElseBlock=*/true)) {}

void Branch::extend(bool arm, llvm::function_ref<void()> body) {
  mlir::OpBuilder::InsertionGuard guard(e.builder);
  e.builder.setInsertionPointToEnd(blockOf(arm));
  e.variables.isolate(changesOf(arm), body);
}

Operand Branch::valueIn(bool arm, unsigned index) {
  auto *found = changesOf(arm).find(index);
  return found != changesOf(arm).end() ? found->second : e.variables[index];
}

std::optional<Operand> Branch::mergeDirectly(const Operand &first, const Operand &second) {
  if (first.value == second.value && first.constant == second.constant)
    return first;
  if (!first.truth() || !second.truth())
    return std::nullopt;
  return first.truth() == true ? condition : e.number(condition.type, negation(e, condition.value));
}

void Branch::finish() {
  e.builder.loc = op.getLoc();
  llvm::SmallSetVector<unsigned, 8> changed;
  for (bool arm : {true, false})
    changed.insert_range(llvm::make_first_range(changesOf(arm)));
  e.step(changed.size());

  // The leaves of all those variables, with Nothing for one that the arms yield.
  Operands merged;
  SmallVector<std::pair<Operand, Operand>, 2> yielded;
  for (unsigned index : changed)
    for (auto [first, second] :
         llvm::zip(leavesOf(valueIn(true, index)), leavesOf(valueIn(false, index))))
      if (merged.emplace_back(mergeDirectly(first, second).value_or(Operand()))
              .is(Operand::Kind::Nothing))
        yielded.emplace_back(first, second);

  Values values;
  for (bool arm : {true, false}) {
    mlir::OpBuilder::InsertionGuard guard(e.builder);
    e.builder.setInsertionPointToEnd(blockOf(arm));
    values = llvm::map_to_vector<4>(
        yielded, [&](const auto &pair) { return e.ssa(arm ? pair.first : pair.second); });
    e.builder.make<scf::YieldOp>(values);
  }
  if (!yielded.empty()) {
    auto typed = e.builder.make<scf::IfOp>(mlir::ValueRange(values).getTypes(), condition.value,
                                           /*addThenBlock=*/false, /*addElseBlock=*/false);
    typed.getThenRegion().takeBody(op.getThenRegion());
    typed.getElseRegion().takeBody(op.getElseRegion());
    std::exchange(op, typed).erase();
  }

  unsigned next = 0;
  for (Operand &leaf : merged)
    if (leaf.is(Operand::Kind::Nothing)) {
      leaf = e.number(yielded[next].first.type, op.getResult(next));
      ++next;
    }
  ArrayRef<Operand> leaves = merged;
  for (unsigned index : changed)
    e.variables.set(index, fromLeaves(e, valueIn(true, index).type, leaves));
}

/// Whether running `block` when its result is not needed costs less than a branch.
static bool isWorthSpeculating(mlir::Block &block) {
  constexpr unsigned kMaxOperations = 8;
  unsigned count = 0;
  for (mlir::Operation &op : block) {
    if (llvm::isa<mlir::arith::ConstantOp>(op))
      continue;
    if (++count > kMaxOperations || op.getNumRegions() != 0 || !mlir::isPure(&op))
      return false;
    auto math = llvm::dyn_cast<kc::MathOp>(op);
    if (!math)
      continue;
    const kc::MathInfo &info = kc::infoOf(math.getKind());
    if (info.isExpensive || (math.getRaw() && info.mayTrap))
      return false;
  }
  return true;
}

std::optional<Operand> Branch::speculate(bool arm, unsigned index) {
  if (changesOf(arm).size() != 1 || !isWorthSpeculating(*blockOf(arm)))
    return std::nullopt;
  e.builder.loc = op.getLoc();
  op->getBlock()->getOperations().splice(op->getIterator(), blockOf(arm)->getOperations());
  op.erase();
  return valueIn(arm, index);
}

} // namespace kernelc::irgen
