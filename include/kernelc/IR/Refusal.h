// Tells "this device cannot run this kernel" from a bug of ours. After a refusal, a bundle leaves
// the variant out and `auto` tries the next device. Any other error in a pass or a code generator
// stops everything, as an internal error.

#pragma once

#include "mlir/IR/Diagnostics.h"

namespace kernelc {

mlir::InFlightDiagnostic emitRefusal(mlir::Location location, const llvm::Twine &message = {});

bool isRefusal(mlir::Diagnostic &diagnostic);

} // namespace kernelc
