// What the files that define the driver's functions share.

#pragma once

#include <cstdint>
#include <mutex>
#include <string>

namespace simulator {

using Result = int;
using Pointer = std::uint64_t;

constexpr Result kInvalidValue = 1, kInvalidPtx = 218, kLaunchFailed = 719, kNotSupported = 801;

inline std::recursive_mutex turn;
inline std::string lastFault;
/// Callers ignore some results, as in destructors, so a test can also ask for this.
inline unsigned faultCount = 0;

template <class Action>
Result attempt(Result failure, Action action) {
  std::scoped_lock lock(turn);
  try {
    action();
    return 0;
  } catch (const std::exception &fault) {
    lastFault = fault.what();
    ++faultCount;
    return failure;
  }
}

template <class T>
Result give(T *place, std::type_identity_t<T> value) {
  *place = value;
  return 0;
}

} // namespace simulator
