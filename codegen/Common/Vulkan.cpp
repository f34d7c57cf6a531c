#include "Vulkan.h"

#include "Instructions.h"

#include "llvm/ADT/StringExtras.h"

namespace kernelc::shader {

std::vector<Capabilities> vulkanProfiles(llvm::StringRef target, llvm::StringRef arch) {
  // These limits only decide what compiles. The runtime checks the device's own.
  Capabilities portable{.target = target.str(),
                        .limits = {.groupSize = 1024, .sharedBytes = 49152, .buffers = 32}};
  Capabilities rich = portable;
  rich.features = {
      "int8",        "int16", "int64", "f64", "subgroups", "atomic.i64", "shared-atomic.i64",
      "nearest-even"};
  portable.arch = "portable";
  if (arch.empty())
    return {rich, portable};
  if (arch == portable.arch)
    return {portable};
  return {};
}

void addVulkanTraits(Capabilities &capabilities) {
  loosenFloats(capabilities);
  capabilities.features.insert({"aliased-buffers", "fence", "narrow-division"});
  if (!capabilities.has("nearest-even"))
    capabilities.features.insert({"loose-rounding.f32", "loose-rounding.f64"});
}

LaunchStyle vulkanLaunchStyle(const Resources &resources) {
  LaunchStyle style{"storage buffers in set 0", "push constants"};
  if (resources.layout.words.size() > kMostPushedWords)
    style.words = "a storage buffer at binding " + std::to_string(resources.layout.bindings.size());
  if (!resources.features.empty())
    style.notes.push_back("Needs the device features " + llvm::join(resources.features, ", ") +
                          ".");
  if (resources.needs("subgroups"))
    style.notes.emplace_back("Subgroups must be full, and of exactly 32.");
  return style;
}

} // namespace kernelc::shader
