#include "Numbers.h"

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

double powerOfTwo(int exponent) {
  return std::bit_cast<double>(std::uint64_t(exponent + 1023) << 52);
}

} // namespace

double Type::decode(std::uint64_t value) const {
  if (!isFloat())
    return isSigned ? double(std::int64_t(extend(value))) : double(extend(value));
  if (bits == 32)
    return asFloat(value);
  if (bits == 64)
    return std::bit_cast<double>(value);
  Format format(*this);
  std::uint64_t magnitude = value & (format.sign - 1);
  int steps = std::max(int(magnitude >> format.fractionBits) - 1, 0);
  double number = (int(magnitude) - (steps << format.fractionBits)) *
                  powerOfTwo(format.leastExponent + steps - format.fractionBits);
  if (magnitude > format.largest)
    number = format.hasInfinity && magnitude == format.largest + 1 ? INFINITY : NAN;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(number) | value >> (bits - 1) << 63);
}

std::uint64_t Type::encode(double number, bool saturates) const {
  if (bits == 32)
    return bitsOf(float(number));
  if (bits == 64)
    return std::bit_cast<std::uint64_t>(number);
  Format format(*this);
  if (std::isnan(number))
    return format.sign - 1;
  double size = std::min(std::abs(number), 0x1p200);
  int exponent =
      std::max(int(std::bit_cast<std::uint64_t>(size) >> 52) - 1023, format.leastExponent);
  // The last bit of this double is worth as much as that of the result, so adding it rounds.
  double rounder = powerOfTwo(exponent - format.fractionBits + 52);
  std::uint64_t magnitude =
      (std::uint64_t(exponent - format.leastExponent) << format.fractionBits) +
      std::bit_cast<std::uint64_t>(size + rounder) - std::bit_cast<std::uint64_t>(rounder);
  return std::min(magnitude, format.largest + !saturates) | format.sign * std::signbit(number);
}

} // namespace simulator
