// Parses expressions and types.

#include "Parser.h"

#include "llvm/Support/SaveAndRestore.h"

namespace kernelc::syntax {
namespace {

struct OperatorInfo {
  Operator op;
  llvm::StringLiteral spelling;
  /// Higher binds tighter; 0 for a prefix operator.
  unsigned precedence;
};

constexpr unsigned kAdditivePrecedence = 8;
constexpr unsigned kXorPrecedence = 5;

// clang-format off
constexpr OperatorInfo kOperators[] = {
    {Operator::Mul, "*", 9},  {Operator::Div, "/", 9},  {Operator::Rem, "%", 9},
    {Operator::Add, "+", kAdditivePrecedence},          {Operator::Sub, "-", kAdditivePrecedence},
    {Operator::Shl, "<<", 7}, {Operator::Shr, ">>", 7},
    {Operator::And, "&", 6},  {Operator::Xor, "^", kXorPrecedence}, {Operator::Or, "|", 4},
    {Operator::Eq, "==", 3},  {Operator::Ne, "!=", 3},  {Operator::Lt, "<", 3},
    {Operator::Le, "<=", 3},  {Operator::Gt, ">", 3},   {Operator::Ge, ">=", 3},
    {Operator::LogicalAnd, "&&", 2},                    {Operator::LogicalOr, "||", 1},
    {Operator::Negate, "-", 0}, {Operator::Not, "!", 0}, {Operator::Complement, "~", 0},
};
// clang-format on

const OperatorInfo *findOperator(StringRef spelling, bool isPrefix) {
  if (spelling.size() > 2)
    return nullptr;
  for (const OperatorInfo &info : kOperators)
    if ((info.precedence == 0) == isPrefix && isSpelled(spelling, info.spelling))
      return &info;
  return nullptr;
}

} // namespace

StringRef spellingOf(Operator op) {
  return llvm::find_if(kOperators, [&](const OperatorInfo &info) { return info.op == op; })
      ->spelling;
}

Operator Parser::assignmentOperator(StringRef text) {
  const OperatorInfo *info = text.consume_back("=") ? findOperator(text, false) : nullptr;
  return info && info->op <= Operator::Xor ? info->op : Operator::None;
}

const Expr *Parser::node(Expr::Kind kind, const Token &first, ArrayRef<const Expr *> operands,
                         StringRef name, Operator op, std::optional<Range> range) {
  StringRef text(first.text.begin(), previous.text.end() - first.text.begin());
  return arena.make(Expr{kind, op, arena.expressionCount++,
                         spanning(first, range.value_or(first.range)), text, name,
                         arena.copy(operands)});
}

const Expr *Parser::parseExpression(unsigned minimumPrecedence) {
  Token first = peek();
  const Expr *left = parseUnary();
  for (bool afterComparison = false;;) {
    const OperatorInfo *info = findOperator(peek().text, /*isPrefix=*/false);
    if (!info || info->precedence < minimumPrecedence)
      return left;
    Range range = take().range;
    if (afterComparison && isComparison(info->op))
      fail(range, "comparisons cannot be chained; join them with '&&'");
    afterComparison = isComparison(info->op);
    Nesting nesting(*this);
    const Expr *right = parseExpression(info->precedence + 1);
    left = node(Expr::Kind::Binary, first, {left, right}, {}, info->op, range);
  }
}

const Expr *Parser::parseUnary() {
  const OperatorInfo *info = findOperator(peek().text, /*isPrefix=*/true);
  if (!info)
    return parsePostfix();
  Nesting nesting(*this);
  Token first = take();
  const Expr *operand = parseUnary();
  return node(Expr::Kind::Unary, first, operand, {}, info->op);
}

const Expr *Parser::parsePostfix() {
  Nesting nesting(*this);
  Token first = peek();
  for (const Expr *base = parsePrimary();; nesting.deepen()) {
    if (accept(".")) {
      Token field = expectName("a field's name");
      base = node(Expr::Kind::Member, first, base, field.text, Operator::None, field.range);
    } else if (accept("[")) {
      base = parseSubscripts(first, base);
    } else {
      return base;
    }
  }
}

const Expr *Parser::parseSubscripts(const Token &first, const Expr *base) {
  SmallVector<const Expr *> operands{base};
  do {
    Token start = peek();
    if (at(":"))
      fail(start.range, "a whole dimension is written '..', as in 'x[r, ..]'");
    const Expr *begin = at("..") ? nullptr : parseExpression();
    if (at(":"))
      fail(peek().range, "a slice is written 'a..b'");
    if (!accept("..")) {
      operands.push_back(begin);
      continue;
    }
    const Expr *end = at("]") || at(",") ? nullptr : parseExpression();
    if (operands.size() == 1 && accept("]"))
      return node(Expr::Kind::Slice, first, {base, begin, end});
    operands.push_back(node(Expr::Kind::Range, start, {begin, end}));
  } while (accept(","));
  expect("]");
  return node(operands.size() == 2 ? Expr::Kind::Index : Expr::Kind::Subscripts, first, operands);
}

const Expr *Parser::parseParenthesized(const Token &first,
                                       llvm::function_ref<const Expr *()> parseItem) {
  SmallVector<const Expr *> items{parseItem()};
  if (!accept(",")) {
    expect(")");
    return items.front();
  }
  parseList(")", [&] { items.push_back(parseItem()); });
  if (items.size() == 1)
    fail(first.range, "a tuple has at least two parts");
  return node(Expr::Kind::Tuple, first, items);
}

const Expr *Parser::parsePrimary() {
  Token first = peek();
  if (first.kind == Token::Kind::Integer || first.kind == Token::Kind::Float) {
    std::string digits = take().text.str();
    std::erase(digits, '_');
    return node(first.kind == Token::Kind::Integer ? Expr::Kind::Integer : Expr::Kind::Float, first,
                {}, digits.size() == first.text.size() ? first.text : arena.save(digits));
  }
  if (first.kind == Token::Kind::String)
    return node(Expr::Kind::String, first, {}, arena.save(unescape(take().text)));
  if (accept("true") || accept("false"))
    return node(Expr::Kind::Bool, first, {}, first.text);
  if (accept("("))
    return parseParenthesized(first, [&] { return parseExpression(); });
  if (at("if"))
    return parseIfExpression();
  SmallVector<const Expr *> operands;
  if (accept("[")) {
    parseList("]", [&] { operands.push_back(parseExpression()); });
    if (operands.empty())
      fail(first.range, "an array needs at least one element");
    return node(Expr::Kind::ArrayLiteral, first, operands);
  }
  if (first.kind != Token::Kind::Name)
    failExpecting("an expression");

  operands.push_back(parseName(/*isType=*/false));
  if (accept("(")) {
    parseList(")", [&] { operands.push_back(parseExpression()); });
    return node(Expr::Kind::Call, first, operands, operands.front()->name);
  }
  // No statement begins with `name:`, so this cannot be the block of an `if` or a loop.
  if (at("{") && peek(1).kind == Token::Kind::Name && peek(2).text == ":") {
    take();
    parseList("}", [&] {
      Token field = expectName("a field's name");
      expect(":");
      const Expr *value = parseExpression();
      operands.push_back(node(Expr::Kind::FieldValue, field, value, field.text));
    });
    return node(Expr::Kind::StructLiteral, first, operands);
  }
  return operands.front();
}

const Expr *Parser::parseIfExpression() {
  Nesting nesting(*this);
  Token first = take();
  auto parseSide = [&] {
    expect("{");
    bool isStatement = at("let") || at("var") || at("return");
    const Expr *value = isStatement ? nullptr : parseExpression();
    if (isStatement || at(";") || at("="))
      fail(peek().range, "each side of an 'if' expression is one value, with no statement or ';'");
    expect("}");
    return value;
  };
  const Expr *condition = parseExpression();
  const Expr *ifTrue = parseSide();
  if (!accept("else"))
    fail(first.range, "an 'if' that gives a value needs an 'else'");
  const Expr *ifFalse = at("if") ? parseIfExpression() : parseSide();
  return node(Expr::Kind::If, first, {condition, ifTrue, ifFalse});
}

const Expr *Parser::parseArmValue() { return parseExpression(kXorPrecedence); }

const Expr *Parser::parseName(bool isType) {
  Token first = expectName(isType ? "a type" : "a name");
  StringRef name = first.text;
  if (at(".") && (isType || (importNames.contains(name) && valueCounts.lookup(name) == 0))) {
    take();
    name = arena.save((name + "." + expectName("a name").text).str());
  }
  SmallVector<const Expr *> arguments;
  auto mayBeGeneric = [&] { return insideGenericArguments || valueCounts.lookup(name) == 0; };
  if (at("<") && (isType || (mayBeGeneric() && atGenericArguments()))) {
    take();
    parseList(">", [&] { arguments.push_back(parseGenericArgument()); });
  }
  return node(Expr::Kind::Name, first, arguments, name);
}

/// Whether the `<` that is next opens generic arguments: whether it has a partner, with nothing
/// between them that needs parentheses there, and is followed by nothing that a comparison allows.
bool Parser::atGenericArguments() const {
  constexpr size_t kLookahead = 128;
  int angles = 1;
  int brackets = 0;
  for (size_t ahead = 1; ahead < kLookahead; ++ahead) {
    const Token &token = peek(ahead);
    StringRef text = token.text;
    if (token.kind == Token::Kind::End || text == ";" || text == "{")
      return false;
    brackets += text == "(" || text == "[" ? 1 : text == ")" || text == "]" ? -1 : 0;
    if (brackets < 0)
      return false;
    if (brackets > 0 || token.kind != Token::Kind::Symbol || StringRef("+-*/%,)]").contains(text))
      continue;
    // `dense.Config` and `Kind.Metal` may be arguments, while a value's field needs parentheses.
    if (const Token &owner = peek(ahead - 1);
        text == "." && owner.kind == Token::Kind::Name && valueCounts.lookup(owner.text) == 0)
      continue;
    if (text != "<" && text != ">" && text != ">>")
      return false;
    angles += text == "<" ? 1 : -int(text.size());
    if (angles > 0)
      continue;
    const Token &after = peek(ahead + 1);
    bool startsOperand = after.kind != Token::Kind::Symbol && after.kind != Token::Kind::End;
    // The brackets of an outer argument list may close in the same token.
    return angles < 0 ? insideGenericArguments
                      : !startsOperand && after.text != "[" && !findOperator(after.text, true);
  }
  return false;
}

/// Takes one `>` off the front of `>`, `>>`, `>=` or `>>=`.
bool Parser::acceptClosingAngle() {
  if (peek().kind != Token::Kind::Symbol || !peek().text.starts_with(">"))
    return false;
  if (accept(">"))
    return true;
  Token &token = tokens[next];
  previous = {token.kind, token.range, token.text.take_front()};
  token.text = token.text.drop_front();
  ++token.range.column;
  previous.range.end = ++token.range.begin;
  return true;
}

const Expr *Parser::parseGenericArgument() {
  llvm::SaveAndRestore inside(insideGenericArguments, true);
  return at("[") ? parseType() : parseExpression(kAdditivePrecedence);
}

const Expr *Parser::parseType() {
  Nesting nesting(*this);
  Token first = peek();
  if (accept("fn")) {
    SmallVector<const Expr *> operands{nullptr};
    expect("(");
    parseList(")", [&] {
      if (atDeclaration("inout"))
        fail(peek().range,
             "a function that is a generic argument cannot take an 'inout' parameter");
      operands.push_back(parseType());
    });
    if (accept("->"))
      operands[0] = parseType();
    return node(Expr::Kind::FunctionType, first, operands);
  }
  if (accept("("))
    return parseParenthesized(first, [&] { return parseType(); });
  if (!accept("["))
    return parseName(/*isType=*/true);
  if (accept("]")) {
    Expr::Kind kind = accept("mut") ? Expr::Kind::MutableBufferType : Expr::Kind::BufferType;
    const Expr *element = parseType();
    return node(kind, first, element);
  }
  SmallVector<const Expr *> operands{parseExpression()};
  while (accept(",") && !at("]"))
    operands.push_back(parseExpression());
  if (at(";"))
    fail(first.range, "an array's type is written '[count]element', as in '[4]f32'");
  expect("]");
  Expr::Kind kind = operands.size() == 1 ? Expr::Kind::ArrayType : Expr::Kind::TensorType;
  // A type may itself be called `mut`.
  if (at("mut") &&
      (peek(1).kind == Token::Kind::Name || peek(1).text == "[" || peek(1).text == "(")) {
    take();
    kind = Expr::Kind::MutableTensorType;
  }
  operands.push_back(parseType());
  return node(kind, first, operands);
}

} // namespace kernelc::syntax
