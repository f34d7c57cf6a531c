// What is asked of the front end, and what it answers about a recipe.

#pragma once

#include "kernelc/ABI/Program.h"

#include <map>
#include <memory>
#include <variant>

namespace kernelc {

using Definitions = std::map<std::string, std::string>;

struct RecipeStep;

/// What the user has said about the kernel that they want.
struct KernelRequest {
  std::string kernel;
  /// `-D NAME=VALUE`: an argument for the kernel's generic parameter of that name, or else a new
  /// value for the top-level `const` or `type` that the main file knows by it. The value `_` says
  /// nothing. Other names are ignored: they may be another kernel's.
  Definitions definitions;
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

/// A generic argument of a prelude routine: a type, or the value of an integer or bool constant.
using LibraryArgument = std::variant<Scalar, std::int64_t>;

} // namespace kernelc
