// The expressions of `@grid`, `@require` and recipes. A launch evaluates them on signed 128-bit
// integers, and refuses a step that does not fit. Booleans are 0 and 1, and a float is the bits of
// the f64 that has its value, as a signed number.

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

  Size,      ///< The size of tensor `value` in the constant dimension operands[0].
  RowLength, ///< The size of the last dimension that buffer `value` was given with.
  Member,    ///< The scalar that is a constant operands[0] bits into value parameter `value`.
  Counter,   ///< That of the plan's loop which has `value` others around it.

  ToFloat,   ///< The integer operands[0], rounded once to the constant float Scalar operands[1].
  Round,     ///< The same for a float.
  ToInteger, ///< Toward zero, and clamped to 65 signed bits. NaN gives 0.
  // In f64, with the language's rules for NaNs and zeros. A NaN that they make is the quiet one.
  FNeg, FAbs, FSqrt, FFloor, FCeil, FAdd, FSub, FMul, FDiv, FMin, FMax, FEq, FLt, FLe,

  // Views, which only a step passes. The first operand is a view, or the "param" of a buffer.
  Slice,     ///< In the constant dimension operands[1], from operands[2] to operands[3], clamped.
  At,        ///< Without that dimension, at operands[2]. The launch is refused if that is outside.
  Transpose, ///< With the last two dimensions exchanged.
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
  return op == LaunchOp::Param || op == LaunchOp::Len || op == LaunchOp::Aligned ||
         op == LaunchOp::Size || op == LaunchOp::RowLength || op == LaunchOp::Member;
}

/// Whether JSON has the `value` of such an expression ahead of its operands.
inline bool storesValue(LaunchOp op) { return namesParameter(op) || op == LaunchOp::Counter; }

/// In JSON: an integer (a string of digits past 2^53), or `[op, operand…]`.
struct LaunchExpr {
  LaunchOp op = LaunchOp::Missing;
  std::int64_t value = 0;
  std::vector<LaunchExpr> operands;

  bool operator==(const LaunchExpr &) const = default;
};

} // namespace kernelc
