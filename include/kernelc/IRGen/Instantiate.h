// The front end as the driver sees it: Sema and then IRGen, for one request. Whatever fails has
// said why in the log, whose context the IR is made in.

#pragma once

#include "kernelc/IR/Dialect.h"
#include "kernelc/IR/RoutineLibrary.h"
#include "kernelc/IRGen/DiagnosticLog.h"
#include "kernelc/Sema/Request.h"
#include "kernelc/Sema/Source.h"

namespace kernelc {

/// The type of each parameter (of its elements, for a buffer), or nothing where that depends on a
/// generic parameter that the request leaves open and that has no default. With `useDefaults` off,
/// defaults are left open too.
std::optional<std::vector<std::optional<DataType>>> parameterTypes(DiagnosticLog &log,
                                                                   const Source &source,
                                                                   const KernelRequest &request,
                                                                   bool useDefaults = true);

/// A module with the kernel, its signature and `capabilities`, or null. `mode` applies unless the
/// kernel has `@fp`. Until that has passed once, this also checks the main file's other
/// declarations.
mlir::OwningOpRef<mlir::ModuleOp> instantiateKernel(DiagnosticLog &log, const Source &source,
                                                    const KernelRequest &request, FloatMode mode,
                                                    const Capabilities &capabilities);

/// instantiateKernel gives a recipe's signature, on an empty kernel. This gives the rest.
std::optional<RecipeOutline> outlineRecipe(DiagnosticLog &log, const Source &source,
                                           const KernelRequest &request, FloatMode mode,
                                           const Capabilities &capabilities);

/// Checks the main file as far as that can be done with no generic arguments. It reports the
/// source's own errors too, and checks the declarations that they leave whole.
bool checkSource(DiagnosticLog &log, const Source &source, const Definitions &definitions,
                 const Capabilities &capabilities);

/// RoutineLibrary::instantiate, for a function of `library`. Errors go to the module's context.
RoutineLibrary::Instance instantiateFunction(mlir::ModuleOp module, const Source &library,
                                             llvm::StringRef name,
                                             llvm::ArrayRef<LibraryArgument> arguments,
                                             kc::Mode mode, const Capabilities &capabilities);

} // namespace kernelc
