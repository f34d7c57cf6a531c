#include "Floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace kernelc {
namespace {

/// The codes of a format's non-negative numbers, which are in the order of their values.
struct Codes {
  explicit Codes(const FloatFormat &format)
      : bias((1 << (format.exponentBits - 1)) - 1),
        sign(std::uint64_t{1} << (format.exponentBits + format.fractionBits)) {
    std::uint64_t binade = std::uint64_t{1} << format.fractionBits;
    largest = format.hasInfinity ? sign - binade - 1 : sign - 1 - format.hasNaN;
    nan = format.hasInfinity ? largest + 1 + binade / 2 : largest + 1;
  }

  int bias;
  std::uint64_t sign;
  std::uint64_t largest;
  std::uint64_t nan;
};

/// f8e8m0 has neither a sign, a zero nor subnormals, and its ties go up.
std::uint64_t encodeScale(double value) {
  constexpr int kNaN = 0xff;
  if (!(value > 0) || std::isinf(value))
    return kNaN;
  int exponent = 0;
  double fraction = std::frexp(value, &exponent);
  return std::clamp(exponent + 126 + (fraction >= 0.75), 0, kNaN);
}

/// The integer, or if a double cannot hold it the neighbour with an odd last bit, from which a
/// narrower format rounds as it would from the integer itself.
double roundToOdd(__int128_t integer) {
  __uint128_t magnitude = integer < 0 ? -static_cast<__uint128_t>(integer) : integer;
  int dropped = 0;
  for (; magnitude >> 53; ++dropped)
    magnitude = magnitude >> 1 | (magnitude & 1);
  double value = std::ldexp(static_cast<double>(static_cast<std::uint64_t>(magnitude)), dropped);
  return integer < 0 ? -value : value;
}

} // namespace

std::uint64_t encodeFloat(Scalar type, double value) {
  auto source = std::bit_cast<std::uint64_t>(value);
  if (type == Scalar::F64)
    return source;
  if (type == Scalar::F8E8M0)
    return encodeScale(value);

  const FloatFormat &format = infoOf(type).format;
  Codes codes(format);
  std::uint64_t sign = std::signbit(value) ? codes.sign : 0;
  // Without a NaN of its own, ml_dtypes gives the zero of the other sign.
  if (std::isnan(value))
    return format.hasNaN ? sign | codes.nan : sign ^ codes.sign;

  // On integers, so that the caller's rounding mode has no say.
  constexpr std::uint64_t kOne = std::uint64_t{1} << 52;
  int exponent = static_cast<int>(source >> 52 & 0x7ff) - 1023 + codes.bias;
  int dropped = 52 - static_cast<int>(format.fractionBits) + std::max(1 - exponent, 0);
  if (dropped > 53)
    return sign;
  std::uint64_t significand = kOne | (source & (kOne - 1));
  std::uint64_t belowHalf = (std::uint64_t{1} << (dropped - 1)) - 1;
  std::uint64_t code = (significand + belowHalf + (significand >> dropped & 1)) >> dropped;
  code += static_cast<std::uint64_t>(std::max(exponent - 1, 0)) << format.fractionBits;
  // The code after the largest is the infinity, or else the NaN.
  return sign | std::min(code, codes.largest + format.hasNaN);
}

double decodeFloat(Scalar type, std::uint64_t bits) {
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  if (type == Scalar::F64)
    return std::bit_cast<double>(bits);
  if (type == Scalar::F8E8M0)
    return (bits & 0xff) == 0xff ? kNaN : std::ldexp(1.0, static_cast<int>(bits & 0xff) - 127);

  const FloatFormat &format = infoOf(type).format;
  Codes codes(format);
  double sign = bits & codes.sign ? -1 : 1;
  std::uint64_t code = bits & (codes.sign - 1);
  if (code > codes.largest) {
    bool isInfinite = format.hasInfinity && code == codes.largest + 1;
    return std::copysign(isInfinite ? std::numeric_limits<double>::infinity() : kNaN, sign);
  }
  int exponent = std::max(static_cast<int>(code >> format.fractionBits), 1);
  code -= static_cast<std::uint64_t>(exponent - 1) << format.fractionBits;
  return sign * std::ldexp(static_cast<double>(code),
                           exponent - codes.bias - static_cast<int>(format.fractionBits));
}

std::uint64_t encodeIntegerAsFloat(Scalar type, __int128_t integer) {
  return encodeFloat(type,
                     type == Scalar::F64 ? static_cast<double>(integer) : roundToOdd(integer));
}

} // namespace kernelc
