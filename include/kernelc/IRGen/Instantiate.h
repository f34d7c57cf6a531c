// Checks a kernel or a library function for given generic arguments, and generates its IR. Every
// failure has been reported to the context as a diagnostic; see Diagnostics.h.

#pragma once

#include "kernelc/IR/Dialect.h"
#include "kernelc/IRGen/Source.h"

#include <map>
#include <variant>

namespace kernelc {

struct RecipeStep;

/// What the user has said about the kernel that they want.
struct KernelRequest {
  std::string kernel;
  /// `-D NAME=VALUE`: an argument for the kernel's generic parameter of that name, or else a new
  /// value for the top-level `const` or `type` that the main file knows by it. The value `_` says
  /// nothing. Other names are ignored: they may be another kernel's.
  std::map<std::string, std::string> definitions;
  /// By position, the type of each value or of each buffer's elements, where it is known. These
  /// only deduce what the definitions leave open; the launch checks them against the signature.
  std::vector<std::optional<DataType>> argumentTypes;
  /// Set if a recipe launches the kernel, and so supplies its generic arguments.
  std::shared_ptr<const RecipeStep> step;

  /// The request that the user made: this one, or that of the outermost recipe.
  const KernelRequest &root() const;
};

/// Where a recipe launches a kernel. A name means different things in different files, so generic
/// arguments are never passed on as text: the front end evaluates them again, at this place.
struct RecipeStep {
  KernelRequest recipe;
  FloatMode mode = FloatMode::Precise;
  Capabilities device;
  unsigned index = 0;
  /// The file that declares the kernel.
  std::uint32_t file = 0;
  /// Equal for two steps exactly if they launch the same instance of the same kernel.
  std::string identity;
};

inline const KernelRequest &KernelRequest::root() const {
  return step ? step->recipe.root() : *this;
}

/// What the body of a recipe comes to on one device.
struct RecipeOutline {
  struct Part {
    KernelRequest request;
    bool isRecipe = false;
  };

  /// Its steps do not name their parts yet.
  Plan plan;
  /// One for each step.
  std::vector<Part> parts;
  /// Those for which `has(…)` was true.
  CapabilitySet features;
};

/// The type of each parameter (of its elements, for a buffer), or nothing where that depends on a
/// generic parameter that the request leaves open and that has no default. With `useDefaults` off,
/// defaults are left open too.
std::optional<std::vector<std::optional<DataType>>> parameterTypes(mlir::MLIRContext &context,
                                                                   const Source &source,
                                                                   const KernelRequest &request,
                                                                   bool useDefaults = true);

/// A module with the kernel, its signature and `capabilities`, or null. `mode` applies unless the
/// kernel has `@fp`. Until that has passed once, this also checks the main file's other
/// declarations.
mlir::OwningOpRef<mlir::ModuleOp> instantiateKernel(mlir::MLIRContext &context,
                                                    const Source &source,
                                                    const KernelRequest &request, FloatMode mode,
                                                    const Capabilities &capabilities);

/// instantiateKernel gives a recipe's signature, on an empty kernel. This gives the rest.
std::optional<RecipeOutline> outlineRecipe(mlir::MLIRContext &context, const Source &source,
                                           const KernelRequest &request, FloatMode mode,
                                           const Capabilities &capabilities);

/// Checks the main file's declarations that are not generic.
bool checkSource(mlir::MLIRContext &context, const Source &source,
                 const std::map<std::string, std::string> &definitions,
                 const Capabilities &capabilities);

/// A type, or the value of an integer or bool constant.
using LibraryArgument = std::variant<Scalar, std::int64_t>;

/// Adds a function of `library` to `module`, with the `@noinline` functions that it calls, or finds
/// the copy that is already there. Null on failure. `isNoInline` receives whether it is so marked.
kc::FuncOp instantiateFunction(mlir::ModuleOp module, const Source &library, llvm::StringRef name,
                               llvm::ArrayRef<LibraryArgument> arguments, kc::Mode mode,
                               const Capabilities &capabilities, bool *isNoInline = nullptr);

} // namespace kernelc
