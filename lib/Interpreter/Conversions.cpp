// Every conversion, by one route: decode the source exactly, then round once to the destination.

#include "Arithmetic.h"

#include <algorithm>
#include <bit>

namespace kernelc::interpreter {
namespace {

/// A finite number is `significand * 2^exponent`.
struct Number {
  enum class Kind : uint8_t { Finite, Infinite, NaN };

  Kind kind = Kind::Finite;
  bool negative = false;
  uint64_t significand = 0;
  int exponent = 0;

  /// For a finite number other than zero, the power of two that its leading one stands for.
  int leadingExponent() const {
    return exponent + static_cast<int>(std::bit_width(significand)) - 1;
  }
};

/// f8e8m0 is a bare exponent: it has no sign, zero or subnormals.
constexpr int kScaleBias = 127;
constexpr uint64_t kScaleNaN = 0xff;

/// The codes of a signed float format, sign aside.
struct Codes {
  explicit Codes(const FloatFormat &format)
      : fractionBits(static_cast<int>(format.fractionBits)),
        bias((1 << (format.exponentBits - 1)) - 1),
        sign(uint64_t(1) << (format.exponentBits + format.fractionBits)) {
    if (format.hasInfinity) {
      overflow = maskOf(format.exponentBits) << fractionBits;
      largest = overflow - 1;
      nan = overflow | (uint64_t(1) << (fractionBits - 1));
    } else {
      nan = overflow = sign - 1;
      largest = format.hasNaN ? nan - 1 : overflow;
    }
  }

  int fractionBits;
  int bias;
  uint64_t sign;
  uint64_t largest = 0;
  /// What infinity becomes: itself, else NaN, else the largest value.
  uint64_t overflow = 0;
  uint64_t nan = 0;
};

Number decode(uint64_t value, const ScalarInfo &type) {
  if (!type.isFloat()) {
    const bool negative = type.isSigned && signedValue(value, type.bits) < 0;
    return {.negative = negative, .significand = negative ? -value & maskOf(type.bits) : value};
  }
  if (type.scalar == Scalar::F8E8M0) {
    if (value == kScaleNaN)
      return {.kind = Number::Kind::NaN};
    return {.significand = 1, .exponent = static_cast<int>(value) - kScaleBias};
  }
  const Codes codes(type.format);
  const uint64_t magnitude = value & (codes.sign - 1);
  Number number{.negative = magnitude != value};
  if (magnitude > codes.largest) {
    const bool infinite = type.format.hasInfinity && magnitude == codes.overflow;
    number.kind = infinite ? Number::Kind::Infinite : Number::Kind::NaN;
    return number;
  }
  const int field = static_cast<int>(magnitude >> codes.fractionBits);
  number.significand = magnitude & maskOf(codes.fractionBits);
  if (field != 0)
    number.significand |= uint64_t(1) << codes.fractionBits;
  number.exponent = std::max(field, 1) - codes.bias - codes.fractionBits;
  return number;
}

/// `value / 2^shift`, to nearest even.
uint64_t roundedShift(uint64_t value, int shift) {
  if (shift <= 0)
    return value << -shift;
  if (shift > 64)
    return 0;
  const uint64_t kept = shift == 64 ? 0 : value >> shift;
  const uint64_t dropped = value & maskOf(shift);
  const uint64_t half = uint64_t(1) << (shift - 1);
  return kept + (dropped > half || (dropped == half && kept % 2 == 1) ? 1 : 0);
}

uint64_t encodeFloat(const Number &number, const FloatFormat &format, bool saturate) {
  const Codes codes(format);
  const uint64_t sign = number.negative ? codes.sign : 0;
  if (number.kind == Number::Kind::NaN)
    // Without a code for NaN, ml_dtypes gives the zero of the other sign.
    return format.hasNaN ? sign | codes.nan : sign ^ codes.sign;
  if (number.kind == Number::Kind::Infinite)
    return sign | codes.overflow;
  if (number.significand == 0)
    return sign;

  const int field = std::max(number.leadingExponent() + codes.bias, 1);
  const int lastPlace = field - codes.bias - codes.fractionBits;
  // The leading one, and a carry out of the fraction, each add one to the exponent field.
  const uint64_t code = (uint64_t(field - 1) << codes.fractionBits) +
                        roundedShift(number.significand, lastPlace - number.exponent);
  if (code > codes.largest)
    return sign | (saturate ? codes.largest : codes.overflow);
  return sign | code;
}

uint64_t encodeScale(const Number &number, bool saturate) {
  if (number.kind != Number::Kind::Finite || number.negative || number.significand == 0)
    return kScaleNaN;
  const uint64_t secondBit = std::bit_floor(number.significand) >> 1;
  const int roundUp = (number.significand & secondBit) != 0 ? 1 : 0;
  const int code = number.leadingExponent() + roundUp + kScaleBias;
  return std::clamp<int>(code, 0, saturate ? kScaleNaN - 1 : kScaleNaN);
}

/// Rounds toward zero and clamps.
uint64_t encodeInteger(const Number &number, const ScalarInfo &type) {
  if (number.kind == Number::Kind::NaN)
    return 0;
  uint64_t magnitude = 0;
  if (number.kind == Number::Kind::Infinite ||
      (number.significand != 0 && number.leadingExponent() >= 64))
    magnitude = ~uint64_t(0);
  else if (number.significand != 0 && number.exponent >= 0)
    magnitude = number.significand << number.exponent;
  else if (number.significand != 0 && number.exponent > -64)
    magnitude = number.significand >> -number.exponent;

  const uint64_t highest = maskOf(type.bits) >> (type.isSigned ? 1 : 0);
  if (!number.negative)
    return std::min(magnitude, highest);
  return type.isSigned ? -std::min(magnitude, highest + 1) & maskOf(type.bits) : 0;
}

} // namespace

uint64_t convert(uint64_t value, Scalar from, Scalar to, bool saturate) {
  if (from == to)
    return value;
  if (from == Scalar::BF16 && to == Scalar::F32)
    return value << 16;
  const ScalarInfo &source = infoOf(from);
  const ScalarInfo &destination = infoOf(to);
  const Number number = decode(value, source);
  if (to == Scalar::Bool)
    return number.kind != Number::Kind::Finite || number.significand != 0 ? 1 : 0;
  if (to == Scalar::F8E8M0)
    return encodeScale(number, saturate);
  if (destination.isFloat())
    return encodeFloat(number, destination.format, saturate);
  if (source.isFloat() || saturate)
    return encodeInteger(number, destination);
  return (number.negative ? -number.significand : number.significand) & maskOf(destination.bits);
}

} // namespace kernelc::interpreter
