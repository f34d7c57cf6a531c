// Translates the expressions of `@grid`, `@require` and recipes, which the runtime evaluates on
// signed 128-bit integers. They have no types but integer and bool, so a cast changes nothing.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// A value that a launch knows.
struct LaunchTerm {
  LaunchExpr expr;
  bool isBool = false;
  /// For a buffer, `expr` is the length and this is the element type.
  Type element = nullptr;
  unsigned size = 1;
  unsigned depth = 1;
};

/// By slot. The current frame's other locals are constants, or the kernel's parameters.
using LaunchLocals = llvm::DenseMap<std::uint32_t, LaunchTerm>;

LaunchTerm translateLaunchTerm(Context &c, const Expr &expr, const LaunchLocals &locals);
/// The same for an integer or a bool in an attribute.
LaunchExpr translateLaunchExpr(Context &c, const Expr &expr, bool isCondition);

} // namespace kernelc::sema
