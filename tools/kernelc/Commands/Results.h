// Gets a launch's results, and says how they differ from another's.

#pragma once

#include "Call.h"
#include "kernelc/ABI/Comparison.h"

namespace kernelc::cli {

/// The `mut` buffers after one launch on fresh copies of the arguments, by argument; the other
/// entries have no type. `candidate` is as for DeviceCall.
std::vector<Array> resultsOn(const Device &device, const Call &call, const Kernel &candidate = {});

struct Differences {
  /// Says where the standard is not met. Empty if it is.
  std::string fault;
  /// How many values differ in a way that it allows.
  std::uint64_t integers = 0, floats = 0, nans = 0;
};

/// `reference` names where `expected` came from.
Differences compareResults(const Call &call, const std::vector<Array> &expected,
                           const std::vector<Array> &actual, Standard standard,
                           const std::string &reference);

} // namespace kernelc::cli
