// A recursive-descent parser. An error abandons the statement or declaration that it is in, and
// parsing goes on at the next. A declaration with an error is kept, marked as broken, so that its
// name still means something to the others.

#pragma once

#include "Lexer.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/DenseSet.h"

namespace kernelc::syntax {

class Parser {
public:
  Parser(StringRef text, std::uint32_t file, Arena &arena, std::vector<Diagnostic> &errors);

  FileSyntax parseFile(bool isLibrary);
  /// The whole text as one type or expression, or null.
  const Expr *parseArgument(ArrayRef<Import> imports);

private:
  /// Unwinds to the nearest point of recovery. The error has been recorded.
  struct Abandoned {};

  /// Counts levels of nesting for as long as it lives.
  class Nesting {
  public:
    explicit Nesting(Parser &parser) : parser(parser), outer(parser.depth) { deepen(); }
    Nesting(const Nesting &) = delete;
    ~Nesting() { parser.depth = outer; }
    void deepen();

  private:
    Parser &parser;
    unsigned outer;
  };

  /// What the statements parsed so far in the innermost loop do.
  struct LoopFacts {
    std::optional<Range> firstBreak;
    std::optional<Range> firstReturn;
  };

  const Token &peek(size_t ahead = 0) const {
    return tokens[std::min(next + ahead, tokens.size() - 1)];
  }
  bool at(StringRef text) const { return isSpelled(peek().text, text); }
  bool atEnd() const { return peek().kind == Token::Kind::End; }
  /// Whether `word` is next, and is a keyword here because a name follows it.
  bool atDeclaration(StringRef word) const { return at(word) && peek(1).kind == Token::Kind::Name; }
  Token take();
  bool accept(StringRef text);
  void expect(StringRef text);
  Token expectName(StringRef what);
  /// `caret`, widened to cover everything from `first` to the last token taken.
  Range spanning(const Token &first, Range caret) const;
  void report(Range range, const Twine &message);
  [[noreturn]] void fail(Range range, const Twine &message);
  [[noreturn]] void failExpecting(const Twine &what);
  /// Items separated by commas, up to and including `closer`.
  void parseList(StringRef closer, llvm::function_ref<void()> parseItem);

  // Parser.cpp
  bool atTopLevelDeclaration() const;
  /// Fills in `decl` as far as it gets, if what is next is a declaration.
  void parseTopLevel(FileSyntax &file, Decl &decl);
  void skipDeclaration(size_t start);
  void parseImport(FileSyntax &file);
  void parseStruct(Decl &decl);
  void parseEnum(Decl &decl);
  void parseAttributes(Decl &decl);
  void parseRoutine(Decl &decl);
  /// Fields, generic parameters or parameters, which `closer` tells apart.
  ArrayRef<Binding> parseBindings(StringRef closer);
  void declareValue(StringRef name);
  void forgetValues(size_t count);

  // ParseStatements.cpp
  Statements parseBlock();
  void skipStatement(size_t start);
  const Stmt *parseStatement();
  void parseLocal(Stmt &stmt);
  void parseParts(Stmt &stmt);
  void parseIf(Stmt &stmt);
  bool atSubjectAndArms() const;
  void parseMatch(Stmt &stmt);
  Arm parseArm();
  bool atGroupRange() const;
  void parseRange(Stmt &stmt);
  void parseLoop(Stmt &stmt);
  void parseAssignmentOrCall(Stmt &stmt);

  // ParseExpressions.cpp
  const Expr *node(Expr::Kind kind, const Token &first, ArrayRef<const Expr *> operands,
                   StringRef name = {}, Operator op = Operator::None,
                   std::optional<Range> range = std::nullopt);
  const Expr *parseExpression(unsigned minimumPrecedence = 0);
  const Expr *parseUnary();
  const Expr *parsePostfix();
  const Expr *parseSubscripts(const Token &first, const Expr *base);
  /// After a `(`: one item as it is, or several as a tuple.
  const Expr *parseParenthesized(const Token &first, llvm::function_ref<const Expr *()> parseItem);
  const Expr *parsePrimary();
  const Expr *parseIfExpression();
  /// An expression that ends at a `|`.
  const Expr *parseArmValue();
  const Expr *parseName(bool isType);
  const Expr *parseType();
  const Expr *parseGenericArgument();
  bool atGenericArguments() const;
  bool acceptClosingAngle();
  static Operator assignmentOperator(StringRef text);

  Arena &arena;
  std::vector<Diagnostic> &errors;
  std::vector<Token> tokens;
  std::vector<Comment> comments;
  /// Counts errors, and those past the limit too.
  unsigned faults = 0;
  size_t next = 0;
  /// The last token taken.
  Token previous{};
  unsigned depth = 0;
  LoopFacts *loop = nullptr;
  bool insideGenericArguments = false;
  /// The names in scope that are known to be values, after which `<` can only be a comparison.
  std::vector<StringRef> values;
  llvm::DenseMap<StringRef, unsigned> valueCounts;
  /// The names that imports are given with `as`.
  llvm::SmallDenseSet<StringRef> importNames;
};

} // namespace kernelc::syntax
