// Instances of the kernels and recipes of .kc source.

#pragma once

#include "Cache.h"
#include "kernelc/IRGen/Instantiate.h"

namespace kernelc::driver {

/// What an instance shares with the parts that it launches.
struct SourceContext {
  std::shared_ptr<const Source> source;
  /// Of the source's text.
  CacheKey key;
  Cache cache;
  Options options;
};

/// Both throw KC_ERROR_SOURCE if the source is at fault.
std::shared_ptr<Instance> createKernel(const SourceContext &context, const KernelRequest &request);
/// `depth` counts the recipes that launch this one.
std::shared_ptr<Instance> createRecipe(const SourceContext &context, const KernelRequest &request,
                                       unsigned depth = 0);

} // namespace kernelc::driver
