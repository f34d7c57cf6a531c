// Translates the expressions of `@grid`, `@require` and recipes, which the runtime evaluates.
//
// Integers there have 128 bits and never wrap, so any two may meet and a cast between them changes
// nothing. They still carry a type, for where they meet a float or a vector. Every other value
// follows the rules of a kernel.

#pragma once

#include "LaunchValues.h"

namespace kernelc::sema {

/// An integer scalar or literal.
bool isLaunchInteger(const Operand &operand);

/// For the attributes or the body of the current frame, whose parameters are declared.
class LaunchTranslator {
public:
  explicit LaunchTranslator(Context &c) : values(c), c(c) {}

  Operand translate(const Expr &expr);
  Formula integer(const Expr &expr) { return integer(translate(expr)); }
  Formula condition(const Expr &expr) { return condition(translate(expr)); }
  /// The implicit conversion of `operand`, which `syntax` gave, where any integer fits any other.
  Operand convertTo(const Expr &syntax, const Operand &operand, Type type, const Twine &target);
  /// A `let`.
  void declare(const Stmt &stmt);
  /// Whether `expr` depends on the launch's arguments.
  bool varies(const Expr &expr);

  LaunchValues values;

private:
  Formula integer(const Operand &operand);
  Formula condition(const Operand &operand);
  /// `operand`, which `syntax` gave, as a kernel's rules should see it.
  Operand typed(const Expr &syntax, const Operand &operand);
  /// `operand`, as the value of a name.
  Local named(const Operand &operand);
  bool isFixedSize(const Expr &call);

  Operand translateByKind(const Expr &expr);
  Operand unary(const Expr &expr);
  Operand binary(const Expr &expr);
  Operand choice(ArrayRef<const Expr *> parts);
  Operand subscript(const Expr &expr);
  std::optional<Formula> bound(const Expr *syntax);
  Operand call(const Expr &expr);
  Operand callBuiltin(const Expr &expr, const Function &function);
  /// Nothing unless the built-in is one that takes a view.
  std::optional<Operand> callOnView(const Expr &expr, const Function &function);
  Operand expand(const Expr &expr, const Decl &decl);

  Context &c;
};

/// An integer or a bool in an attribute.
LaunchExpr translateLaunchExpr(Context &c, const Expr &expr, bool isCondition);

} // namespace kernelc::sema
