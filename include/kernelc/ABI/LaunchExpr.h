// The expressions of `@grid`, `@require` and recipes. A launch evaluates them on signed 128-bit
// integers, and refuses a step that does not fit. Booleans are 0 and 1.

#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace kernelc {

// clang-format off
enum class LaunchOp : std::uint8_t {
  Missing, ///< What a reader leaves where a file has no expression. It is never valid.
  Const,   ///< The integer `value`.
  Param,   ///< Parameter number `value`.
  Len,     ///< The length of parameter `value`.
  Aligned, ///< Whether parameter `value` is aligned to operands[0] bytes.
  Neg, Not, Complement, Select, Min, Max, And, Or,
  Add, Sub, Mul, Div, Rem, Shl, Shr, BitAnd, BitOr, BitXor, Eq, Ne, Lt, Le, Gt, Ge,
};
// clang-format on

struct LaunchOpInfo {
  LaunchOp op;
  /// As bundles and the IR's text store it.
  std::string_view name;
  unsigned operands;
};

/// In the order of the enumeration.
std::span<const LaunchOpInfo> allLaunchOps();

inline const LaunchOpInfo &infoOf(LaunchOp op) { return allLaunchOps()[static_cast<unsigned>(op)]; }

/// Whether the `value` of such an expression is the number of a parameter.
inline bool namesParameter(LaunchOp op) {
  return op == LaunchOp::Param || op == LaunchOp::Len || op == LaunchOp::Aligned;
}

/// In JSON: an integer (a string of digits past 2^53), or `[op, operand…]`.
struct LaunchExpr {
  LaunchOp op = LaunchOp::Missing;
  std::int64_t value = 0;
  std::vector<LaunchExpr> operands;

  bool operator==(const LaunchExpr &) const = default;
};

} // namespace kernelc
