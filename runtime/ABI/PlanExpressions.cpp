#include "PlanExpressions.h"

#include "Support.h"

#include <algorithm>

namespace kernelc {
namespace {

using Argument = PlanExpressions::Argument;
using Op = LaunchOp;

class StepChecker {
public:
  StepChecker(const Signature &recipe, std::span<const Parameter> slots, std::size_t loops)
      : recipe(recipe), slots(slots), loops(loops) {}

  void expect(bool condition) const {
    if (!condition)
      fail(KC_ERROR_BUNDLE, "'{}' has an invalid step", {recipe.instance});
  }

  Expression integer(const LaunchExpr &source) const {
    return {source, slots, Expression::Kind::Integer, loops};
  }

  std::vector<Argument> argumentsFor(const Plan::Step &step, const Signature *part) const {
    expect(part && step.arguments.size() <= part->parameters.size());
    std::vector<Argument> arguments;
    for (const Parameter &to : part->parameters) {
      if (arguments.size() >= step.arguments.size()) {
        expect(!to.defaultValue.empty());
        continue;
      }
      const LaunchExpr &source = step.arguments[arguments.size()];
      arguments.push_back(to.isBuffer() ? bufferFor(source, to) : valueFor(source, to));
    }
    return arguments;
  }

private:
  std::size_t slotOf(const LaunchExpr &source) const {
    expect(source.operands.empty() && static_cast<std::uint64_t>(source.value) < slots.size());
    return source.value;
  }

  Argument valueFor(const LaunchExpr &source, const Parameter &to) const {
    if (source.op == Op::Param) {
      std::size_t slot = slotOf(source);
      expect(!slots[slot].isBuffer() && slots[slot].type == to.type);
      return {.kind = Argument::Kind::Value, .slot = slot};
    }
    expect(to.type.kind == DataType::Kind::Scalar);
    if (!infoOf(to.type.scalar).isFloat())
      return {.kind = Argument::Kind::Integer, .number = CachedExpression(integer(source))};
    return {.kind = Argument::Kind::Float,
            .number = CachedExpression(Expression(source, slots, Expression::Kind::Float, loops))};
  }

  Argument bufferFor(const LaunchExpr &source, const Parameter &to) const {
    Argument argument{.kind = Argument::Kind::Buffer};
    std::size_t rank = addCuts(source, argument);
    const Parameter &from = slots[argument.slot];
    expect(from.isBuffer() && from.type == to.type &&
           (from.kind == to.kind || to.kind == Parameter::Kind::Buffer) &&
           (!to.isTensor() || to.shape.size() == rank));
    argument.isFlattened = !from.isTensor() && (to.isTensor() || !argument.cuts.empty());
    return argument;
  }

  /// Gives the rank of the view.
  std::size_t addCuts(const LaunchExpr &view, Argument &argument) const {
    if (view.op == Op::Param) {
      argument.slot = slotOf(view);
      return std::max<std::size_t>(slots[argument.slot].shape.size(), 1);
    }
    expect(view.op >= Op::Slice && view.operands.size() == infoOf(view.op).operands);
    std::size_t rank = addCuts(view.operands[0], argument);
    expect(view.op == Op::Slice || rank > 1);
    PlanExpressions::Cut &cut = argument.cuts.emplace_back(view.op);
    if (view.op == Op::Transpose) {
      cut.dimension = rank - 2;
      return rank;
    }
    const LaunchExpr &dimension = view.operands[1];
    expect(dimension.op == Op::Const && static_cast<std::uint64_t>(dimension.value) < rank);
    cut.dimension = dimension.value;
    for (const LaunchExpr &bound : std::span(view.operands).subspan(2))
      cut.bounds.push_back(integer(bound));
    return view.op == Op::At ? rank - 1 : rank;
  }

  const Signature &recipe;
  std::span<const Parameter> slots;
  std::size_t loops;
};

} // namespace

std::vector<Parameter> slotsOf(const Plan &plan, std::vector<Parameter> parameters) {
  for (const Plan::Scratch &scratch : plan.scratch) {
    // Only a launch knows these sizes, so each gets a name that says where it is from.
    std::vector<Dimension> shape;
    for (std::size_t d = 0; d < scratch.shape.size(); ++d)
      shape.push_back({format("shape({}, {})", {scratch.name, d})});
    parameters.push_back({scratch.name, Parameter::Kind::MutableBuffer, scratch.type, shape});
  }
  return parameters;
}

PlanExpressions::PlanExpressions(const Plan &plan, const Signature &recipe,
                                 const FindPart &findPart) {
  const std::vector<Parameter> slots = slotsOf(plan, recipe.parameters);
  for (const Plan::Scratch &source : plan.scratch) {
    if (source.shape.size() > kMaxRank)
      fail(KC_ERROR_BUNDLE, "'{}' has an invalid scratch buffer", {recipe.instance});
    std::span earlier = std::span(slots).first(recipe.parameters.size() + scratch.size());
    Scratch &made = scratch.emplace_back();
    Expression length(source.length, earlier);
    for (const LaunchExpr &size : source.shape)
      made.sizes.emplace_back(size, earlier);
    if (source.shape.empty())
      made.sizes.push_back(std::move(length));
  }

  // Where the plan ends, and then each loop that is open.
  std::vector<std::size_t> ends = {plan.steps.size()};
  for (const Plan::Step &source : plan.steps) {
    while (ends.back() == steps.size())
      ends.pop_back();
    StepChecker checker(recipe, slots, ends.size() - 1);
    Step &step = steps.emplace_back(checker.integer(source.condition));
    const std::optional<Plan::Loop> &loop = source.loop;
    if (!loop) {
      step.arguments = checker.argumentsFor(source, findPart(source.part));
      continue;
    }
    checker.expect(source.part.empty() && source.arguments.empty() && ends.size() <= kMaxLoops &&
                   loop->steps <= ends.back() - steps.size());
    step.loop = {checker.integer(loop->begin), checker.integer(loop->end),
                 checker.integer(loop->step), loop->steps};
    ends.push_back(steps.size() + loop->steps);
  }
}

} // namespace kernelc
