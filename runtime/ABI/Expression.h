// A LaunchExpr, checked once and then quick to evaluate.

#pragma once

#include "kernelc/ABI/Program.h"

namespace kernelc {

/// What an expression can ask about one argument.
struct ArgumentFacts {
  /// An integer's value, or a buffer's length.
  __int128_t value = 0;
  /// Where a buffer starts, in bits from a well-aligned address.
  std::uint64_t startBit = 0;
};

class Expression {
public:
  /// Throws KC_ERROR_BUNDLE if `source` is not an expression over `parameters`.
  Expression(const LaunchExpr &source, std::span<const Parameter> parameters);

  /// Nothing wraps: a step whose value is no signed 128-bit integer throws KC_ERROR_ARGUMENT.
  __int128_t evaluate(const ArgumentFacts *arguments) const;

private:
  LaunchOp op;
  std::int64_t value;
  std::vector<Expression> operands;
};

/// Those of a tensor map. Their arguments are the launch's words.
struct TensorExpressions {
  /// Throws KC_ERROR_BUNDLE if they are not expressions over the words of `layout`.
  TensorExpressions(const TensorMap &map, const Layout &layout);

  Expression start, rows, columns, stride;

private:
  TensorExpressions(const TensorMap &map, std::span<const Parameter> words)
      : start(map.start, words), rows(map.rows, words), columns(map.columns, words),
        stride(map.stride, words) {}
};

/// Those of a recipe's plan.
struct PlanExpressions {
  struct Argument {
    /// Unless it is set, parameter or scratch buffer `passed` is the argument.
    std::optional<Expression> value;
    std::size_t passed = 0;
  };
  struct Step {
    Expression condition;
    std::vector<Argument> arguments;
  };

  /// Throws KC_ERROR_BUNDLE if `plan` is not one over `parameters`.
  PlanExpressions(const Plan &plan, std::vector<Parameter> parameters);

  std::vector<Expression> lengths;
  std::vector<Step> steps;
};

} // namespace kernelc
