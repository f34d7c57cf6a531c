// Takes tokens, reports errors, and parses declarations.

#include "Parser.h"

#include "ForeignSyntax.h"
#include "kernelc/ABI/Program.h"

#include "llvm/ADT/StringSwitch.h"

namespace kernelc::syntax {

Parser::Parser(StringRef text, std::uint32_t file, Arena &arena, std::vector<Diagnostic> &errors)
    : arena(arena), errors(errors) {
  Tokens lexed = tokenize(text, file, errors);
  tokens = std::move(lexed.tokens);
  comments = std::move(lexed.comments);
  // An import may stand below the uses of its name.
  for (size_t ahead = 0; ahead < tokens.size(); ++ahead)
    if (peek(ahead).kind == Token::Kind::String && peek(ahead + 1).text == "as")
      importNames.insert(peek(ahead + 2).text);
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
  if (std::optional<Diagnostic> habit = explainForeignSyntax(tokens, next, what.str()))
    fail(habit->range, habit->message);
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

const Expr *Parser::parseArgument(ArrayRef<Import> imports) {
  importNames.insert_range(llvm::map_range(imports, std::mem_fn(&Import::name)));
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
         at("struct") || at("import") || (atDeclaration("enum") && peek(2).text == "{") ||
         (at("private") && peek().range.column == 1 &&
          (peek(1).kind == Token::Kind::Name || peek(1).kind == Token::Kind::Keyword ||
           peek(1).text == "@")) ||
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
  if (accept("import"))
    return parseImport(file);
  if (at("static_assert") && peek(1).text == "(") {
    file.assertions.push_back(parseExpression());
    return expect(";");
  }

  decl.isPrivate = accept("private");
  Range attributes = peek().range;
  bool hasAttributes = at("@");
  parseAttributes(decl);
  decl.isPrivate = decl.isPrivate || accept("private");
  if (decl.isPrivate && at("import"))
    fail(peek().range, "an import cannot be private; one with 'as' is seen only in this file");
  std::optional<Decl::Kind> kind = llvm::StringSwitch<std::optional<Decl::Kind>>(peek().text)
                                       .Case("kernel", Decl::Kind::Kernel)
                                       .Case("recipe", Decl::Kind::Kernel)
                                       .Case("fn", Decl::Kind::Function)
                                       .Case("struct", Decl::Kind::Struct)
                                       .Case("enum", Decl::Kind::Enum)
                                       .Case("const", Decl::Kind::Const)
                                       .Case("type", Decl::Kind::Alias)
                                       .Default(std::nullopt);
  if (!kind)
    failExpecting("'kernel', 'fn', 'struct', 'enum', 'const', 'type' or 'import'");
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
    parseStruct(decl);
    break;
  case Decl::Kind::Enum:
    parseEnum(decl);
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

void Parser::parseImport(FileSyntax &file) {
  if (peek().kind != Token::Kind::String)
    failExpecting("a quoted path");
  Token path = take();
  StringRef name = accept("as") ? expectName("a name for the file").text : "";
  file.imports.push_back({path.range, arena.save(unescape(path.text)), name});
  expect(";");
}

void Parser::parseStruct(Decl &decl) {
  if (accept("<"))
    decl.generics = parseBindings(">");
  for (const Binding &generic : decl.generics)
    if (generic.type && generic.type->kind == Expr::Kind::FunctionType)
      report(generic.type->range, "a struct's generic parameter is a type or a constant");
  expect("{");
  decl.parameters = parseBindings("}");
  if (decl.parameters.empty())
    report(decl.range, "a struct needs at least one field");
}

void Parser::parseEnum(Decl &decl) {
  SmallVector<Binding> cases;
  llvm::SmallDenseSet<StringRef, 16> seen;
  expect("{");
  parseList("}", [&] {
    Token name = expectName("a case");
    if (!seen.insert(name.text).second)
      report(name.range, "case '" + name.text + "' is declared twice");
    if (at("=") || at("(") || at("{"))
      fail(peek().range, "a case is only a name; the cases are numbered from 0, in order");
    cases.push_back({name.range, name.text});
  });
  if (cases.empty())
    report(decl.range, "an enum needs at least one case");
  decl.parameters = arena.copy(cases);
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
    if (name.text == "inout" && peek().kind == Token::Kind::Name)
      fail(name.range, "'inout' comes before the type, as in 'state: inout u32'");
    if (!seen.insert(name.text).second)
      report(name.range, what + " '" + name.text + "' is declared twice");
    Binding binding{name.range, name.text};
    if (!isGeneric || at(":")) {
      expect(":");
      // A type may itself be called `inout`.
      binding.isInOut = at("inout") && (peek(1).kind == Token::Kind::Name || peek(1).text == "[" ||
                                        peek(1).text == "(");
      if (binding.isInOut && closer != ")")
        fail(peek().range, "only a function's parameter can be 'inout'");
      if (binding.isInOut)
        take();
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
    if (parameter.isInOut && decl.kind == Decl::Kind::Kernel)
      report(parameter.range, "a launch cannot pass an 'inout' parameter; take a '[]mut' buffer");
    if (parameter.isInOut && decl.isNoInline)
      report(parameter.range, "a @noinline function cannot take an 'inout' parameter");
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

} // namespace kernelc::syntax
