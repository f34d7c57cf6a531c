// Declares locals.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// A `let`, `var`, `shared`, `const` or `type`.
void checkDeclaration(Context &c, const Stmt &stmt);

} // namespace kernelc::sema
