// Checks the statements of a kernel or function, and whether each can be reached.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// Fills in the body of the current frame's instance, whose parameters are declared. An error
/// abandons one statement, and then at the end the instance.
void checkBody(Context &c, Instance &instance);

} // namespace kernelc::sema
