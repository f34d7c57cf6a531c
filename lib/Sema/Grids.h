// Works out a kernel's default grid.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// For the current frame's kernel, whose parameters `signature` has.
void checkGrid(Context &c, Instance &instance, Signature &signature);

} // namespace kernelc::sema
