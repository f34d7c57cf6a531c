// The hidden buffer through which a kernel reports to the runtime. docs/internals/abi.md has its
// format.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// Holds one more than the number of some assertion that failed.
constexpr uint32_t kFailureWord = 1;

/// The kernel's last argument, which is added if need be.
mlir::Value logOf(kc::KernelOp kernel);

/// For Message::location.
std::string placeOf(mlir::Location location);

} // namespace kernelc
