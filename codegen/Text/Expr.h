// The text of an expression, with enough of its shape to know when it needs parentheses.
//
// WGSL refuses to rank shifts and bitwise operators against the rest, and C ranks them in a way
// that people misread. So one strict rule serves every language: only products, sums and
// comparisons nest bare.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/ADT/Twine.h"

#include <optional>
#include <string>

namespace kernelc::shader {

struct Expr {
  enum class Rank : std::uint8_t { Primary, Unary, Product, Sum, Comparison, Other };

  Expr() = default;
  /// A name or a literal.
  Expr(std::string text) : text(std::move(text)), isAtom(true) {}
  Expr(std::string text, Rank rank, llvm::StringRef op = {})
      : text(std::move(text)), rank(rank), op(op) {}

  /// The text, in parentheses if it binds more loosely than `loosest`.
  std::string within(Rank loosest) const { return rank <= loosest ? text : "(" + text + ")"; }

  std::string text;
  Rank rank = Rank::Primary;
  /// The outermost operator, of a binary expression.
  llvm::StringRef op;
  /// The value, of an unsigned integer literal.
  std::optional<uint64_t> integer;
  /// Whether it costs nothing to repeat: a name or a literal, its members, or one with a prefix.
  bool isAtom = false;
  /// What follows the `!`, of a negated condition.
  std::string negated;
};

Expr call(const llvm::Twine &function, llvm::ArrayRef<Expr> arguments);
Expr unary(const llvm::Twine &op, const Expr &operand);
/// `!condition`, or its operand if it is a negation already.
Expr negate(const Expr &condition);
/// `op` must outlive the result.
Expr binary(const Expr &left, llvm::StringRef op, const Expr &right);
Expr ternary(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse);
Expr member(const Expr &object, const llvm::Twine &name);
Expr element(const Expr &array, const Expr &index);

/// Decimal where that is how people would write the number, else hexadecimal.
std::string integerDigits(uint64_t value);
/// The shortest digits that every compiler reads back as `value`, or "" if it is safer as bits.
std::string floatDigits(uint64_t bits, bool isDouble);

} // namespace kernelc::shader
