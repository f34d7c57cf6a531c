// Recognises syntax that people bring from other languages, so that the error can say how kernelc
// spells it. It is asked only once parsing has failed, and so takes no word from any program.

#pragma once

#include "Lexer.h"

namespace kernelc::syntax {

/// A better error than that `expected` is missing at `tokens[next]`, if there is one.
std::optional<Diagnostic> explainForeignSyntax(ArrayRef<Token> tokens, size_t next,
                                               StringRef expected);

} // namespace kernelc::syntax
