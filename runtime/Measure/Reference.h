// The interpreter's results for one launch, to which those of devices are held.

#pragma once

#include "Outcome.h"

struct kc_reference {
  kc_reference(kernelc::Kernel &kernel, kernelc::Device *device,
               std::span<const kc_argument> arguments, const std::uint32_t *grid,
               const kernelc::Options &options);

  /// Valid until the next call.
  const kc_outcome &compare(kernelc::Device &device);

  const kernelc::Call given;

private:
  std::optional<double> tolerance;
  kernelc::Results expected;
  /// The kc_float_use bits of the interpreter's launch.
  std::uint32_t expectedUse = 0;
  kernelc::Outcome outcome;
  kc_outcome view = {};
};
