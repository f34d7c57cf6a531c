// Measures launches on the device's clock.

#pragma once

#include "Call.h"

#include <chrono>

namespace kernelc {

/// Seconds per launch after warm-up, in ascending order. A few samples are taken however long they
/// take, and more until `budget` is spent.
std::vector<double> sampleTimes(Call &call, Kernel &launched, std::chrono::milliseconds budget);

inline double medianOf(const std::vector<double> &sorted) { return sorted[sorted.size() / 2]; }

} // namespace kernelc
