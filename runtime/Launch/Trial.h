// Compares a tuned candidate with the defaults at the sizes of one launch. Both run on copies, so
// the caller's buffers are only read, and nothing is printed or recorded.

#pragma once

#include "Device.h"
#include "kernelc/ABI/Comparison.h"

namespace kernelc {

struct Trial {
  enum class Verdict : std::uint8_t { Unknown, Agrees, Differs };

  struct Outcome {
    Verdict verdict;
    /// Set unless they agree.
    std::string reason;
  };

  /// Whether the device is free to run one now, and there is data to run it on.
  bool isPossible(const Device &device) const;

  /// Needs the device's lock, and `arguments` to be the last that were checked. Waits, and leaves
  /// other arguments in the device's scratch.
  Outcome run(Kernel &defaults, Kernel &candidate, Device &device,
              std::span<const kc_argument> arguments) const;

  Standard standard;
  /// As in Behavior, for either kernel.
  bool trustsData = true;
};

} // namespace kernelc
