// Connects a kernel on a device with its stored tuned result. See docs/tuning.md.

#pragma once

#include "Trial.h"
#include "kernelc/ABI/TuningStore.h"

namespace kernelc {

/// A kernel's stored candidate on one device, and the sizes at which it has been checked. Every
/// method needs the device's lock.
class Winner {
public:
  /// Null if there is none that the device may use and can load.
  static std::shared_ptr<Winner> find(const Kernel &defaults, Device &device);

  Winner(Kernel &kernel, Trial trial);

  /// Whether it gives the results of `defaults` at the sizes of `arguments`, which must be the last
  /// that were checked, and are again on return. At new sizes this may run a trial, and wait.
  /// It throws only what the caller must hear of: an interrupt, or a failure of other work.
  bool isProvenFor(Kernel &defaults, Device &device, std::span<const kc_argument> arguments);

  /// The defaults own it.
  Kernel &kernel;

private:
  void readSizes(const LaunchScratch &scratch);

  Trial trial;
  /// For each word of the values and tensors, the bits that are integers.
  std::vector<std::uint32_t> integerBits;
  /// All that may decide how the work of the current launch is divided. A member, so that a launch
  /// allocates nothing.
  std::vector<std::uint32_t> sizes;
  std::map<std::vector<std::uint32_t>, Trial::Verdict> verdicts;
  std::uint64_t trials = 0;
  std::uint64_t unprovenLaunches = 0;
};

/// kc_kernel_set_tuned. A result with no constants forgets the stored one.
void storeTuned(const Kernel &kernel, Device &device, const TuningResult &result);

/// Under `--remarks`, says why `kernel` runs without its tuned result.
void remarkUntuned(const Kernel &kernel, const Device &device, std::string_view why);

} // namespace kernelc
