// The language's casts to and from its float types, on the host.

#pragma once

#include "kernelc/ABI/Type.h"

namespace kernelc {

std::uint64_t encodeFloat(Scalar type, double value);
double decodeFloat(Scalar type, std::uint64_t bits);

/// Rounds once, where a cast by way of f64 would round twice.
std::uint64_t encodeIntegerAsFloat(Scalar type, __int128_t integer);

} // namespace kernelc
