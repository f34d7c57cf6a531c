// Connects a kernel on a device with its stored tuned result. See docs/tuning.md.

#pragma once

#include "Device.h"
#include "kernelc/Core/TuningStore.h"

namespace kernelc {

/// The stored candidate, or null if there is none that the device can load. Needs the device's
/// lock.
Kernel *findTuned(const Kernel &kernel, Device &device);

/// kc_kernel_set_tuned.
void storeTuned(const Kernel &kernel, Device &device, const Definitions *constants);

/// Under `--remarks`, says why `kernel` runs without its tuned result.
void remarkUntuned(const Kernel &kernel, const Device &device, const Error &why);

} // namespace kernelc
