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

/// The tokens of `text`, the last of kind End. What cannot be read is reported and left out.
std::vector<Token> tokenize(StringRef text, std::uint32_t file, std::vector<SyntaxError> &errors);

/// The contents of a String token.
std::string unescape(StringRef literal);

} // namespace kernelc::frontend
