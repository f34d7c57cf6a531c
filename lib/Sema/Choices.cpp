// Only the chosen side runs, so the sides become the two Codes of an If node. But literals must
// stay without a type until the context supplies one, which is after that node. So two literals
// become a `select` of them, which has no effects, and the If node only passes on the run-time
// values that they contain. Tuples and arrays that are written out are merged part by part, for
// their literals.

#include "Choices.h"

#include "Conversions.h"
#include "Expressions.h"
#include "Literals.h"
#include "Operators.h"
#include "Places.h"

namespace kernelc::sema {
namespace {

using Kind = Operand::Kind;

class Choice {
public:
  Choice(Context &c, const Operand &condition)
      : c(c), condition(condition), firstId(c.nodes.size()), operands{condition.node} {
    if (std::optional<bool> truth = condition.truth())
      chosen = *truth ? 0 : 1;
  }

  /// Adds what `work` does to side 0, which runs if the condition holds, or to side 1.
  void extend(size_t side, llvm::function_ref<void()> work) {
    if (!chosen)
      return llvm::append_range(code[side], c.collect(work));
    if (side == *chosen)
      return work();
    // The other side still has a say in the type, but in a constant it must not be computed.
    llvm::SaveAndRestore isIdle(c.frame->wantsConstant, false);
    checkDead(c, work);
  }

  Operand merge(const std::array<Operand, 2> &sides) {
    c.step();
    const auto &[first, second] = sides;
    if (first.isLiteral() && second.isLiteral())
      return mergeLiterals(sides);
    if (first.is(Kind::List) && second.is(Kind::List) &&
        first.list->isTuple == second.list->isTuple &&
        first.list->parts.size() == second.list->parts.size()) {
      List list{.isTuple = first.list->isTuple};
      for (auto [one, other] : llvm::zip(first.list->parts, second.list->parts))
        list.isConstant &= list.parts.emplace_back(merge({one, other}).at(one.range)).isConstant();
      return {.kind = Kind::List, .list = &c.lists.emplace_back(std::move(list))};
    }

    Type type = typeOfEither(c, first, second, "'if'");
    std::array<const Node *, 2> values{};
    for (size_t side : {0, 1})
      extend(side, [&] {
        values[side] = type->isNumber()
                           ? asOperandOf(c, sides[side], type)
                           : coerce(c, sides[side], type, "this side of the 'if'").node;
      });
    if (chosen)
      return c.valueOf(values[*chosen]);
    Operand result = c.input(type, {});
    operands.append({result.node, values[0], values[1]});
    return result;
  }

  void finish() {
    if (!chosen)
      c.add({.kind = Node::Kind::If,
             .operands = operands,
             .code = c.nodes.copy(code[0]),
             .otherwise = c.nodes.copy(code[1])});
  }

private:
  Operand mergeLiterals(const std::array<Operand, 2> &sides) {
    if (chosen) {
      const Operand &live = sides[*chosen];
      Operand result = derivedLiteral(
          c, sides, {.evaluate = [&c = c, live](Type type) { return materialize(c, live, type); }});
      result.literal->unknowns = live.literal->unknowns;
      return result;
    }
    for (size_t side : {0, 1})
      for (const Node *unknown : sides[side].literal->unknowns)
        if (unknown->id >= firstId)
          operands.append({unknown, side == 0 ? unknown : nullptr, side == 1 ? unknown : nullptr});
    return applySelect(c, condition, sides[0], sides[1]);
  }

  Context &c;
  Operand condition;
  /// The nodes from this one on were made by the sides.
  std::uint32_t firstId;
  /// The side that a constant condition picks.
  std::optional<size_t> chosen;
  std::array<SmallVector<const Node *>, 2> code;
  SmallVector<const Node *> operands;
};

} // namespace

Operand checkIfExpression(Context &c, const Expr &expr) {
  Operand condition = checkCondition(c, expr[0]);
  if (c.frame->wantsConstant && !condition.isConstant())
    c.fail(condition.range, kNotConstant);
  Choice choice(c, condition);
  std::array<Operand, 2> sides;
  for (size_t side : {0, 1}) {
    Operand &value = sides[side];
    choice.extend(side, [&] { value = snapshot(c, checkValue(c, expr[1 + side])); });
    if (!value.isLiteral() && !value.is(Kind::List) && (!value.hasType() || value.isView()))
      c.fail(value.range, "an 'if' expression cannot give " + value.describe());
  }
  c.here = expr.range;
  Operand result = choice.merge(sides);
  choice.finish();
  return result;
}

} // namespace kernelc::sema
