// A folder of files that many processes share without locks; docs/cache.md describes it. Nothing
// here reports a failure: an entry that cannot be read or written is simply not there.

#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kernelc::driver {

/// What the cache holds decides what code runs, so nobody else may be able to put a file there.
bool isPrivate(const std::string &folder);

/// False, with errno set, if not all of it could be written.
bool writeAll(int file, std::string_view bytes);

class DiskCache {
public:
  DiskCache(const std::string &root, uint64_t maxBytes);

  std::optional<std::string> read(const std::string &key) const;
  void write(const std::string &key, std::string_view contents) const;

private:
  /// Adds to the estimate of the folder's size, and makes room if that is past the limit.
  void charge(uint64_t bytes) const;
  /// Removes the entries that were used longest ago, and returns the size of the rest.
  uint64_t evict() const;

  std::string folder;
  uint64_t maxBytes;
};

} // namespace kernelc::driver
