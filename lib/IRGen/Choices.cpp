#include "Choices.h"

#include "Branch.h"
#include "Memory.h"
#include "Nodes.h"
#include "Numbers.h"

namespace kernelc::irgen {

Operand emitShortCircuit(Emitter &e, Operator op, const Operand &left,
                         llvm::function_ref<Operand()> right) {
  bool isAnd = op == Operator::LogicalAnd;
  if (std::optional<bool> known = left.truth())
    return *known == isAnd ? right() : left;

  Variables::Scope scope(e.variables);
  unsigned result = e.variables.declare(e.boolean(!isAnd));
  Branch branch(e, left);
  branch.extend(isAnd, [&] { e.variables.set(result, right()); });
  if (std::optional<Operand> cheap = branch.speculate(isAnd, result)) {
    Value second = e.ssa(*cheap);
    return e.number(left.type, isAnd ? e.builder.bitAnd(left.value, second)
                                     : e.builder.bitOr(left.value, second));
  }
  branch.finish();
  return e.variables[result];
}

void emitIfExpression(Emitter &e, const Node &node) {
  auto nested = e.budget.nest(e.here);
  Operand condition = e[node.operands.front()];
  SmallVector<ArrayRef<const Node *>> results;
  for (size_t first = 1; first < node.operands.size(); first += 3)
    results.push_back(node.operands.slice(first, 3));
  auto valueOf = [&](ArrayRef<const Node *> result, bool side) {
    const Node *value = result[side ? 1 : 2];
    return value ? e[value] : e.constant(result[0]->type, 0);
  };
  if (std::optional<bool> known = condition.truth()) {
    emit(e, *known ? node.code : node.otherwise);
    for (ArrayRef<const Node *> result : results)
      e.bind(*result[0], valueOf(result, *known));
    return;
  }

  // Each result is a variable that both sides assign. A large one is memory that both fill.
  Variables::Scope scope(e.variables);
  SmallVector<unsigned> variables;
  for (ArrayRef<const Node *> result : results) {
    Type type = result[0]->type;
    variables.push_back(e.variables.declare(
        type->leaves > kMaxUnrolledLeaves ? allocate(e, type, kc::Space::local, {}) : Operand()));
  }
  Branch branch(e, condition);
  for (bool side : {true, false})
    branch.extend(side, [&] {
      emit(e, side ? node.code : node.otherwise);
      e.moveTo(node.range);
      for (auto [result, variable] : llvm::zip(results, variables)) {
        if (e.variables[variable].is(Operand::Kind::Place))
          store(e, e.variables[variable], valueOf(result, side));
        else
          e.variables.set(variable, explode(e, valueOf(result, side)));
      }
    });
  branch.finish();
  for (auto [result, variable] : llvm::zip(results, variables)) {
    const Operand &value = e.variables[variable];
    e.bind(*result[0], value.is(Operand::Kind::Place) ? frozen(e, value) : value);
  }
}

void emitAssert(Emitter &e, const Node &node, const Operand &condition) {
  if (condition.truth() == true)
    return;
  Operand fails = e.number(condition.type, negation(e, e.ssa(condition)));
  if (fails.isConstant())
    return emit(e, fails.truth() == true ? node.code : Code());
  Branch branch(e, fails);
  branch.extend(true, [&] { emit(e, node.code); });
  branch.finish();
}

} // namespace kernelc::irgen
