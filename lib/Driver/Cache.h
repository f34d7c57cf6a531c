// Remembers what the compiler has worked out, in this process and on disk. See docs/cache.md.

#pragma once

#include "CacheKey.h"
#include "DiskCache.h"
#include "kernelc/ABI/Bundle.h"

namespace kernelc::driver {

/// A module's list of kernels, an instance's signature and a variant's code are each a small
/// bundle, which already has a version and a checksum.
class Cache {
public:
  /// Reads the environment. Throws KC_ERROR_USAGE if a setting makes no sense.
  explicit Cache(const Options &options);

  std::shared_ptr<const Bundle> find(const CacheKey &key) const;
  std::shared_ptr<const Bundle> insert(const CacheKey &key, Bundle bundle) const;

  /// Empty if nothing is kept on disk.
  const std::string &folder() const { return root; }

private:
  std::string root;
  bool usesMemory = false;
  std::optional<DiskCache> disk;
};

} // namespace kernelc::driver
