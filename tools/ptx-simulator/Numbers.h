// PTX's types, and the values that their bits stand for.

#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

namespace simulator {

struct Type {
  unsigned bits = 0;
  bool isSigned = false;
  /// 0 for an integer.
  unsigned exponentBits = 0;
  /// 2 for the likes of f16x2. The methods are about one of them.
  unsigned lanes = 1;

  static std::optional<Type> named(std::string_view name);

  bool isFloat() const { return exponentBits != 0; }
  std::uint64_t topBit() const { return 1ULL << (bits - 1); }
  std::uint64_t truncate(std::uint64_t value) const { return value & (2 * topBit() - 1); }

  /// The low bits of `value`, extended to 64.
  std::uint64_t extend(std::uint64_t value) const {
    std::uint64_t sign = isSigned ? topBit() : 0;
    return (truncate(value) ^ sign) - sign;
  }

  /// Of integers that have been extended.
  bool isLess(std::uint64_t a, std::uint64_t b) const {
    return isSigned ? std::int64_t(a) < std::int64_t(b) : a < b;
  }

  /// The number in the low bits of `value`.
  double decode(std::uint64_t value) const;
  /// Rounds a number to this float type, to nearest even.
  std::uint64_t encode(double number, bool saturates = false) const;
  /// Replaces a subnormal number of this float type with zero.
  std::uint64_t flush(std::uint64_t value) const {
    bool isTiny = (value & (topBit() - 1)) < topBit() >> exponentBits;
    return isTiny ? value & topBit() : value;
  }
};

constexpr Type kF32{32, false, 8};

inline float asFloat(std::uint64_t value) { return std::bit_cast<float>(std::uint32_t(value)); }
/// Arithmetic gives just one NaN.
inline std::uint32_t bitsOf(float number) {
  return std::isnan(number) ? INT32_MAX : std::bit_cast<std::uint32_t>(number);
}

} // namespace simulator
