#include "Vulkan.h"

#include "Instructions.h"
#include "kernelc/CodeGen/Target.h"

#include "llvm/ADT/StringExtras.h"

namespace kernelc::shader {

std::vector<Capabilities> vulkanProfiles(llvm::StringRef target, llvm::StringRef arch) {
  // These limits only decide what compiles. The runtime checks the device's own.
  Capabilities portable{.target = target.str(),
                        .limits = {.groupSize = 1024, .sharedBytes = 49152, .buffers = 32}};
  Capabilities rich = portable;
  rich.features = {
      Feature::Int8,      Feature::Int16,     Feature::Int64,           Feature::F64,
      Feature::Subgroups, Feature::AtomicI64, Feature::SharedAtomicI64, Feature::NearestEven};
  portable.arch = "portable";
  return selectProfiles({rich, portable}, arch);
}

void addVulkanTraits(Capabilities &capabilities) {
  loosenFloats(capabilities);
  capabilities.features.insert({Feature::AliasedBuffers, Feature::Fence, Feature::NarrowDivision});
  if (!capabilities.has(Feature::NearestEven))
    capabilities.features.insert({Feature::LooseRoundingF32, Feature::LooseRoundingF64});
}

LaunchStyle vulkanLaunchStyle(const Resources &resources) {
  LaunchStyle style{"storage buffers in set 0", "push constants"};
  if (resources.layout.words.size() > kMostPushedWords)
    style.words = "a storage buffer at binding " + std::to_string(resources.layout.bindings.size());
  if (!resources.features.empty())
    style.notes.push_back("Needs the device features " +
                          llvm::join(resources.features.names(), ", ") + ".");
  if (resources.needs(Feature::Subgroups))
    style.notes.emplace_back("Subgroups must be full, and of exactly 32.");
  return style;
}

} // namespace kernelc::shader
