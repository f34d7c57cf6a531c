// The routines that stand in for operations a target lacks. docs/internals/prelude.md explains how
// they are named and chosen.

#pragma once

#include "kernelc/Frontend/Source.h"

namespace kernelc {

/// The .kc files of this folder, parsed on first use. Any thread may call this.
const Source &prelude();

} // namespace kernelc
