// Decides whether one launch's results are as good as another's. docs/cli.md gives the rules.

#pragma once

#include "Call.h"

namespace kernelc::cli {

/// The kinds of float operation in a kernel, which decide what its mode promises.
struct FloatUse {
  /// Operations that IEEE 754 defines to the last bit.
  bool arithmetic = false;
  /// Functions with an error bound, and `mul_add`, which may or may not fuse.
  bool approximations = false;
  /// Sums in an order that the device picks.
  bool atomicSums = false;
};

FloatUse findFloatUse(kc_kernel *instance);

/// What results must meet.
struct Standard {
  /// Any NaN is as good as another.
  bool freeNaNs = false;
  /// Relative to a value's magnitude plus the median of its buffer; none for equal bits.
  std::optional<double> tolerance;
  /// The share of a buffer's integers that may differ.
  double integerShare = 0;
};

/// `roundsAlike` says that both launches do the same IEEE 754 operations in the same order.
Standard standardFor(const Invocation &invocation, std::string_view mode, FloatUse use,
                     bool roundsAlike);

/// The `mut` buffers after one launch on fresh copies of the arguments, by argument; the other
/// entries have no type. `candidate` is as for DeviceCall.
std::vector<Array> resultsOn(kc_device *device, const Call &call, kc_kernel *candidate = nullptr);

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
