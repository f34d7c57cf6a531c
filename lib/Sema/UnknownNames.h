// Guesses what an unknown name was meant to be: a name of an import, another language's word for
// something that kernelc has, or a misspelling.

#pragma once

#include "kernelc/Sema/Names.h"

namespace kernelc::sema {

/// Adds the guess, if there is one, to `problem`. `name` stands in `file`, and can see `locals`.
void explainUnknownName(const Declarations &declarations, std::uint32_t file, const Expr &name,
                        ArrayRef<StringRef> locals, Diagnostic &problem);

} // namespace kernelc::sema
