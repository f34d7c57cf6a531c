// Parses statements.

#include "Parser.h"

#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace kernelc::syntax {

Statements Parser::parseBlock() {
  Nesting nesting(*this);
  Range opening = peek().range;
  expect("{");
  size_t outerValues = values.size();
  SmallVector<const Stmt *> statements;
  while (!accept("}")) {
    if (atEnd() || atTopLevelDeclaration())
      fail(opening, "this '{' is never closed");
    size_t start = next;
    try {
      if (!accept(";"))
        statements.push_back(parseStatement());
    } catch (const Abandoned &) {
      skipStatement(start);
      if (atEnd() || atTopLevelDeclaration())
        throw;
    }
  }
  forgetValues(outerValues);
  return arena.copy(statements);
}

/// Moves past the failed statement that began at token `start`, with any blocks that it opens.
void Parser::skipStatement(size_t start) {
  if (atEnd() || atTopLevelDeclaration())
    return;
  size_t failure = next;
  int open = 0;
  int brackets = 0;
  for (next = start; !atEnd() && !atTopLevelDeclaration();) {
    bool isPastFailure = next >= failure;
    if (at("}") && open == 0)
      return;
    StringRef text = take().text;
    open += text == "{" ? 1 : text == "}" ? -1 : 0;
    brackets += text == "(" || text == "[" ? 1 : text == ")" || text == "]" ? -1 : 0;
    // In `for (a; b; c)` or `[f32; 4]`, a semicolon ends nothing.
    bool isInside = brackets > 0 && peek().range.line == previous.range.line;
    if (isPastFailure && open == 0 && ((text == ";" && !isInside) || (text == "}" && !at("else"))))
      return;
  }
}

const Stmt *Parser::parseStatement() {
  Stmt stmt{};
  Token first = peek();
  stmt.range = first.range;
  if (at("if") || (at("const") && peek(1).text == "if")) {
    parseIf(stmt);
  } else if (at("let") || at("var") || at("const") || atDeclaration("shared") ||
             atDeclaration("type")) {
    parseLocal(stmt);
  } else if (at("for") || at("while") || at("@")) {
    parseLoop(stmt);
  } else if ((at("match") || at("switch")) && atSubjectAndArms()) {
    parseMatch(stmt);
  } else if (at("{")) {
    stmt.kind = Stmt::Kind::Block;
    stmt.body = parseBlock();
  } else if (at("break") || at("continue")) {
    stmt.kind = take().text == "break" ? Stmt::Kind::Break : Stmt::Kind::Continue;
    if (!loop)
      report(stmt.range, "'" + previous.text + "' is outside any loop");
    else if (stmt.kind == Stmt::Kind::Break && !loop->firstBreak)
      loop->firstBreak = stmt.range;
    expect(";");
  } else if (accept("return")) {
    stmt.kind = Stmt::Kind::Return;
    stmt.value = at(";") || at("}") ? nullptr : parseExpression();
    if (loop && !loop->firstReturn)
      loop->firstReturn = stmt.range;
    expect(";");
  } else {
    parseAssignmentOrCall(stmt);
  }
  stmt.id = arena.statementCount++;
  stmt.range = spanning(first, stmt.range);
  return arena.make(stmt);
}

void Parser::parseLocal(Stmt &stmt) {
  stmt.kind = llvm::StringSwitch<Stmt::Kind>(take().text)
                  .Case("let", Stmt::Kind::Let)
                  .Case("var", Stmt::Kind::Var)
                  .Case("const", Stmt::Kind::Const)
                  .Case("shared", Stmt::Kind::Shared)
                  .Default(Stmt::Kind::Alias);
  if (stmt.kind == Stmt::Kind::Let && atDeclaration("mut"))
    fail(stmt.range, "write 'var' for a variable that can change");
  if ((stmt.kind == Stmt::Kind::Let || stmt.kind == Stmt::Kind::Var) && at("("))
    return parseParts(stmt);
  Token name = expectName("a name");
  stmt.name = name.text;
  stmt.range = name.range;
  if (stmt.kind == Stmt::Kind::Alias) {
    expect("=");
    stmt.type = parseType();
    return expect(";");
  }
  if (stmt.kind == Stmt::Kind::Shared || at(":")) {
    expect(":");
    stmt.type = parseType();
  }
  if (stmt.kind == Stmt::Kind::Shared) {
    if (at("="))
      fail(peek().range, "shared memory has no initial value; assign to it instead");
  } else if (stmt.kind != Stmt::Kind::Var || !stmt.type || at("=")) {
    expect("=");
    stmt.value = parseExpression();
  }
  declareValue(stmt.name);
  expect(";");
}

void Parser::parseParts(Stmt &stmt) {
  stmt.range = take().range;
  SmallVector<Binding> parts;
  llvm::SmallDenseSet<StringRef> seen;
  parseList(")", [&] {
    Token name = expectName("a name");
    if (name.text != "_" && !seen.insert(name.text).second)
      report(name.range, "'" + name.text + "' is declared twice");
    parts.push_back({name.range, name.text});
  });
  if (parts.size() < 2)
    fail(stmt.range, "a tuple has at least two parts; for one name, leave out the parentheses");
  stmt.parts = arena.copy(parts);
  stmt.type = accept(":") ? parseType() : nullptr;
  expect("=");
  stmt.value = parseExpression();
  for (const Binding &part : parts)
    declareValue(part.name);
  expect(";");
}

void Parser::parseIf(Stmt &stmt) {
  stmt.kind = accept("const") ? Stmt::Kind::ConstIf : Stmt::Kind::If;
  expect("if");
  stmt.value = parseExpression();
  if (at("="))
    fail(peek().range, "'=' assigns; to compare, write '=='");
  stmt.body = parseBlock();
  if (!accept("else"))
    return;
  if (!at("if") && !(at("const") && peek(1).text == "if")) {
    stmt.otherwise = parseBlock();
    return;
  }
  Nesting nesting(*this);
  const Stmt *chained = parseStatement();
  stmt.otherwise = arena.copy(ArrayRef(chained));
}

/// `match (x) {`, as opposed to `match(x);` or `match[i] = S { a: 1 };`, where `match` is a name.
bool Parser::atSubjectAndArms() const {
  int open = 0;
  for (size_t ahead = 1; peek(ahead).kind != Token::Kind::End; ++ahead) {
    StringRef text = peek(ahead).text;
    if (text == ";" || text == "=" || assignmentOperator(text) != Operator::None)
      break;
    if (open <= 0 && (text == "{" || text == "}"))
      return text == "{" && ahead > 1;
    open += text == "(" || text == "[" ? 1 : text == ")" || text == "]" ? -1 : 0;
  }
  return false;
}

void Parser::parseMatch(Stmt &stmt) {
  if (take().text == "switch")
    fail(stmt.range,
         "there is no 'switch'; write 'match x { 0 => { ... } 1, 2 => { ... } _ => { ... } }'");
  stmt.kind = Stmt::Kind::Match;
  stmt.value = parseExpression();
  Nesting nesting(*this);
  expect("{");
  SmallVector<Arm> arms;
  while (!accept("}")) {
    if (!arms.empty() && arms.back().values.empty() && !atEnd())
      fail(peek().range, "this arm can never run, because '_' comes before it");
    arms.push_back(parseArm());
    accept(",");
  }
  if (arms.empty())
    report(stmt.range, "a 'match' needs at least one arm");
  stmt.arms = arena.copy(arms);
}

Arm Parser::parseArm() {
  Range range = peek().range;
  SmallVector<const Expr *> values;
  if (at("_") && peek(1).text == "=>") {
    take();
  } else {
    do {
      if (at("_"))
        fail(peek().range, "'_' stands for every other value, so it has an arm to itself");
      values.push_back(parseArmValue());
    } while (accept(",") && !at("=>"));
  }
  if (at("|"))
    fail(peek().range, "separate an arm's values with ','; a bitwise or needs parentheses here");
  expect("=>");
  if (!at("{"))
    failExpecting("the arm's statements in '{ ... }'");
  return {range, arena.copy(values), parseBlock()};
}

/// `group(0..n)`, as opposed to `group(0)..n`, which calls a function of that name.
bool Parser::atGroupRange() const {
  if (!at("group") || peek(1).text != "(")
    return false;
  for (size_t ahead = 2, open = 1; open > 0; ++ahead) {
    StringRef text = peek(ahead).text;
    if (peek(ahead).kind == Token::Kind::End || text == ";")
      break;
    if (open == 1 && text == "..")
      return true;
    open += text == "(" || text == "[" ? 1 : 0;
    open -= text == ")" || text == "]" ? 1 : 0;
  }
  return false;
}

void Parser::parseRange(Stmt &stmt) {
  stmt.isOfGroup = atGroupRange();
  if (stmt.isOfGroup) {
    expect("group");
    expect("(");
  }
  stmt.value = parseExpression();
  bool isCall = stmt.value->kind == Expr::Kind::Call;
  if (stmt.value->name == "group" && !at("..") && (isCall || !at("{")))
    fail(stmt.value->range,
         "a group loop takes a range in parentheses, as in 'for i in group(a..b)'");
  if (stmt.value->name == "range" && isCall && !at(".."))
    fail(stmt.value->range, "a range is written 'a..b', as in 'for i in 0..n'");
  if (at("{") && (stmt.value->isPlainName() || (isCall && stmt.value->name == "transposed")) &&
      !stmt.isUnrolled && !stmt.stages) {
    stmt.kind = Stmt::Kind::ForElements;
    return;
  }
  expect("..");
  stmt.end = parseExpression();
  if (stmt.isOfGroup && !at("step"))
    expect(")");
  if (stmt.isOfGroup && at("step"))
    fail(peek().range, "a group loop takes no step; multiply its counter instead");
  stmt.step = accept("step") ? parseExpression() : nullptr;
}

void Parser::parseLoop(Stmt &stmt) {
  if (accept("@")) {
    stmt.isUnrolled = accept("unroll");
    if (!stmt.isUnrolled) {
      if (!accept("stages"))
        failExpecting("'unroll' or 'stages'");
      expect("(");
      stmt.stages = parseExpression();
      expect(")");
    }
    if (!at("for"))
      failExpecting(Twine("a 'for' loop after @") + (stmt.isUnrolled ? "unroll" : "stages"));
  }
  stmt.range = peek().range;
  size_t outerValues = values.size();
  if (accept("while")) {
    stmt.kind = Stmt::Kind::While;
    stmt.value = parseExpression();
  } else {
    stmt.kind = Stmt::Kind::For;
    expect("for");
    stmt.name = expectName("the loop's counter, as in 'for i in 0..n'").text;
    expect("in");
    parseRange(stmt);
    declareValue(stmt.name);
  }

  LoopFacts facts;
  {
    llvm::SaveAndRestore inner(loop, &facts);
    stmt.body = parseBlock();
  }
  forgetValues(outerValues);
  stmt.hasBreak = facts.firstBreak.has_value();
  stmt.hasReturn = facts.firstReturn.has_value();
  for (const std::optional<Range> &exit : {facts.firstBreak, facts.firstReturn})
    if (exit && (stmt.exit == Range() || exit->begin < stmt.exit.begin))
      stmt.exit = *exit;
  if (loop && !loop->firstReturn)
    loop->firstReturn = facts.firstReturn;
}

void Parser::parseAssignmentOrCall(Stmt &stmt) {
  if (at("-") && peek(1).text == "-")
    fail(stmt.range, "there is no '--'; write 'i -= 1'");
  const Expr *first = parseExpression();
  stmt.op = assignmentOperator(peek().text);
  if (stmt.op == Operator::None && !at("=")) {
    if (first->kind != Expr::Kind::Call && (at(";") || at("}")))
      fail(stmt.range, "this value is not used; assign it, or write 'return'");
    stmt.kind = Stmt::Kind::Call;
    stmt.value = first;
    if (first->kind != Expr::Kind::Call)
      failExpecting("'='");
    return expect(";");
  }
  stmt.kind = Stmt::Kind::Assign;
  stmt.range = take().range;
  if (first->kind == Expr::Kind::Tuple && stmt.op != Operator::None)
    fail(stmt.range, "a tuple of places takes only '='");
  stmt.target = first;
  stmt.value = parseExpression();
  expect(";");
}

} // namespace kernelc::syntax
