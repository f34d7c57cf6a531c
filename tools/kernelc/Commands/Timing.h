// Measures launches on the device's clock.

#pragma once

#include "Call.h"

#include <chrono>

namespace kernelc::cli {

/// Seconds per launch after warm-up, in ascending order. A few samples are taken however long they
/// take, and more until `budget` is spent.
std::vector<double> sampleTimes(const Device &device, const DeviceCall &call,
                                std::chrono::milliseconds budget = std::chrono::milliseconds(300));

inline double medianOf(const std::vector<double> &sorted) { return sorted[sorted.size() / 2]; }

std::string formatTime(double seconds);

} // namespace kernelc::cli
