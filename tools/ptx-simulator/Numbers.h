// PTX's types, and the values that their bits stand for.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace simulator {

struct Type {
  unsigned bits = 0;
  bool isSigned = false;
  /// 0 for an integer.
  unsigned exponentBits = 0;
  /// 2 for the likes of f16x2.
  unsigned lanes = 1;

  static std::optional<Type> named(std::string_view name);

  bool isFloat() const { return exponentBits != 0; }

  /// The low bits of `value`, extended to 64.
  std::uint64_t extend(std::uint64_t value) const {
    unsigned spare = 64 - bits * lanes;
    return isSigned ? std::int64_t(value << spare) >> spare : value << spare >> spare;
  }

  /// The number in the low bits of `value`.
  double decode(std::uint64_t value) const;
  /// Rounds a number to this float type, to nearest even.
  std::uint64_t encode(double number, bool saturates = false) const;
};

} // namespace simulator
