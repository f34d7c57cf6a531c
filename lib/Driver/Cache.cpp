#include "Cache.h"

#include <list>
#include <mutex>
#include <unordered_map>

namespace kernelc::driver {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kMemoryBytes = 32 * kMiB;
constexpr uint32_t kDefaultDiskMiB = 256;

/// Keeps the entries that were used last.
class MemoryCache {
public:
  static MemoryCache &get() {
    // Never destroyed: other threads may still be compiling when the process exits.
    static auto *const cache = new MemoryCache;
    return *cache;
  }

  std::shared_ptr<const Bundle> find(const std::string &key) {
    const std::scoped_lock lock(mutex);
    auto found = positions.find(key);
    if (found == positions.end())
      return nullptr;
    entries.splice(entries.begin(), entries, found->second);
    return entries.front().bundle;
  }

  void insert(const std::string &key, std::shared_ptr<const Bundle> bundle, uint64_t storedBytes) {
    // Roughly what the structs, the list and the map add.
    const uint64_t bytes = storedBytes + 2048;
    const std::scoped_lock lock(mutex);
    if (positions.contains(key))
      return;
    entries.push_front({key, std::move(bundle), bytes});
    positions[key] = entries.begin();
    total += bytes;
    while (total > kMemoryBytes) {
      total -= entries.back().bytes;
      positions.erase(entries.back().key);
      entries.pop_back();
    }
  }

private:
  struct Entry {
    std::string key;
    std::shared_ptr<const Bundle> bundle;
    uint64_t bytes;
  };

  std::mutex mutex;
  std::list<Entry> entries;
  std::unordered_map<std::string, std::list<Entry>::iterator> positions;
  uint64_t total = 0;
};

llvm::StringRef environment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

/// Empty if there is nowhere to keep one.
std::string cacheFolder() {
  if (const llvm::StringRef chosen = environment("KERNELC_CACHE_DIR"); !chosen.empty())
    return chosen.str();
  // The XDG specification has a relative path ignored.
  if (const llvm::StringRef base = environment("XDG_CACHE_HOME"); base.starts_with("/"))
    return (base + "/kernelc").str();
  const llvm::StringRef home = environment("HOME");
  return home.starts_with("/") ? (home + "/.cache/kernelc").str() : "";
}

uint64_t diskLimit() {
  const llvm::StringRef setting = environment("KERNELC_CACHE_MIB");
  uint32_t mebibytes = kDefaultDiskMiB;
  if (!setting.empty() && setting.getAsInteger(10, mebibytes))
    throw Error(KC_ERROR_USAGE,
                ("KERNELC_CACHE_MIB is '" + setting + "', and must be a whole number").str());
  return mebibytes * kMiB;
}

} // namespace

Cache::Cache(const Options &options) {
  const llvm::StringRef setting = environment("KERNELC_CACHE");
  if (!llvm::is_contained({"", "0", "1", "memory", "disk"}, setting))
    throw Error(KC_ERROR_USAGE,
                ("KERNELC_CACHE is '" + setting + "', and must be 0, 1, memory or disk").str());
  if (!options.diskCache || setting == "0")
    return;
  usesMemory = setting != "disk";
  if (setting != "memory")
    root = cacheFolder();
  if (!root.empty() && CacheKey::identifiesBuild())
    disk.emplace(root, diskLimit());
}

std::shared_ptr<const Bundle> Cache::find(const CacheKey &key) const {
  const std::string name = key.str();
  if (auto found = usesMemory ? MemoryCache::get().find(name) : nullptr)
    return found;
  const std::optional<std::string> stored = disk ? disk->read(name) : std::nullopt;
  if (!stored)
    return nullptr;
  try {
    auto bundle = std::make_shared<const Bundle>(Bundle::read(*stored, name));
    if (usesMemory)
      MemoryCache::get().insert(name, bundle, stored->size());
    return bundle;
  } catch (const Error &) {
    // It is corrupt. The caller compiles again, and that replaces it.
    return nullptr;
  }
}

std::shared_ptr<const Bundle> Cache::insert(const CacheKey &key, Bundle bundle) const {
  auto shared = std::make_shared<const Bundle>(std::move(bundle));
  if (!usesMemory && !disk)
    return shared;
  const std::string name = key.str();
  const std::string stored = shared->write();
  if (usesMemory)
    MemoryCache::get().insert(name, shared, stored.size());
  if (disk)
    disk->write(name, stored);
  return shared;
}

} // namespace kernelc::driver
