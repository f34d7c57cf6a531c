#include "Device.h"

#include "ABI/Support.h"
#include "Graph.h"
#include "Kernel.h"
#include "Recipe.h"
#include "Tuning.h"

#include <algorithm>

using namespace kernelc;

namespace {

std::unique_ptr<Driver> hideFeatures(std::unique_ptr<Driver> driver, const Options &options) {
  for (Feature feature : options.without)
    driver->info.capabilities.remove(feature);
  return driver;
}

} // namespace

DeviceDescription::DeviceDescription(std::string deviceName, const DeviceInfo &info)
    : name(std::move(deviceName)) {
  const Capabilities &capabilities = info.capabilities;
  features = capabilities.features.names();
  for (const std::string &feature : features) {
    featureNames.push_back(feature.c_str());
    appendItem(featureList, feature, ",");
  }
  view = {.name = name.c_str(),
          .description = info.description.c_str(),
          .target = capabilities.target.c_str(),
          .arch = capabilities.arch.c_str(),
          .features = featureList.c_str(),
          .is_gpu = info.kind < DeviceInfo::Kind::Processor,
          .max_group_size = capabilities.limits.groupSize,
          .max_shared_bytes = capabilities.limits.sharedBytes,
          .max_view_bytes = info.maxBindingBytes,
          .feature_names = featureNames.data(),
          .feature_count = featureNames.size()};
}

kc_device::kc_device(std::string name, std::unique_ptr<Driver> openDriver, Options openOptions)
    : mutex(openDriver->survivesFork()), driver(hideFeatures(std::move(openDriver), openOptions)),
      options(std::move(openOptions)), description(std::move(name), driver->info) {}

kc_device::~kc_device() = default;

Graph *kc_device::findRecording() const {
  auto found = std::ranges::find(recordings, std::this_thread::get_id(), &Graph::recorder);
  return found == recordings.end() ? nullptr : *found;
}

kc_device::KernelCode &kc_device::entryFor(const Kernel &kernel) {
  auto known = loaded.find(kernel.id);
  if (known == loaded.end()) {
    std::erase_if(loaded, [](const auto &entry) { return entry.second.kernel.expired(); });
    known = loaded.try_emplace(kernel.id, kernel.lifetime).first;
  }
  return known->second;
}

Winners *kc_device::tunedFor(const Kernel &kernel) {
  KernelCode &entry = entryFor(kernel);
  if (std::uint64_t revision = Winners::revision; entry.tunedRevision != revision) [[unlikely]] {
    entry.tuned = Winners::find(kernel, *this, entry.tuned.get());
    entry.tunedRevision = revision;
  }
  return entry.tuned.get();
}

const std::shared_ptr<LoadedCode> &kc_device::codeFor(const Kernel &kernel,
                                                      const Specialization &launch) {
  auto &variants = entryFor(kernel).variants;
  for (const auto &[specialization, code] : variants)
    if (specialization == launch)
      return code;

  ForkBarrier compiling;
  auto code = std::make_shared<LoadedCode>();
  code->signature = kernel.instance->signature;
  code->variant = kernel.instance->variantFor(driver->info.capabilities, launch);
  // One variant of a bundle may serve several kinds of launch.
  for (const auto &[specialization, other] : variants)
    if (other->variant.specialization == code->variant.specialization &&
        other->variant.code == code->variant.code)
      return variants.emplace_back(launch, std::shared_ptr(other)).second;
  code->hasLog = std::ranges::count(code->variant.layout.bindings, Layout::kLogBinding);
  if (code->variant.plan)
    code->recipe = std::make_shared<Recipe>(kernel, *code->variant.plan);
  else
    code->executable = driver->load(code->signature, code->variant);
  return variants.emplace_back(launch, std::move(code)).second;
}
