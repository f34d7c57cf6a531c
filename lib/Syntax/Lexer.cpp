#include "Lexer.h"

#include "llvm/ADT/StringExtras.h"

namespace kernelc::syntax {
namespace {

// The other words of the grammar are special only where no name could stand, so that `kernel`,
// `step` and `in` remain good names for parameters.
constexpr llvm::StringLiteral kKeywords[] = {"break", "const", "continue", "else",   "false",
                                             "fn",    "for",   "if",       "let",    "return",
                                             "true",  "var",   "while",    "struct", "import"};

bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

class Lexer {
public:
  Lexer(StringRef text, std::uint32_t file, std::vector<Diagnostic> &errors)
      : text(text), file(file), errors(errors) {
    if (text.starts_with("\xEF\xBB\xBF"))
      offset = lineStart = 3;
  }

  Tokens run() {
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
      errors.push_back({here(), "this file is UTF-16; save it as UTF-8"});
      tokens.push_back({Token::Kind::Invalid, here(), text.take_front(2)});
      offset = text.size();
    }
    while (skipSpaceAndComments(), offset < text.size() && errors.size() < kMaxErrors)
      lexToken();
    tokens.push_back({Token::Kind::End, here(), text.substr(offset, 0)});
    return {std::move(tokens), std::move(comments)};
  }

private:
  char peek(size_t ahead = 0) const {
    return offset + ahead < text.size() ? text[offset + ahead] : '\0';
  }
  Range here() const {
    auto begin = std::uint32_t(offset);
    return {file, line, std::uint32_t(offset - lineStart + 1), begin, begin};
  }
  /// From `start` up to here.
  Range since(Range start) const {
    start.end = std::uint32_t(offset);
    return start;
  }
  bool atLineEnd() const { return offset >= text.size() || peek() == '\n' || peek() == '\r'; }

  void advance() {
    char c = text[offset++];
    if (c == '\n' || (c == '\r' && peek() != '\n')) {
      ++line;
      lineStart = offset;
    }
  }

  void skipSpaceAndComments() {
    while (offset < text.size()) {
      if (llvm::isSpace(peek()))
        advance();
      else if (peek() == '/' && (peek(1) == '/' || peek(1) == '*'))
        lexComment();
      else
        return;
    }
  }

  void lexComment() {
    Range start = here();
    bool isClosed = true;
    if (peek(1) == '/') {
      while (!atLineEnd())
        ++offset;
    } else {
      size_t end = text.find("*/", offset + 2);
      isClosed = end != StringRef::npos;
      for (end = isClosed ? end + 2 : text.size(); offset < end;)
        advance();
    }
    if (isClosed)
      return comments.push_back({since(start), text.slice(start.begin, offset)});
    errors.push_back({since(start), "this comment has no closing '*/'"});
    tokens.push_back({Token::Kind::Invalid, since(start), text.slice(start.begin, offset)});
  }

  void lexToken() {
    Range start = here();
    size_t errorCount = errors.size();
    Token::Kind kind = llvm::isDigit(peek()) || (peek() == '.' && llvm::isDigit(peek(1)))
                           ? lexNumber()
                       : isNameCharacter(peek()) ? lexWord()
                       : peek() == '"'           ? lexString()
                                                 : lexSymbol();
    tokens.push_back({errors.size() == errorCount ? kind : Token::Kind::Invalid, since(start),
                      text.slice(start.begin, offset)});
  }

  Token::Kind lexWord() {
    StringRef word = text.substr(offset).take_while(isNameCharacter);
    offset += word.size();
    return llvm::any_of(kKeywords, [&](StringRef keyword) { return isSpelled(word, keyword); })
               ? Token::Kind::Keyword
               : Token::Kind::Name;
  }

  /// Whether there was a digit.
  bool skipDigits(unsigned radix) {
    bool found = false;
    for (; llvm::hexDigitValue(peek()) < radix || peek() == '_'; ++offset)
      found |= peek() != '_';
    return found;
  }

  Token::Kind lexNumber() {
    Range range = here();
    char prefix = peek() == '0' ? llvm::toLower(peek(1)) : '\0';
    unsigned radix = prefix == 'x' ? 16 : prefix == 'b' ? 2 : 10;
    offset += radix == 10 ? 0 : 2;
    bool isValid = skipDigits(radix);
    // `0..n` is a range.
    bool hasFraction = radix != 2 && peek() == '.' && peek(1) != '.';
    if (hasFraction) {
      ++offset;
      isValid |= skipDigits(radix);
    }
    bool hasExponent = radix != 2 && llvm::toLower(peek()) == (radix == 16 ? 'p' : 'e');
    if (hasExponent) {
      offset += peek(1) == '+' || peek(1) == '-' ? 2 : 1;
      isValid &= skipDigits(10);
    }
    StringRef suffix = text.substr(offset).take_while(isNameCharacter);
    offset += suffix.size();

    std::string quoted = "'" + text.slice(range.begin, offset).take_front(40).str() + "'";
    if (isValid && !suffix.empty() && !llvm::isDigit(suffix.front()))
      errors.push_back(
          {since(range), "number " + quoted + " has a suffix; for a type, write a cast"});
    else if (!isValid || !suffix.empty())
      errors.push_back({since(range), "malformed number " + quoted});
    else if (radix == 16 && hasFraction && !hasExponent)
      errors.push_back(
          {since(range), "hexadecimal float " + quoted + " needs an exponent, as in p0"});
    return hasFraction || hasExponent ? Token::Kind::Float : Token::Kind::Integer;
  }

  Token::Kind lexString() {
    Range range = here();
    for (++offset; !atLineEnd() && peek() != '"'; ++offset) {
      if (peek() != '\\')
        continue;
      if (StringRef("nt\"\\").contains(peek(1)))
        ++offset;
      else if (errors.size() < kMaxErrors)
        errors.push_back({here(), R"(unknown escape; a string may use \n, \t, \" and \\)"});
    }
    if (atLineEnd()) {
      errors.push_back({since(range), "this string has no closing quote"});
      return Token::Kind::Invalid;
    }
    ++offset;
    return Token::Kind::String;
  }

  Token::Kind lexSymbol() {
    char first = peek();
    bool isDoubled = peek(1) == first && StringRef("<>&|.").contains(first);
    size_t length = isDoubled || ((first == '-' || first == '=') && peek(1) == '>') ? 2 : 1;
    bool takesEquals =
        length == 1 ? StringRef("+-*/%&|^<>=!").contains(first) : first == '<' || first == '>';
    if (StringRef("+-*/%&|^<>=!~.,:;()[]{}@").contains(first)) {
      offset += length + (takesEquals && peek(length) == '=' ? 1 : 0);
      return Token::Kind::Symbol;
    }
    std::string what = llvm::isPrint(first)   ? "character '" + std::string(1, first) + "'"
                       : llvm::isASCII(first) ? "byte 0x" + llvm::toHex(StringRef(&first, 1))
                                              : "non-ASCII character outside a comment or string";
    if (first == '?')
      what += "; for 'c ? a : b', write 'if c { a } else { b }'";
    if (first == '#')
      what += "; there is no preprocessor, so write 'const', 'const if' or 'import', and '//' for "
              "a comment";
    errors.push_back({here(), "unexpected " + what});
    for (++offset; !llvm::isASCII(peek());)
      ++offset;
    return Token::Kind::Invalid;
  }

  StringRef text;
  std::uint32_t file;
  std::vector<Diagnostic> &errors;
  std::vector<Token> tokens;
  std::vector<Comment> comments;
  size_t offset = 0;
  size_t lineStart = 0;
  std::uint32_t line = 1;
};

} // namespace

Tokens tokenize(StringRef text, std::uint32_t file, std::vector<Diagnostic> &errors) {
  return Lexer(text, file, errors).run();
}

std::string oneLine(const Expr &expr) {
  std::vector<Diagnostic> errors;
  std::vector<Token> tokens = tokenize(expr.text, Range::kNoFile, errors).tokens;
  std::string text;
  const char *end = expr.text.begin();
  for (const Token &token : llvm::drop_end(tokens)) {
    text += (end != token.text.begin() ? " " : "") + token.text.str();
    end = token.text.end();
  }
  return text;
}

std::string unescape(StringRef literal) {
  std::string contents;
  for (size_t i = 1; i + 1 < literal.size(); ++i) {
    char c = literal[i];
    if (c == '\\') {
      c = literal[++i];
      c = c == 'n' ? '\n' : c == 't' ? '\t' : c;
    }
    contents += c;
  }
  return contents;
}

} // namespace kernelc::syntax
