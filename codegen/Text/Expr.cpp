#include "Expr.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

#include <bit>
#include <charconv>
#include <cmath>

namespace kernelc::shader {

using Rank = Expr::Rank;

Expr call(const llvm::Twine &function, llvm::ArrayRef<Expr> arguments) {
  std::string text = function.str() + "(";
  llvm::ListSeparator comma;
  // WGSL would read `f(a < b, c > d)` as a template's arguments.
  for (const Expr &argument : arguments) {
    bool opensList = argument.op == "<" && &argument != &arguments.back();
    text += llvm::StringRef(comma).str() + argument.within(opensList ? Rank::Sum : Rank::Other);
  }
  return {text + ")", Rank::Primary};
}

Expr unary(const llvm::Twine &op, const Expr &operand) {
  Expr result(op.str() + operand.within(Rank::Primary), Rank::Unary);
  result.isAtom = operand.isAtom && operand.rank == Rank::Primary;
  return result;
}

Expr negate(const Expr &condition) {
  if (!condition.negated.empty())
    return {condition.negated, Rank::Primary};
  Expr result = unary("!", condition);
  result.negated = condition.within(Rank::Primary);
  return result;
}

Expr binary(const Expr &left, llvm::StringRef op, const Expr &right) {
  struct Rule {
    Rank result, left, right;
  };
  Rule rule =
      llvm::StringSwitch<Rule>(op)
          .Cases({"*", "/", "%"}, {Rank::Product, Rank::Product, Rank::Unary})
          .Cases({"+", "-"}, {Rank::Sum, Rank::Sum, Rank::Product})
          .Cases({"==", "!=", "<", "<=", ">", ">="}, {Rank::Comparison, Rank::Sum, Rank::Sum})
          .Cases({"&&", "||"}, {Rank::Other, Rank::Comparison, Rank::Comparison})
          .Default({Rank::Other, Rank::Unary, Rank::Unary});
  if (left.op == op && llvm::is_contained({"&", "|", "^", "&&", "||"}, op))
    rule.left = Rank::Other;
  return {left.within(rule.left) + " " + op.str() + " " + right.within(rule.right), rule.result,
          op};
}

Expr ternary(const Expr &condition, const Expr &ifTrue, const Expr &ifFalse) {
  return {condition.within(Rank::Comparison) + " ? " + ifTrue.within(Rank::Sum) + " : " +
              ifFalse.within(Rank::Sum),
          Rank::Other};
}

Expr member(const Expr &object, const llvm::Twine &name) {
  Expr result(object.within(Rank::Primary) + "." + name.str(), Rank::Primary);
  result.isAtom = object.isAtom && object.rank == Rank::Primary;
  return result;
}

Expr element(const Expr &array, const Expr &index) {
  return {array.within(Rank::Primary) + "[" + index.text + "]", Rank::Primary};
}

std::string integerDigits(uint64_t value) {
  bool isMask = value >= 255 && llvm::isShiftedMask_64(value) && std::popcount(value) > 3;
  if (!isMask && (value < 16384 || value % 1000 == 0))
    return std::to_string(value);
  return "0x" + llvm::utohexstr(value, /*LowerCase=*/true);
}

std::string floatDigits(uint64_t bits, bool isDouble) {
  auto single = std::bit_cast<float>(uint32_t(bits));
  double value = isDouble ? std::bit_cast<double>(bits) : single;
  // Parsers differ on signed zeros and near the ends of the range.
  if (bits != 0 && !(std::abs(value) > 1e-30 && std::abs(value) < 1e30))
    return "";

  std::array<char, 32> buffer{};
  char *begin = buffer.data();
  char *limit = begin + buffer.size();
  char *end =
      isDouble ? std::to_chars(begin, limit, value).ptr : std::to_chars(begin, limit, single).ptr;
  // Some parsers round to a double first, and the shortest digits do not always survive that.
  double parsed = 0;
  std::from_chars(begin, end, parsed);
  if (!isDouble && float(parsed) != single)
    end = std::to_chars(begin, limit, value).ptr;
  std::string digits(begin, end);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

} // namespace kernelc::shader
