// Decides whether one launch's results are as good as another's, by the rules of docs/cli.md. This
// needs only the C API, so `verify`, `tune` and the runtime's check of a tuned kernel share it.

#pragma once

#include "kernelc/ABI/Elements.h"

#include <optional>

namespace kernelc {

/// What results must meet.
struct Standard {
  /// Any NaN is as good as another.
  bool freeNaNs = false;
  /// Relative to a value's magnitude plus the median of its buffer; none for equal bits.
  std::optional<double> tolerance;
  /// The share of a buffer's integers that may differ.
  double integerShare = 0;

  /// For a specialised kernel with these kc_float_use bits on two devices. `roundsAlike` says that
  /// both do the same IEEE 754 operations in the same order. `tolerance` replaces the mode's.
  static Standard acrossDevices(const kc_kernel *kernel, std::uint32_t floatUse, bool roundsAlike,
                                std::optional<double> tolerance);
  /// For the same with other constants, on one device.
  static Standard acrossConstants(const kc_kernel *kernel, std::uint32_t floatUse,
                                  std::optional<double> tolerance);
};

/// How two arrays differ.
struct Comparison {
  /// Each holds `length` elements of `type`.
  Comparison(const kc_type *type, std::uint64_t length, std::string_view expected,
             std::string_view actual, const Standard &standard);

  bool passes() const { return wrongFloats == 0 && integersPass; }

  /// Counts of scalars.
  std::uint64_t values = 0, wrongIntegers = 0, wrongFloats = 0, otherNaNs = 0, closeFloats = 0;
  /// Whether the wrong integers are within the standard's share.
  bool integersPass = true;
  /// The index of an element.
  std::optional<std::uint64_t> firstWrong;
  /// The least that would pass the wrong floats; infinite if none would.
  double neededTolerance = 0;
};

} // namespace kernelc
