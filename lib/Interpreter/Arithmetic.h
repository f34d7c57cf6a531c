// The result of each lane-wise operation, written straight from the language's definition.
// Values are bit patterns, zero-extended to 64 bits.

#pragma once

#include "kernelc/ABI/Type.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc::interpreter {

inline uint64_t maskOf(unsigned bits) { return ~uint64_t(0) >> (64 - bits); }
inline int64_t signedValue(uint64_t value, unsigned bits) {
  return static_cast<int64_t>(value << (64 - bits)) >> (64 - bits);
}

uint64_t integerMath(kc::MathKind kind, unsigned bits, uint64_t a, uint64_t b);
/// Not the transcendental functions, `rsqrt` or `ldexp`: the prelude defines those.
uint64_t f32Math(kc::MathKind kind, uint64_t a, uint64_t b, uint64_t c = 0);
uint64_t f64Math(kc::MathKind kind, uint64_t a, uint64_t b, uint64_t c = 0);
/// On any float type. A narrow one is computed as f32 and rounded back.
uint64_t floatMath(kc::MathKind kind, Scalar type, uint64_t a, uint64_t b);

/// `T(x)` or `saturate<T>(x)`.
uint64_t convert(uint64_t value, Scalar from, Scalar to, bool saturate = false);

/// What an atomic leaves in memory; nothing if it only reads.
std::optional<uint64_t> atomicUpdate(kc::AtomicKind kind, Scalar type, uint64_t old, uint64_t a,
                                     uint64_t b);

/// Replaces each participant's value by its result. `lanes` is each one's second operand.
void collective(kc::CollectiveKind kind, kc::Scope scope, Scalar type, std::span<uint64_t> values,
                std::span<const uint64_t> lanes);

} // namespace kernelc::interpreter
