#include "kernelc/ABI/Capabilities.h"

#include "Support.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace kernelc {

static constexpr std::string_view kCooperativePrefix = "matrix.cooperative.";

std::string CooperativeShape::feature() const {
  return format("{}{}.{}x{}x{}.{}", {kCooperativePrefix, type, rows, columns, depth, lanes});
}

std::optional<CooperativeShape> CooperativeShape::fromFeature(std::string_view feature) {
  std::size_t typeEnd = feature.find('.', kCooperativePrefix.size());
  if (!feature.starts_with(kCooperativePrefix) || typeEnd == std::string_view::npos)
    return std::nullopt;
  CooperativeShape shape{std::string(feature.substr(0, typeEnd).substr(kCooperativePrefix.size()))};
  const char *next = feature.begin() + typeEnd;
  for (unsigned *number : {&shape.rows, &shape.columns, &shape.depth, &shape.lanes})
    if (next != feature.end())
      next = std::from_chars(next + 1, feature.end(), *number).ptr;
  return shape.feature() == feature ? std::optional(shape) : std::nullopt;
}

void Capabilities::remove(std::string_view feature) {
  static constexpr std::pair<std::string_view, std::string_view> kDependents[] = {
      {"int64", "atomic.i64"},
      {"int64", "shared-atomic.i64"},
      {"f64", "atomic-add.f64"},
      {"subgroups", "matrix"},
  };
  if (auto found = features.find(feature); found != features.end())
    features.erase(found);
  if (feature == "simd")
    limits.simdBytes = 0;
  // A device without an amount of shared memory has the usual one below it.
  if (feature == "shared-48k")
    limits.sharedBytes = std::min(limits.sharedBytes, 32U * 1024);
  if (feature == "shared-32k")
    limits.sharedBytes = std::min(limits.sharedBytes, 16U * 1024);
  if (feature == "matrix")
    std::erase_if(features, [](const std::string &name) { return name.starts_with("matrix."); });
  for (auto [needed, dependent] : kDependents)
    if (needed == feature)
      remove(dependent);
}

} // namespace kernelc
