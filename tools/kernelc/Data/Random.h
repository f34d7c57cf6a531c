// The sources `random:` and `normal:`, made by the kernels of std/random.kc.

#pragma once

#include "Types.h"

namespace kernelc::cli {

/// Philox bits, masked so that no float is NaN or infinite.
std::string randomElements(const kc_type *type, std::uint64_t length, std::uint64_t seed);
/// Floats with mean 0 and variance 1.
std::string normalElements(const kc_type *type, std::uint64_t length, std::uint64_t seed);

} // namespace kernelc::cli
