#pragma once

#include <stdexcept>

namespace simulator {

/// What a kernel or its caller does wrong, or what the simulator lacks. The fuzzer knows the latter
/// by the words "the simulator has no" and "the simulator needs".
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

} // namespace simulator
