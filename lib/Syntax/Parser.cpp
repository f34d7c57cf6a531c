// Parses declarations and statements.

#include "Parser.h"

#include "kernelc/ABI/Program.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

namespace kernelc::syntax {

Parser::Parser(StringRef text, std::uint32_t file, Arena &arena, std::vector<Diagnostic> &errors)
    : arena(arena), errors(errors) {
  Tokens lexed = tokenize(text, file, errors);
  tokens = std::move(lexed.tokens);
  comments = std::move(lexed.comments);
}

void Parser::Nesting::deepen() {
  if (++parser.depth <= kMaxNesting)
    return;
  Range range = parser.peek().range;
  parser.depth = outer;
  parser.report(range, "nesting is deeper than the limit of " + Twine(kMaxNesting));
  parser.next = parser.tokens.size() - 1;
  throw Abandoned();
}

Token Parser::take() {
  previous = peek();
  next += atEnd() ? 0 : 1;
  return previous;
}

bool Parser::accept(StringRef text) {
  if (!at(text))
    return false;
  take();
  return true;
}

void Parser::expect(StringRef text) {
  if (accept(text))
    return;
  // A forgotten semicolon belongs to the line above the token that reveals it.
  if (text == ";" && previous.range.line != peek().range.line &&
      peek().kind != Token::Kind::Invalid) {
    Range range = previous.range;
    range.column += previous.text.size();
    range.begin = range.end;
    report(range, "expected ';'");
    return;
  }
  failExpecting("'" + text + "'");
}

Token Parser::expectName(StringRef what) {
  if (peek().kind != Token::Kind::Name)
    failExpecting(what);
  return take();
}

Range Parser::spanning(const Token &first, Range caret) const {
  caret.begin = first.range.begin;
  caret.end = previous.range.end;
  return caret;
}

void Parser::report(Range range, const Twine &message) {
  ++faults;
  if (errors.size() < kMaxErrors)
    errors.push_back({range, message.str()});
  else
    next = tokens.size() - 1;
}

void Parser::fail(Range range, const Twine &message) {
  report(range, message);
  throw Abandoned();
}

void Parser::failExpecting(const Twine &what) {
  if (peek().kind == Token::Kind::Invalid) {
    ++faults;
    throw Abandoned();
  }
  if (atEnd())
    fail(peek().range, "expected " + what + " before the end of the text");
  fail(peek().range, "expected " + what + ", found '" + peek().text.take_front(40) + "'");
}

void Parser::parseList(StringRef closer, llvm::function_ref<void()> parseItem) {
  auto acceptCloser = [&] { return closer == ">" ? acceptClosingAngle() : accept(closer); };
  while (!acceptCloser()) {
    parseItem();
    if (accept(","))
      continue;
    if (!acceptCloser())
      failExpecting("',' or '" + closer + "'");
    return;
  }
}

void Parser::declareValue(StringRef name) {
  values.push_back(name);
  ++valueCounts[name];
}

void Parser::forgetValues(size_t count) {
  for (; values.size() > count; values.pop_back())
    --valueCounts[values.back()];
}

const Expr *Parser::parseArgument() {
  try {
    // `[N + 1]u8` is a type, while an array's value ends at its bracket.
    bool isType = at("[") && tokens[tokens.size() - 2].text != "]";
    const Expr *argument = isType ? parseType() : parseExpression();
    if (!atEnd())
      failExpecting("nothing more");
    return argument;
  } catch (const Abandoned &) {
    return nullptr;
  }
}

//===------------------------------------------------------------------------------------------===//
// Declarations
//===------------------------------------------------------------------------------------------===//

bool Parser::atTopLevelDeclaration() const {
  return atDeclaration("kernel") || atDeclaration("recipe") || atDeclaration("fn") ||
         at("struct") || at("import") ||
         (at("@") && peek().range.column == 1 && peek(1).text != "unroll" &&
          peek(1).text != "stages");
}

FileSyntax Parser::parseFile(bool isLibrary) {
  FileSyntax file{.comments = std::move(comments)};
  Decl *last = nullptr;
  bool hasLostAttributes = false;
  while (!atEnd()) {
    size_t start = next;
    size_t constants = values.size();
    size_t assertions = file.assertions.size();
    unsigned faultsBefore = faults;
    Decl decl{};
    try {
      parseTopLevel(file, decl);
    } catch (const Abandoned &) {
      forgetValues(constants);
      skipDeclaration(start);
      auto mayDeclare = [](const Token &token) {
        return token.text == "const" || token.text == "type";
      };
      file.isIncomplete |=
          (decl.name.empty() && tokens[start].text != "@") || atEnd() ||
          llvm::any_of(ArrayRef(tokens).take_front(next).drop_front(start + 1), mayDeclare);
    }
    if (!isLibrary && decl.name.starts_with("__"))
      report(decl.range, "names that begin with '__' are reserved");
    decl.isBroken = faults != faultsBefore || hasLostAttributes;
    if (decl.isBroken)
      file.assertions.resize(assertions);

    const Token &first = tokens[start];
    hasLostAttributes = decl.name.empty() && first.text == "@";
    if (!decl.name.empty()) {
      decl.extent = spanning(first, first.range);
      last = arena.make(decl);
      file.declarations.push_back(last);
    } else if (last && decl.isBroken && (first.range.column > 1 || first.text == "}")) {
      // This is the rest of a body that a stray '}' closed early.
      last->isBroken = true;
    }
  }
  file.isIncomplete |= errors.size() >= kMaxErrors;
  return file;
}

/// Moves past the failed declaration that began at token `start`.
void Parser::skipDeclaration(size_t start) {
  if (next == start)
    take();
  auto startsLine = [&] { return peek().range.column == 1 && (at("const") || at("type")); };
  while (!atEnd() && !atTopLevelDeclaration() && !startsLine())
    take();
}

void Parser::parseTopLevel(FileSyntax &file, Decl &decl) {
  if (accept(";"))
    return;
  if (accept("import")) {
    if (peek().kind != Token::Kind::String)
      failExpecting("a quoted path");
    Token path = take();
    file.imports.push_back({path.range, arena.save(unescape(path.text))});
    return expect(";");
  }
  if (at("static_assert") && peek(1).text == "(") {
    file.assertions.push_back(parseExpression());
    return expect(";");
  }

  Range attributes = peek().range;
  bool hasAttributes = at("@");
  parseAttributes(decl);
  std::optional<Decl::Kind> kind = llvm::StringSwitch<std::optional<Decl::Kind>>(peek().text)
                                       .Case("kernel", Decl::Kind::Kernel)
                                       .Case("recipe", Decl::Kind::Kernel)
                                       .Case("fn", Decl::Kind::Function)
                                       .Case("struct", Decl::Kind::Struct)
                                       .Case("const", Decl::Kind::Const)
                                       .Case("type", Decl::Kind::Alias)
                                       .Default(std::nullopt);
  if (!kind)
    failExpecting("'kernel', 'fn', 'struct', 'const', 'type' or 'import'");
  decl.isRecipe = take().text == "recipe";
  Token name = expectName("a name");
  decl.kind = *kind;
  decl.range = name.range;
  decl.name = name.text;

  bool isForLaunch = !decl.group.empty() || !decl.grid.empty() || !decl.requirements.empty();
  if (hasAttributes && decl.kind != Decl::Kind::Kernel && decl.kind != Decl::Kind::Function)
    report(attributes, "only a kernel or a function takes attributes");
  else if (decl.kind == Decl::Kind::Function && isForLaunch)
    report(attributes, "@group, @grid and @require apply only to a kernel");
  else if (decl.kind == Decl::Kind::Kernel && decl.isNoInline)
    report(attributes, "@noinline applies only to a function");
  else if (decl.kind == Decl::Kind::Function && decl.isInternal)
    report(attributes, "@internal applies only to a kernel or a recipe");
  else if (decl.isRecipe &&
           (!decl.group.empty() || !decl.grid.empty() || decl.mode || decl.isUnchecked))
    report(attributes, "a recipe takes only @require and @internal");

  switch (decl.kind) {
  case Decl::Kind::Kernel:
  case Decl::Kind::Function:
    parseRoutine(decl);
    break;
  case Decl::Kind::Struct:
    expect("{");
    decl.parameters = parseBindings("}");
    if (decl.parameters.empty())
      report(decl.range, "a struct needs at least one field");
    break;
  case Decl::Kind::Const:
    decl.type = accept(":") ? parseType() : nullptr;
    expect("=");
    decl.value = parseExpression();
    expect(";");
    declareValue(decl.name);
    break;
  case Decl::Kind::Alias:
    expect("=");
    decl.type = parseType();
    expect(";");
    break;
  }
}

void Parser::parseAttributes(Decl &decl) {
  SmallVector<const Expr *> requirements;
  llvm::SmallDenseSet<StringRef> seen;
  while (accept("@")) {
    Token name = expectName("an attribute");
    SmallVector<const Expr *> arguments;
    if (accept("("))
      parseList(")", [&] { arguments.push_back(parseExpression()); });
    if (!seen.insert(name.text).second && name.text != "require")
      report(name.range, "@" + name.text + " is given twice");

    if (name.text == "group" || name.text == "grid") {
      if (arguments.empty() || arguments.size() > 3)
        report(name.range, "@" + name.text + " takes one to three sizes");
      (name.text == "group" ? decl.group : decl.grid) = arena.copy(arguments);
    } else if (name.text == "require") {
      if (arguments.empty())
        report(name.range, "@require takes a condition");
      requirements.append(arguments);
    } else if (name.text == "fp") {
      decl.mode = findMode(arguments.size() == 1 ? arguments[0]->text : "");
      if (!decl.mode)
        report(name.range, "@fp takes 'fast', 'precise' or 'exact'");
    } else if (name.text == "noinline" || name.text == "unchecked" || name.text == "internal") {
      if (!arguments.empty())
        report(name.range, "@" + name.text + " takes no arguments");
      (name.text == "noinline"   ? decl.isNoInline
       : name.text == "internal" ? decl.isInternal
                                 : decl.isUnchecked) = true;
    } else {
      report(name.range,
             "unknown attribute @" + name.text +
                 "; there are @group, @grid, @require, @fp, @internal, @unchecked and @noinline");
    }
  }
  decl.requirements = arena.copy(requirements);
}

ArrayRef<Binding> Parser::parseBindings(StringRef closer) {
  bool isGeneric = closer == ">";
  StringRef what = isGeneric ? "generic parameter" : closer == "}" ? "field" : "parameter";
  SmallVector<Binding> bindings;
  llvm::SmallDenseSet<StringRef, 16> seen;
  parseList(closer, [&] {
    Token name = expectName(("a " + what).str());
    if (!seen.insert(name.text).second)
      report(name.range, what + " '" + name.text + "' is declared twice");
    Binding binding{name.range, name.text};
    if (!isGeneric || at(":")) {
      expect(":");
      binding.type = parseType();
    }
    if (isGeneric && accept("="))
      binding.defaultValue = parseGenericArgument();
    else if (closer == ")" && accept("="))
      binding.defaultValue = parseExpression();
    bindings.push_back(binding);
  });
  return arena.copy(bindings);
}

void Parser::parseRoutine(Decl &decl) {
  size_t constants = values.size();
  if (accept("<"))
    decl.generics = parseBindings(">");
  expect("(");
  decl.parameters = parseBindings(")");
  if (accept("->"))
    decl.type = parseType();
  if (decl.type && decl.kind == Decl::Kind::Kernel)
    report(decl.type->range, "a kernel returns nothing; write results to a '[]mut' buffer");
  for (const Binding &parameter : decl.parameters) {
    if (parameter.defaultValue && decl.kind == Decl::Kind::Function)
      report(parameter.defaultValue->range,
             "only a parameter of a kernel or a recipe can have a default");
    if (parameter.type->kind == Expr::Kind::ArrayType ||
        parameter.type->kind == Expr::Kind::TensorType ||
        parameter.type->kind == Expr::Kind::MutableTensorType)
      for (const Expr *size : parameter.type->operands.drop_back())
        if (size->isPlainName())
          declareValue(size->name);
  }
  for (const Binding &binding : llvm::concat<const Binding>(decl.generics, decl.parameters))
    declareValue(binding.name);
  decl.body = parseBlock();
  decl.end = previous.range;
  forgetValues(constants);
}

//===------------------------------------------------------------------------------------------===//
// Statements
//===------------------------------------------------------------------------------------------===//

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
  } else if (at("{")) {
    stmt.kind = Stmt::Kind::Block;
    stmt.body = parseBlock();
  } else if (at("break") || at("continue")) {
    stmt.kind = take().text == "break" ? Stmt::Kind::Break : Stmt::Kind::Continue;
    if (loop)
      loop->hasBreak |= stmt.kind == Stmt::Kind::Break;
    else
      report(stmt.range, "'" + previous.text + "' is outside any loop");
    expect(";");
  } else if (accept("return")) {
    stmt.kind = Stmt::Kind::Return;
    stmt.value = at(";") || at("}") ? nullptr : parseExpression();
    if (loop)
      loop->hasReturn = true;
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
  if (at("{") && stmt.value->isPlainName() && !stmt.isUnrolled && !stmt.stages) {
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
  stmt.hasBreak = facts.hasBreak;
  stmt.hasReturn = facts.hasReturn;
  if (loop)
    loop->hasReturn |= facts.hasReturn;
}

void Parser::parseAssignmentOrCall(Stmt &stmt) {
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
  stmt.target = first;
  stmt.value = parseExpression();
  expect(";");
}

} // namespace kernelc::syntax
