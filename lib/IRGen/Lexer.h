// Splits source text into tokens.

#pragma once

#include "Syntax.h"

namespace kernelc::frontend {

struct Token {
  enum class Kind : std::uint8_t { Name, Keyword, Integer, Float, String, Symbol, End };

  Kind kind;
  Position position;
  /// As written; a string keeps its quotes, and so never equals a word or a symbol.
  StringRef text;
};

/// `text == spelling`, for the common case in which the first characters already differ.
inline bool isSpelled(StringRef text, StringRef spelling) {
  return text.size() == spelling.size() && text.front() == spelling.front() &&
         (text.size() == 1 || text == spelling);
}

/// The tokens of `text`, the last of kind End. What cannot be read is reported and left out.
std::vector<Token> tokenize(StringRef text, std::uint32_t file, std::vector<SyntaxError> &errors);

/// The contents of a String token.
std::string unescape(StringRef literal);

} // namespace kernelc::frontend
