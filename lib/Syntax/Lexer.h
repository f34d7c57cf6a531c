// Splits source text into tokens.

#pragma once

#include "kernelc/Syntax/Limits.h"
#include "kernelc/Syntax/Tree.h"

namespace kernelc::syntax {

struct Token {
  /// An Invalid token has been reported already.
  enum class Kind : std::uint8_t { Name, Keyword, Integer, Float, String, Symbol, Invalid, End };

  Kind kind;
  Range range;
  /// As written; a string keeps its quotes, and so never equals a word or a symbol.
  StringRef text;
};

/// `text == spelling`, for the common case in which the first characters already differ.
inline bool isSpelled(StringRef text, StringRef spelling) {
  return text.size() == spelling.size() && text.front() == spelling.front() &&
         (text.size() == 1 || text == spelling);
}

struct Tokens {
  /// The last is of kind End.
  std::vector<Token> tokens;
  std::vector<Comment> comments;
};

Tokens tokenize(StringRef text, std::uint32_t file, std::vector<Diagnostic> &errors);

/// The contents of a String token.
std::string unescape(StringRef literal);

} // namespace kernelc::syntax
