#pragma once

#include "kernelc/ABI/Program.h"

#include "llvm/Support/BLAKE3.h"

#include <map>

namespace kernelc::driver {

/// A hash of everything that a result depends on, starting with this build of the compiler. Each
/// part goes in with its length, so no two sequences of parts run together into the same bytes.
class CacheKey {
public:
  CacheKey();

  CacheKey &add(std::string_view text);
  CacheKey &add(uint64_t number);
  CacheKey &add(const std::map<std::string, std::string> &definitions);
  CacheKey &add(const Capabilities &capabilities);
  CacheKey &add(const Specialization &specialization);

  /// 64 hexadecimal digits.
  std::string str() const;

  /// Without this, a key means nothing to another process.
  static bool identifiesBuild();

private:
  llvm::BLAKE3 hash;
};

} // namespace kernelc::driver
