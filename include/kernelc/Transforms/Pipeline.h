// From the front end's IR to what code generators spell.

#pragma once

#include "kernelc/Core/Program.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// The part that is the same for every target: rejects a divergent barrier, and returns the pairs
/// for Program::inPlace. A failure is a fault in the kernel. Leaves the module unchanged.
mlir::FailureOr<std::vector<std::array<std::uint32_t, 2>>> checkKernel(mlir::ModuleOp module);

/// Lowers a checked module in place, and sets the kernel's layout. A failure means that a device
/// with these capabilities cannot run the kernel. Slow paths are reported as remarks.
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
