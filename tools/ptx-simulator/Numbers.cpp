#include "Numbers.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace simulator {

std::optional<Type> Type::named(std::string_view name) {
  static const std::map<std::string_view, Type> types = {{"pred", {1}},
                                                         {"b8", {8}},
                                                         {"b16", {16}},
                                                         {"b32", {32}},
                                                         {"b64", {64}},
                                                         {"u8", {8}},
                                                         {"u16", {16}},
                                                         {"u32", {32}},
                                                         {"u64", {64}},
                                                         {"s8", {8, true}},
                                                         {"s16", {16, true}},
                                                         {"s32", {32, true}},
                                                         {"s64", {64, true}},
                                                         {"e4m3", {8, false, 4}},
                                                         {"e5m2", {8, false, 5}},
                                                         {"f16", {16, false, 5}},
                                                         {"bf16", {16, false, 8}},
                                                         {"f32", {32, false, 8}},
                                                         {"f64", {64, false, 11}}};
  bool isPair = name.ends_with("x2");
  auto found = types.find(name.substr(0, name.size() - 2 * isPair));
  if (found == types.end())
    return std::nullopt;
  Type type = found->second;
  type.lanes += isPair;
  return type;
}

namespace {

struct Format {
  explicit Format(const Type &type)
      : fractionBits(int(type.bits - 1 - type.exponentBits)),
        leastExponent(2 - (1 << (type.exponentBits - 1))), sign(1ULL << (type.bits - 1)),
        hasInfinity(type.exponentBits != 4),
        largest(hasInfinity ? sign - (1ULL << fractionBits) - 1 : sign - 2) {}

  int fractionBits, leastExponent;
  std::uint64_t sign;
  bool hasInfinity;
  std::uint64_t largest;
};

} // namespace

double Type::decode(std::uint64_t value) const {
  if (!isFloat())
    return isSigned ? double(std::int64_t(extend(value))) : double(extend(value));
  if (bits == 32)
    return std::bit_cast<float>(std::uint32_t(value));
  if (bits == 64)
    return std::bit_cast<double>(value);
  Format format(*this);
  std::uint64_t magnitude = value & (format.sign - 1);
  int steps = std::max(int(magnitude >> format.fractionBits) - 1, 0);
  double number = std::ldexp(double(magnitude - (std::uint64_t(steps) << format.fractionBits)),
                             format.leastExponent + steps - format.fractionBits);
  if (magnitude > format.largest)
    number = format.hasInfinity && magnitude == format.largest + 1 ? INFINITY : NAN;
  return (value & format.sign) != 0 ? -number : number;
}

std::uint64_t Type::encode(double number, bool saturates) const {
  Format format(*this);
  if (std::isnan(number))
    return format.sign - 1;
  if (bits == 32)
    return std::bit_cast<std::uint32_t>(float(number));
  if (bits == 64)
    return std::bit_cast<std::uint64_t>(number);
  double size = std::min(std::abs(number), 0x1p200);
  int exponent =
      size == 0 ? format.leastExponent : std::max(std::ilogb(size), format.leastExponent);
  std::uint64_t magnitude =
      (std::uint64_t(exponent - format.leastExponent) << format.fractionBits) +
      std::uint64_t(std::nearbyint(std::ldexp(size, format.fractionBits - exponent)));
  return std::min(magnitude, format.largest + !saturates) |
         (std::signbit(number) ? format.sign : 0);
}

} // namespace simulator
