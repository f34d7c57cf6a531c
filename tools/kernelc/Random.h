// The sources `random:` and `normal:`, made by the kernels of std/random.kc.

#pragma once

#include "Array.h"

namespace kernelc::cli {

/// Philox bits, masked so that no float is NaN or infinite.
void fillRandom(Array &array, std::uint64_t seed);
/// Floats with mean 0 and variance 1.
void fillNormal(Array &array, std::uint64_t seed);

} // namespace kernelc::cli
