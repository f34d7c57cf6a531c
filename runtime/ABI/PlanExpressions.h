// A recipe's plan, checked once and then quick to follow.

#pragma once

#include "Expression.h"

#include <functional>

namespace kernelc {

/// What the expressions of a plan number: the recipe's parameters, then its scratch buffers.
std::vector<Parameter> slotsOf(const Plan &plan, std::vector<Parameter> parameters);

struct PlanExpressions {
  /// How deep loops may nest.
  static constexpr std::size_t kMaxLoops = 64;

  struct Scratch {
    /// A flat buffer has its length here.
    std::vector<Expression> sizes;
  };
  /// One `slice`, `at` or `transpose`.
  struct Cut {
    LaunchOp op;
    /// For `transpose`, the first of the two.
    std::uint32_t dimension = 0;
    std::vector<Expression> bounds;
  };
  struct Argument {
    enum class Kind : std::uint8_t { Value, Integer, Float, Buffer };

    Kind kind = Kind::Value;
    /// The slot that a `Value` passes on, or that a `Buffer` is a view of.
    std::size_t slot = 0;
    /// Whether that view starts from the slot's elements in one dimension.
    bool isFlattened = false;
    /// In the order that they apply.
    std::vector<Cut> cuts;
    /// Set for an `Integer` or a `Float`.
    std::optional<CachedExpression> number;
  };
  struct Loop {
    Expression begin, end, step;
    std::uint32_t steps;
  };
  struct Step {
    Expression condition;
    std::vector<Argument> arguments;
    std::optional<Loop> loop;
  };

  /// Gives null for a name that is no part's.
  using FindPart = std::function<const Signature *(const std::string &)>;

  /// Throws KC_ERROR_BUNDLE if `plan` is not one for `recipe` and its parts.
  PlanExpressions(const Plan &plan, const Signature &recipe, const FindPart &findPart);

  std::vector<Scratch> scratch;
  std::vector<Step> steps;
};

} // namespace kernelc
