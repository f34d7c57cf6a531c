// What a device can do. A device reports this struct, a code generator adds the traits and
// instructions of its target, and the passes read nothing else.

#pragma once

#include "kernelc/ABI/Capability.h"

namespace kernelc {

class CapabilitySet {
public:
  CapabilitySet() = default;
  CapabilitySet(std::initializer_list<Capability> capabilities) { insert(capabilities); }

  bool contains(const Capability &capability) const;
  bool empty() const { return sorted.empty(); }
  auto begin() const { return sorted.begin(); }
  auto end() const { return sorted.end(); }
  std::vector<CooperativeShape> cooperativeShapes() const;
  /// In the order of their names, which is how bundles and messages list them.
  std::vector<Capability> byName() const;
  std::vector<std::string> names() const;

  void insert(const Capability &capability);
  void insert(std::initializer_list<Capability> capabilities);
  void erase(const Capability &capability);
  void eraseMatrixShapes();

  bool operator==(const CapabilitySet &other) const;

private:
  std::vector<Capability> sorted;
};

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
  /// How many blocks may lie inside one another, a function's body included; or 0 for any number.
  std::uint32_t nesting = 0;

  bool operator==(const Limits &) const = default;
};

struct Capabilities {
  /// The code generator: "ptx", "spirv" and so on. Passes never read it.
  std::string target;
  /// The code generator's own name for the processor, such as "sm_90" or "x86-64-v3".
  std::string arch;
  /// With the instructions and matrix shapes.
  CapabilitySet features;
  Limits limits;

  bool has(const Capability &capability) const { return features.contains(capability); }
  /// Hides a capability, and with it those that cannot exist without it.
  void remove(const Capability &capability);

  bool operator==(const Capabilities &) const = default;
};

} // namespace kernelc
