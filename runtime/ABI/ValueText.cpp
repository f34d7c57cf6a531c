#include "kernelc/ABI/ValueText.h"

#include "Support.h"

#include <charconv>

namespace kernelc {
namespace {

std::string formatScalar(std::uint64_t bits, const kc_type *type) {
  std::uint64_t unused = 64 - kc_type_bits(type);
  switch (kc_type_kind_of(type)) {
  case KC_TYPE_BOOL:
    return bits ? "true" : "false";
  case KC_TYPE_SIGNED:
    return std::to_string(static_cast<std::int64_t>(bits << unused) >> unused);
  case KC_TYPE_UNSIGNED:
    return std::to_string(bits);
  default:
    break;
  }
  // A narrow float is shown as its f32: the fewest digits that pick out 448 in f8e4m3 are 450.
  double value = kc_float_decode(type, bits);
  char text[32];
  auto result = unused ? std::to_chars(text, std::end(text), static_cast<float>(value))
                       : std::to_chars(text, std::end(text), value);
  return {text, result.ptr};
}

} // namespace

std::string formatList(std::uint64_t count, std::uint64_t edge,
                       const std::function<std::string(std::uint64_t index)> &formatItem) {
  std::string list;
  for (std::uint64_t i = 0; i < count; ++i) {
    if (i == edge && count > 4 * edge) {
      appendItem(list, "...");
      i = count - edge;
    }
    appendItem(list, formatItem(i));
  }
  return list;
}

std::string formatValue(std::string_view bytes, std::uint64_t bitOffset, const kc_type *type) {
  if (isScalar(type))
    return formatScalar(loadBits(bytes, bitOffset, type), type);
  bool isStruct = kc_type_kind_of(type) == KC_TYPE_STRUCT;
  std::string members = formatList(kc_type_member_count(type), 4, [&](std::uint64_t index) {
    const char *name = nullptr;
    std::uint64_t offset = 0;
    const kc_type *member = kc_type_member(type, index, &name, &offset);
    return (isStruct ? std::string(name) + ": " : "") +
           formatValue(bytes, bitOffset + offset, member);
  });
  return isStruct ? "{" + members + "}" : "[" + members + "]";
}

} // namespace kernelc
