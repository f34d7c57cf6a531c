// What a device can do. A device reports this struct, a code generator adds the traits and
// instructions of its target, and the passes read nothing else. docs/internals/capabilities.md
// lists every feature.

#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace kernelc {

struct Limits {
  /// Work-items in one hardware group.
  std::uint32_t groupSize = 256;
  std::uint32_t sharedBytes = 16384;
  /// Buffers that one kernel may bind.
  std::uint32_t buffers = 8;
  /// A binding starts at a multiple of this many bytes, which is at least 16.
  std::uint32_t bindingAlignment = 256;
  /// The width of a SIMD register, or 0 without the `simd` feature.
  std::uint32_t simdBytes = 0;

  bool operator==(const Limits &) const = default;
};

/// A product of Vulkan's cooperative matrices that a device lists.
struct CooperativeShape {
  /// Of the operands, as the language spells it.
  std::string type;
  unsigned rows = 0, columns = 0, depth = 0;
  /// The threads that share a matrix.
  unsigned lanes = 0;

  /// "matrix.cooperative.f16.16x16x16.32".
  std::string feature() const;
  static std::optional<CooperativeShape> fromFeature(std::string_view feature);
};

struct Capabilities {
  /// The code generator: "ptx", "spirv" and so on. Passes never read it.
  std::string target;
  /// The code generator's own name for the processor, such as "sm_90" or "x86-64-v3".
  std::string arch;
  std::set<std::string, std::less<>> features;
  Limits limits;

  bool has(std::string_view feature) const { return features.contains(feature); }
  /// Hides a feature, and with it those that cannot exist without it.
  void remove(std::string_view feature);

  bool operator==(const Capabilities &) const = default;
};

} // namespace kernelc
