// From the front end's IR to what code generators spell.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// The part that is the same for every target: rejects a divergent barrier, and fills in the
/// signature and the in-place pairs of `program`. A failure is a fault in the kernel. Leaves the
/// module unchanged.
mlir::LogicalResult checkKernel(mlir::ModuleOp module, Program &program);

/// Lowers a checked module in place, and sets the kernel's layout. It fails through emitRefusal if
/// a device with these capabilities cannot run the kernel. Slow paths are reported as remarks.
mlir::LogicalResult lowerKernel(mlir::ModuleOp module, const Capabilities &capabilities,
                                const Specialization &specialization);

struct NamedPass {
  /// The name that kernelc-opt gives it, without the dashes.
  llvm::StringLiteral flag;
  mlir::LogicalResult (*run)(mlir::ModuleOp);
};

/// What lowerKernel runs, in order.
llvm::ArrayRef<NamedPass> pipelinePasses();

} // namespace kernelc
