// Writes a lowered module as SPIR-V.

#pragma once

#include "Common/Resources.h"

namespace kernelc::shader {

/// Adds to `resources.features` those that single instructions need.
mlir::FailureOr<std::vector<uint32_t>> emitSPIRV(Resources &resources);

} // namespace kernelc::shader
