// The `ref` device. It runs the front end's IR, and shares only the prelude's math functions with
// the code generators, so it can judge the rest of what they do. With checking on, it is also a
// sanitizer: see docs/debugging.md.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/IR/Dialect.h"

namespace llvm {
class SourceMgr;
} // namespace llvm

namespace kernelc {

struct DriverFactory;

/// Translates a module that passed `checkKernel` into a variant for the target "ref", which is
/// launched like any other (docs/internals/abi.md). Stands in for both `lowerKernel` and
/// `Target::generate`, and likewise uses the module up. Errors are diagnostics on its context.
/// The variant assumes no aliases, so a launch in place reads a copy: that defines its result.
/// With `sources`, the checker's findings quote the source lines.
mlir::FailureOr<Variant> compileForInterpreter(mlir::ModuleOp module,
                                               const llvm::SourceMgr *sources = nullptr);

/// With the option `check`, a launch that races, indexes out of range or reads unwritten shared
/// memory runs to its end and then fails with KC_ERROR_CHECK, the findings being its message.
extern const DriverFactory kReferenceDriver;

} // namespace kernelc
