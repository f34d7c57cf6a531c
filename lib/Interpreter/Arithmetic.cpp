// Integer, float and atomic operations.

#include "Arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace kernelc::interpreter {

using kc::MathKind;

namespace {

using Wide = __int128;
using UnsignedWide = unsigned __int128;

uint64_t clampSigned(Wide value, unsigned bits) {
  const Wide highest = maskOf(bits) >> 1;
  return static_cast<uint64_t>(std::clamp<Wide>(value, -highest - 1, highest));
}

uint64_t clampUnsigned(Wide value, unsigned bits) {
  return static_cast<uint64_t>(std::clamp<Wide>(value, 0, maskOf(bits)));
}

/// The sum of the products of the `parts` equal parts of two lanes.
uint64_t dotOfParts(uint64_t a, uint64_t b, unsigned bits, unsigned parts, bool isSigned) {
  const unsigned width = bits / parts;
  auto part = [&](uint64_t lane, unsigned index) -> uint64_t {
    const uint64_t field = (lane >> (index * width)) & maskOf(width);
    return isSigned ? signedValue(field, width) : field;
  };
  uint64_t sum = 0;
  for (unsigned index = 0; index < parts; ++index)
    sum += part(a, index) * part(b, index);
  return sum;
}

/// The result before it is wrapped to `bits`.
uint64_t unwrapped(MathKind kind, unsigned bits, uint64_t a, uint64_t b) {
  const int64_t x = signedValue(a, bits);
  const int64_t y = signedValue(b, bits);
  const unsigned count = b & (bits - 1);
  switch (kind) {
  case MathKind::div_s:
    if (y == -1)
      return -a;
    return y == 0 ? x : x / y;
  case MathKind::div_u:
    return b == 0 ? a : a / b;
  case MathKind::rem_s:
    return y == 0 || y == -1 ? 0 : x % y;
  case MathKind::rem_u:
    return b == 0 ? 0 : a % b;
  case MathKind::shl:
    return a << count;
  case MathKind::shr_s:
    return x >> count;
  case MathKind::shr_u:
    return a >> count;
  case MathKind::rotl:
    return count == 0 ? a : (a << count) | (a >> (bits - count));
  case MathKind::rotr:
    return count == 0 ? a : (a >> count) | (a << (bits - count));
  case MathKind::min_s:
    return std::min(x, y);
  case MathKind::min_u:
    return std::min(a, b);
  case MathKind::max_s:
    return std::max(x, y);
  case MathKind::max_u:
    return std::max(a, b);
  case MathKind::abs_s:
    return x < 0 ? -a : a;
  case MathKind::clz:
    return bits - std::bit_width(a);
  case MathKind::ctz:
    return a == 0 ? bits : std::countr_zero(a);
  case MathKind::popcount:
    return std::popcount(a);
  case MathKind::mul_hi_s:
    return static_cast<uint64_t>((Wide(x) * y) >> bits);
  case MathKind::mul_hi_u:
    return static_cast<uint64_t>((UnsignedWide(a) * b) >> bits);
  case MathKind::add_sat_s:
    return clampSigned(Wide(x) + y, bits);
  case MathKind::add_sat_u:
    return clampUnsigned(Wide(a) + b, bits);
  case MathKind::sub_sat_s:
    return clampSigned(Wide(x) - y, bits);
  case MathKind::sub_sat_u:
    return clampUnsigned(Wide(a) - b, bits);
  case MathKind::avg_round_s:
    return static_cast<uint64_t>((Wide(x) + y + 1) >> 1);
  case MathKind::avg_round_u:
    return static_cast<uint64_t>((Wide(a) + b + 1) >> 1);
  case MathKind::q15_mul:
    return clampSigned(((Wide(x) * y) + 0x4000) >> 15, bits);
  case MathKind::add_pairs_s:
  case MathKind::add_pairs_u:
    return dotOfParts(a, (uint64_t(1) << (bits / 2)) | 1, bits, 2, kind == MathKind::add_pairs_s);
  case MathKind::dot2_s:
    return dotOfParts(a, b, bits, 2, true);
  case MathKind::dot4_s:
  case MathKind::dot4_u:
    return dotOfParts(a, b, bits, 4, kind == MathKind::dot4_s);
  default:
    llvm_unreachable("not an integer operation");
  }
}

template <typename Float, typename Bits>
[[gnu::always_inline]] inline uint64_t ieeeMath(MathKind kind, Bits a, Bits b, Bits c) {
  constexpr Bits kSign = Bits(1) << ((8 * sizeof(Bits)) - 1);
  constexpr Bits kNaN = std::bit_cast<Bits>(std::numeric_limits<Float>::quiet_NaN()) & ~kSign;
  auto result = [](Float value) { return std::isnan(value) ? kNaN : std::bit_cast<Bits>(value); };
  const auto x = std::bit_cast<Float>(a);
  const auto y = std::bit_cast<Float>(b);
  // The order in which -0 is below +0.
  auto firstIsLower = [&] { return x == y ? std::signbit(x) : x < y; };

  switch (kind) {
  case MathKind::add:
    return result(x + y);
  case MathKind::sub:
    return result(x - y);
  case MathKind::mul:
    return result(x * y);
  case MathKind::div:
    return result(x / y);
  case MathKind::rem:
    return result(std::fmod(x, y));
  case MathKind::neg:
    return a ^ kSign;
  case MathKind::abs:
    return a & ~kSign;
  case MathKind::copysign:
    return (a & ~kSign) | (b & kSign);
  case MathKind::sqrt:
    return x < 0 ? kNaN : result(std::sqrt(x));
  case MathKind::fma:
    return result(std::fma(x, y, std::bit_cast<Float>(c)));
  case MathKind::mul_add:
    return result((x * y) + std::bit_cast<Float>(c));
  case MathKind::min:
  case MathKind::max:
    if (std::isunordered(x, y))
      return result(std::isnan(x) ? y : x);
    return firstIsLower() == (kind == MathKind::min) ? a : b;
  case MathKind::minimum:
  case MathKind::maximum:
    if (std::isunordered(x, y))
      return kNaN;
    return firstIsLower() == (kind == MathKind::minimum) ? a : b;
  case MathKind::pmin:
    return y < x ? b : a;
  case MathKind::pmax:
    return x < y ? b : a;
  case MathKind::floor:
    return result(std::floor(x));
  case MathKind::ceil:
    return result(std::ceil(x));
  case MathKind::trunc:
    return result(std::trunc(x));
  case MathKind::round:
    return result(std::rint(x));
  case MathKind::eq:
    return x == y;
  case MathKind::ne:
    return x != y;
  case MathKind::lt:
    return x < y;
  case MathKind::le:
    return x <= y;
  case MathKind::isnan:
    return std::isnan(x);
  case MathKind::isinf:
    return std::isinf(x);
  default:
    llvm_unreachable("not a float operation that the interpreter defines");
  }
}

} // namespace

uint64_t integerMath(MathKind kind, unsigned bits, uint64_t a, uint64_t b) {
  return unwrapped(kind, bits, a, b) & maskOf(bits);
}

uint64_t f32Math(MathKind kind, uint64_t a, uint64_t b, uint64_t c) {
  return ieeeMath<float, uint32_t>(kind, a, b, c);
}

uint64_t f64Math(MathKind kind, uint64_t a, uint64_t b, uint64_t c) {
  return ieeeMath<double, uint64_t>(kind, a, b, c);
}

uint64_t floatMath(MathKind kind, Scalar type, uint64_t a, uint64_t b) {
  if (type == Scalar::F64)
    return f64Math(kind, a, b);
  if (type == Scalar::F32)
    return f32Math(kind, a, b);
  const uint64_t wide = f32Math(kind, convert(a, type, Scalar::F32), convert(b, type, Scalar::F32));
  return convert(wide, Scalar::F32, type);
}

std::optional<uint64_t> atomicUpdate(kc::AtomicKind kind, Scalar type, uint64_t old, uint64_t a,
                                     uint64_t b) {
  using kc::AtomicKind;
  const unsigned bits = infoOf(type).bits;
  switch (kind) {
  case AtomicKind::load:
    return std::nullopt;
  case AtomicKind::store:
  case AtomicKind::exchange:
    return a;
  case AtomicKind::cas:
    return old == a ? std::optional(b) : std::nullopt;
  case AtomicKind::add:
    return (old + a) & maskOf(bits);
  case AtomicKind::sub:
    return (old - a) & maskOf(bits);
  case AtomicKind::min_s:
    return integerMath(MathKind::min_s, bits, old, a);
  case AtomicKind::min_u:
    return std::min(old, a);
  case AtomicKind::max_s:
    return integerMath(MathKind::max_s, bits, old, a);
  case AtomicKind::max_u:
    return std::max(old, a);
  case AtomicKind::bit_and:
    return old & a;
  case AtomicKind::bit_or:
    return old | a;
  case AtomicKind::bit_xor:
    return old ^ a;
  case AtomicKind::addf:
    return floatMath(MathKind::add, type, old, a);
  case AtomicKind::min:
    return floatMath(MathKind::min, type, old, a);
  case AtomicKind::max:
    return floatMath(MathKind::max, type, old, a);
  }
  llvm_unreachable("unknown atomic operation");
}

} // namespace kernelc::interpreter
