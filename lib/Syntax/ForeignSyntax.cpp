#include "ForeignSyntax.h"

#include "llvm/ADT/StringExtras.h"

namespace kernelc::syntax {
namespace {

/// Tokens around the one that parsing failed at, which is the second. "" stands for any, and "name"
/// for any name.
struct Habit {
  std::array<StringRef, 3> tokens;
  /// Whether the error is about the first token instead of the second.
  bool blamesFirst;
  StringRef message;
};

constexpr StringRef kIncrement = "there is no '++'; write 'i += 1'";
constexpr StringRef kNoPointers =
    "there are no pointers or references; a function changes its "
    "argument through a parameter such as 'x: inout f32' or 'x: []mut f32'";

constexpr Habit kHabits[] = {
    {{"+", "+"}, true, kIncrement},
    {{"", "+", "+"}, false, kIncrement},
    {{"*", "*"}, true, "there is no '**'; write 'pow(a, b)'"},
    {{"..", "="}, true, "a range leaves out its end; write 'a..b + 1'"},
    {{"", ":", ":"}, false, "there is no '::'; write '.', as in 'Kind.Metal'"},
    {{"", "as", "name"}, false, "a conversion is written as a call, as in 'f32(x)'"},
    {{"", "and"}, false, "'and' is written '&&'"},
    {{"", "or"}, false, "'or' is written '||'"},
    {{"not", "name"}, true, "'not' is written '!'"},
    {{"", "where", "name"},
     false,
     "there is no 'where' clause; check generic arguments with 'static_assert' in the body"},
    {{"mut", "["}, true, "'mut' follows the brackets, as in '[]mut f32' or '[m, n]mut f32'"},
    {{"inout", "name"},
     true,
     "'inout' is written only in the parameter's type, as in 's: inout u32'"},
    {{"elif", "name"}, true, "'elif' is written 'else if'"},
    {{"do", "{"}, true, "there is no 'do' loop; write 'while true { ... }' with a 'break'"},
    {{"loop", "{"}, true, "there is no 'loop'; write 'while true { ... }'"},
    {{"match", "name"},
     true,
     "'match' is a statement; assign to a 'var' in its arms, or 'return' from them"},
    {{"for", "("},
     true,
     "a loop is written 'for i in 0..n { ... }' or 'for i in 0..n step 2 { ... }', or else with "
     "'while'"},
};

bool matches(const Token &token, StringRef pattern) {
  return pattern.empty() ||
         (pattern == "name" ? token.kind == Token::Kind::Name : token.text == pattern);
}

} // namespace

std::optional<Diagnostic> explainForeignSyntax(ArrayRef<Token> tokens, size_t next,
                                               StringRef expected) {
  if (next == 0 || next + 1 >= tokens.size())
    return std::nullopt;
  ArrayRef<Token> around = tokens.slice(next - 1, 3);
  for (const Habit &habit : kHabits)
    if (llvm::equal(around, habit.tokens, matches))
      return Diagnostic{around[habit.blamesFirst ? 0 : 1].range, habit.message.str()};

  const Token &last = around[0];
  const Token &found = around[1];
  const Token &earlier = tokens[std::max<size_t>(next, 2) - 2];
  bool wantsOperand = expected == "an expression" || expected == "a type";
  if (wantsOperand && (found.text == "&" || found.text == "*"))
    return Diagnostic{found.range, kNoPointers.str()};
  if (wantsOperand && earlier.text == "-" && last.text == "-")
    return Diagnostic{earlier.range, "there is no '--'; write 'i -= 1'"};
  if (expected == "';'" && found.text == "if")
    return Diagnostic{found.range,
                      "expected ';'; to choose between values, write 'if c { a } else { b }'"};
  if (expected == "';'" && found.text == "@")
    return Diagnostic{found.range, "there is no '@' between values; matrices multiply with '*'"};
  if (found.text.starts_with(".") && found.text.size() > 1 && llvm::isDigit(found.text[1]) &&
      last.kind == Token::Kind::Name)
    return Diagnostic{found.range, "a part of a tuple is written 't[0]'"};
  if (expected == "'='" && found.text == "," && (earlier.text == "let" || earlier.text == "var"))
    return Diagnostic{last.range, "several names need parentheses, as in 'let (a, b) = t;'"};
  if (earlier.text == "." && last.kind == Token::Kind::Name && found.text == "(")
    return Diagnostic{last.range, ("there are no methods; write '" + last.text +
                                   "(x)', or import the file that has it with 'as'")
                                      .str()};
  if (expected == "'='" && last.kind == Token::Kind::Name && found.kind == Token::Kind::Name &&
      (earlier.text == ";" || earlier.text == "{" || earlier.text == "}"))
    return Diagnostic{
        last.range,
        ("a declaration begins with 'let' or 'var', and any type follows the name, as in 'var " +
         found.text + ": f32'")
            .str()};
  return std::nullopt;
}

} // namespace kernelc::syntax
