// The routines that stand in for operations a target lacks: the .kc files of lib/Prelude.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// Makes them the context's RoutineLibrary. They are parsed once in a process, on first use.
void attachPrelude(kc::KCDialect &dialect);

} // namespace kernelc
