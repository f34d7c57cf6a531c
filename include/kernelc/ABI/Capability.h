// One thing that a target can do, and the name by which has(…), --without and bundles know it.
// docs/internals/capabilities.md explains the names.

#pragma once

#include "kernelc/ABI/Type.h"

#include <compare>
#include <variant>

namespace kernelc {

enum class Feature : std::uint8_t {
#define KC_FEATURE(id, name, kind, use, meaning) id,
#include "kernelc/ABI/Features.def"
};

enum class FeatureKind : std::uint8_t { Device, Trait, Workaround, X86Extension };

/// Where the manual offers a feature to users. --without takes no others; has(…) takes any name.
enum class FeatureUse : std::uint8_t { Neither, Has, Without, Both };

struct FeatureInfo {
  Feature feature;
  std::string_view name;
  FeatureKind kind;
  FeatureUse use;

  bool isFor(FeatureUse wanted) const { return use == wanted || use == FeatureUse::Both; }
};

const FeatureInfo &infoOf(Feature feature);

// NOLINTBEGIN(readability-identifier-naming): spelled as in the IR.
enum class MathOperation : std::uint8_t {
#define KC_OPERATION(name) name,
#include "kernelc/ABI/MathOperations.def"
};
// NOLINTEND(readability-identifier-naming)

/// An instruction for a `kc.math`: "min.f32", "raw.exp2.f32" or "add_sat_s.vi8".
struct MathInstruction {
  MathOperation operation;
  /// The operation says how it reads an integer, so an integer type here is the signed one.
  Scalar lane;
  bool isVector = false;
  /// It may give something else than the language's result in corner cases.
  bool isRaw = false;

  auto operator<=>(const MathInstruction &) const = default;
};

/// An instruction for a `kc.convert`: "convert.i32.f64", "saturate.…" or "raw.convert.…".
struct Conversion {
  enum class Form : std::uint8_t { Plain, Saturating, Raw };

  Scalar from;
  Scalar to;
  Form form = Form::Plain;

  auto operator<=>(const Conversion &) const = default;
};

/// A subgroup's product of 16 by 8 by 32 bytes, as `mma.sync` has it: "matrix.warp.f16".
struct WarpShape {
  /// Of the operands.
  Scalar type;

  auto operator<=>(const WarpShape &) const = default;
};

/// A product of Vulkan's cooperative matrices: "matrix.cooperative.f16.16x16x16.32".
struct CooperativeShape {
  /// Of the operands.
  Scalar type = Scalar::F16;
  unsigned rows = 0, columns = 0, depth = 0;
  /// The threads that share a matrix.
  unsigned lanes = 0;

  auto operator<=>(const CooperativeShape &) const = default;
};

using Capability = std::variant<Feature, MathInstruction, Conversion, WarpShape, CooperativeShape>;

std::string nameOf(const Capability &capability);

std::optional<Feature> findFeature(std::string_view name);

/// What `has(name)` asks about, or nothing if the name is misspelt. With `types` it is the
/// prelude's form: `has<f32, f16>("convert")` means "convert.f32.f16". To check such a name before
/// the types are known, pass that many of Scalar::F32.
std::optional<Capability> findCapability(std::string_view name, std::span<const Scalar> types = {});

/// The names that the manual offers for FeatureUse::Has, or for FeatureUse::Without.
std::vector<std::string_view> featureNames(FeatureUse use);

/// The feature that `misspelt` was probably meant to be, among those that `use` takes; or "".
std::string_view suggestFeature(std::string_view misspelt, FeatureUse use);

} // namespace kernelc
