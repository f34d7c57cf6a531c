// What SPIR-V and GLSL have in common, since both run on Vulkan.

#pragma once

#include "LaunchComment.h"
#include "Resources.h"

namespace kernelc::shader {

/// Vulkan promises 128 bytes of push constants.
constexpr size_t kMostPushedWords = 32;

/// A desktop GPU, and then one with no optional feature.
std::vector<Capabilities> vulkanProfiles(llvm::StringRef target, llvm::StringRef arch);

LaunchStyle vulkanLaunchStyle(const Resources &resources);

/// What SPIR-V and GLSL both have and lack.
void addVulkanTraits(Capabilities &capabilities);

} // namespace kernelc::shader
