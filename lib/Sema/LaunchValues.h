// What a launch computes for each operand of a launch expression.
//
// An integer, a bool or a view is an Input node that stands for a formula. Floats, vectors and
// aggregates are typed by the rules that a kernel's are, and the nodes that those make are turned
// into formulas here, one scalar at a time:
//
//   Binary * (Load (Part 1 p)), f32 0.5   =>   round(fmul(member(p, 32), 0.5), f32)

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// A LaunchExpr, with the measures that the limits apply to.
struct Formula {
  LaunchExpr expr;
  unsigned size = 1;
  unsigned depth = 1;

  std::optional<std::int64_t> constant() const {
    return expr.op == LaunchOp::Const ? std::optional(expr.value) : std::nullopt;
  }
};

/// `value` has at most 64 bits, signed or not.
Formula integerFormula(__int128 value);
/// Fails at `c.here` if the result is past the limits.
Formula combine(Context &c, LaunchOp op, ArrayRef<Formula> operands);
/// For integers and bools.
LaunchOp launchOpOf(Operator op);

struct LaunchView {
  Type type = nullptr;
  /// A buffer has one, its length.
  SmallVector<Formula, 1> sizes;
  /// What a step would pass. A plan cannot say `view<U>(x)`, which therefore has none.
  std::optional<Formula> argument;
};

/// The whole of the parameter or scratch buffer that a plan knows by `number`.
LaunchView wholeView(Type type, std::int64_t number);

class LaunchValues {
public:
  /// Starts with the parameters and dimensions of the current frame.
  explicit LaunchValues(Context &c);

  /// Both give a new operand that stands for their argument.
  Operand bind(Formula formula, Type scalar);
  Operand bind(LaunchView view);

  /// Of a scalar or an integer literal. Fails if a launch cannot compute it.
  Formula formulaOf(const Operand &operand);
  /// Fails if it is no view.
  const LaunchView &viewOf(const Operand &operand) const;
  /// The number of the value parameter that `operand` is, if it is one.
  std::optional<std::int64_t> parameterOf(const Operand &operand) const;

private:
  /// The scalar that lies `offset` bits into the value of `node`; likewise the next two.
  Formula lower(const Node &node, std::uint64_t offset);
  Formula lowerInput(const Node &node, std::uint64_t offset);
  Formula lowerElement(const Node &node, std::uint64_t offset);
  /// Any lane of a scalar is the scalar.
  Formula lowerLane(const Node &node, std::uint64_t lane);

  Context &c;
  llvm::DenseMap<const Node *, std::int64_t> parameters;
  std::map<const Node *, Formula> scalars;
  std::map<const Node *, LaunchView> views;
};

/// The error for what no launch can evaluate.
[[noreturn]] void refuseAtLaunch(Context &c, Range range);
[[noreturn]] void refuseElementAtLaunch(Context &c, Range range);

} // namespace kernelc::sema
