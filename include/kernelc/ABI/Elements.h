// The language's types as host data sees them: scalars at bit offsets. This needs only the C API,
// so the runtime and the command line share it.

#pragma once

#include "kernelc/kernelc.h"

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc {

inline bool isScalar(const kc_type *type) { return kc_type_member_count(type) == 0; }
inline bool isFloat(const kc_type *type) { return kc_type_kind_of(type) == KC_TYPE_FLOAT; }

/// The bytes that `count` elements fill, rounded up.
inline std::uint64_t bytesOf(const kc_type *type, std::uint64_t count) {
  return (kc_type_bits(type) * count + 7) / 8;
}

/// One scalar within an element.
struct Leaf {
  const kc_type *type;
  std::uint64_t bitOffset;

  bool operator==(const Leaf &) const = default;
};

std::vector<Leaf> leavesOf(const kc_type *type);

/// The scalar type that fills `type` with no gaps, or null if there is none.
const kc_type *laneOf(const kc_type *type);

std::uint64_t loadBits(std::string_view bytes, std::uint64_t bitOffset, const kc_type *scalar);
void storeBits(std::string &bytes, std::uint64_t bitOffset, const kc_type *scalar,
               std::uint64_t value);

} // namespace kernelc
