#include "kernelc/Core/Capabilities.h"

#include <utility>

namespace kernelc {

void Capabilities::remove(std::string_view feature) {
  static constexpr std::pair<std::string_view, std::string_view> kDependents[] = {
      {"int64", "atomic.i64"},
      {"int64", "shared-atomic.i64"},
      {"f64", "atomic-add.f64"},
  };
  if (auto found = features.find(feature); found != features.end())
    features.erase(found);
  if (feature == "simd")
    limits.simdBytes = 0;
  for (auto [needed, dependent] : kDependents)
    if (needed == feature)
      remove(dependent);
}

} // namespace kernelc
