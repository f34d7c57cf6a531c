#pragma once

#include "Device.h"

namespace kernelc {

enum class LaunchAction : std::uint8_t { Prepare, Run };

/// Where a launch that names no device runs.
Device &deviceOfBuffers(const Kernel &kernel, std::span<const kc_argument> arguments);

/// kc_kernel_launch and kc_kernel_prepare.
void launch(Kernel &kernel, Device *device, std::span<const kc_argument> arguments,
            const std::uint32_t *grid, LaunchAction action);

} // namespace kernelc
