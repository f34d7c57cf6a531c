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

/// A row of the pass table.
struct NamedPass {
  /// The name that kernelc-opt gives it, without the dashes.
  llvm::StringLiteral flag;
  /// Null for a pass that is only its steps.
  mlir::LogicalResult (*run)(mlir::ModuleOp) = nullptr;
  /// The passes that follow `run`, as part of this one.
  std::vector<NamedPass> steps;
  /// If this is set and says no, the pass is skipped with all its steps.
  bool (*isNeeded)(mlir::ModuleOp) = nullptr;
};

/// Every pass is one of these, or a step of one at some depth.
llvm::ArrayRef<NamedPass> passTable();
/// The first row with that flag, or null.
const NamedPass *findPass(llvm::StringRef flag, llvm::ArrayRef<NamedPass> rows = passTable());

/// Runs a pass and its steps. If one of them is `last`, it stops after that one.
mlir::LogicalResult runPass(const NamedPass &pass, mlir::ModuleOp module,
                            const NamedPass *last = nullptr);

} // namespace kernelc
