#include "kernelc/ABI/Elements.h"

#include <algorithm>
#include <cstring>

namespace kernelc {

static void collectLeaves(const kc_type *type, std::uint64_t base, std::vector<Leaf> &leaves) {
  if (isScalar(type))
    leaves.push_back({type, base});
  for (std::uint32_t i = 0, count = kc_type_member_count(type); i < count; ++i) {
    std::uint64_t offset = 0;
    const kc_type *member = kc_type_member(type, i, nullptr, &offset);
    collectLeaves(member, base + offset, leaves);
  }
}

std::vector<Leaf> leavesOf(const kc_type *type) {
  std::vector<Leaf> leaves;
  collectLeaves(type, 0, leaves);
  return leaves;
}

const kc_type *laneOf(const kc_type *type) {
  std::vector<Leaf> leaves = leavesOf(type);
  const kc_type *lane = leaves.front().type;
  bool alike = std::ranges::all_of(leaves, [&](const Leaf &leaf) { return leaf.type == lane; });
  return alike && leaves.size() * kc_type_bits(lane) == kc_type_bits(type) ? lane : nullptr;
}

std::uint64_t loadBits(std::string_view bytes, std::uint64_t bitOffset, const kc_type *scalar) {
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data() + bitOffset / 8, bytesOf(scalar, 1));
  return kc_type_bits(scalar) == 4 ? (value >> (bitOffset % 8)) & 15 : value;
}

void storeBits(std::string &bytes, std::uint64_t bitOffset, const kc_type *scalar,
               std::uint64_t value) {
  char *place = bytes.data() + bitOffset / 8;
  if (kc_type_bits(scalar) == 4) {
    unsigned shift = bitOffset % 8;
    value = (static_cast<unsigned char>(*place) & ~(15U << shift)) | (value & 15) << shift;
  }
  std::memcpy(place, &value, bytesOf(scalar, 1));
}

} // namespace kernelc
