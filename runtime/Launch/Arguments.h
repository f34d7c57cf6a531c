// Checks a launch's arguments against its kernel, with errors that name the parameter.

#pragma once

#include "Device.h"

namespace kernelc {

/// Fills in the facts, places, values and specialisation of the device's scratch, and gives the
/// grid. The facts and places point into the arguments. Needs the device's lock.
std::array<std::uint32_t, 3> checkArguments(const Kernel &kernel, Device &device,
                                            std::span<const kc_argument> arguments,
                                            const std::uint32_t *grid);

/// The default grid of a candidate of the kernel whose arguments were checked last, or nothing if
/// the candidate refuses them.
std::optional<std::array<std::uint32_t, 3>> gridIfAccepted(const Kernel &candidate,
                                                           const Device &device);

} // namespace kernelc
