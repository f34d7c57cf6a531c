#include "kernelc/ABI/Capabilities.h"

#include "kernelc/ABI/Program.h"

#include <algorithm>
#include <utility>

namespace kernelc {

bool CapabilitySet::contains(const Capability &capability) const {
  return std::ranges::binary_search(sorted, capability);
}

std::vector<CooperativeShape> CapabilitySet::cooperativeShapes() const {
  std::vector<CooperativeShape> shapes;
  for (const Capability &capability : sorted)
    if (const auto *shape = std::get_if<CooperativeShape>(&capability))
      shapes.push_back(*shape);
  return shapes;
}

std::vector<Capability> CapabilitySet::byName() const {
  std::vector<Capability> result = sorted;
  std::ranges::sort(result, {}, [](const Capability &capability) { return nameOf(capability); });
  return result;
}

std::vector<std::string> CapabilitySet::names() const {
  std::vector<std::string> result;
  result.reserve(sorted.size());
  for (const Capability &capability : sorted)
    result.push_back(nameOf(capability));
  std::ranges::sort(result);
  return result;
}

void CapabilitySet::insert(const Capability &capability) {
  auto place = std::ranges::lower_bound(sorted, capability);
  if (place == sorted.end() || *place != capability)
    sorted.insert(place, capability);
}

void CapabilitySet::insert(std::initializer_list<Capability> capabilities) {
  for (const Capability &capability : capabilities)
    insert(capability);
}

void CapabilitySet::erase(const Capability &capability) { std::erase(sorted, capability); }

void CapabilitySet::eraseMatrixShapes() {
  std::erase_if(sorted, [](const Capability &capability) {
    return std::holds_alternative<WarpShape>(capability) ||
           std::holds_alternative<CooperativeShape>(capability);
  });
}

bool CapabilitySet::operator==(const CapabilitySet &other) const = default;

void Capabilities::remove(const Capability &capability) {
  static constexpr std::pair<Feature, Feature> kPrerequisites[] = {
#define KC_NEEDS(id, prerequisite) {Feature::id, Feature::prerequisite},
#include "kernelc/ABI/Features.def"
  };
  features.erase(capability);
  const auto *feature = std::get_if<Feature>(&capability);
  if (!feature)
    return;
  if (*feature == Feature::Simd)
    limits.simdBytes = 0;
  // A device without an amount of shared memory has the usual one below it.
  if (*feature == Feature::Shared48K)
    limits.sharedBytes = std::min(limits.sharedBytes, 32U * 1024);
  if (*feature == Feature::Shared32K)
    limits.sharedBytes = std::min(limits.sharedBytes, 16U * 1024);
  if (*feature == Feature::Matrix)
    features.eraseMatrixShapes();
  for (auto [dependent, prerequisite] : kPrerequisites)
    if (prerequisite == *feature)
      remove(dependent);
}

bool Variant::needs(Feature feature) const {
  return std::ranges::find(features, infoOf(feature).name) != features.end();
}

} // namespace kernelc
