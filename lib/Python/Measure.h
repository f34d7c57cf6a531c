// Lends the arguments of a Python call to code that only reads them, in place of a launch.

#pragma once

#include "Support.h"

#include <functional>
#include <span>

namespace kernelc::python {

using Work = std::function<kc_status()>;

struct LentCall {
  kc_kernel *kernel;
  kc_device *device;
  std::span<const kc_argument> arguments;
  /// Null for the kernel's default.
  const std::uint32_t *grid;
  /// Calls the C API as call() does, in the order of the arrays' streams.
  std::function<void(const Work &)> run;
};

using Borrower = std::function<void(const LentCall &)>;

/// Takes the arguments as a call of `self`, the package's Kernel, does. They are valid until
/// `borrower` returns. No copy of one is written back, and PyTorch is told of no write.
void lendCall(nb::handle self, const nb::tuple &positional, const nb::dict &keywords,
              const Borrower &borrower);

void bindMeasure(nb::module_ &module);

} // namespace kernelc::python
