// Libraries, memory, cores and files. This folder holds every call that the native runtime makes to
// the operating system, and utils/check-layers keeps its headers out of the others.

#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

namespace kernelc {

/// A driver's shared library. It is never unloaded: drivers leave threads and handlers behind.
class SharedLibrary {
public:
  /// Opens the first that exists, or throws KC_ERROR_NO_DEVICE.
  explicit SharedLibrary(std::initializer_list<const char *> names);

  /// Null if the library lacks it.
  void *find(const char *symbol) const;

  /// Throws KC_ERROR_NO_DEVICE if the library lacks it.
  template <class Function>
  void require(Function *&function, const char *symbol) const {
    function = reinterpret_cast<Function *>(findOrThrow(symbol));
  }

private:
  void *findOrThrow(const char *symbol) const;

  void *handle = nullptr;
  const char *name = nullptr;
};

/// Zeroed memory at a multiple of 256 bytes, on huge pages if it is large.
class HostMemory {
public:
  enum class Use : std::uint8_t { Data, Code };

  HostMemory() = default;
  /// Throws KC_ERROR_OUT_OF_MEMORY. For code it is whole pages.
  explicit HostMemory(std::size_t bytes, Use use = Use::Data);
  HostMemory(HostMemory &&other) noexcept { swap(other); }
  HostMemory &operator=(HostMemory &&other) noexcept {
    swap(other);
    return *this;
  }
  ~HostMemory();

  std::byte *data() const { return start; }
  std::size_t size() const { return bytes; }
  /// Makes code executable, and no longer writable.
  void seal();

private:
  void swap(HostMemory &other) noexcept;

  std::byte *start = nullptr;
  std::size_t bytes = 0;
  void *mapping = nullptr;
  std::size_t mappedBytes = 0;
};

/// The cores that this process may run on, within its container's quota.
unsigned availableCores();

std::uint64_t physicalMemoryBytes();

/// The stack that a new thread gets, unless it asks for another.
std::size_t defaultStackBytes();

/// Changes in the child of a fork, which has lost all threads but one.
unsigned forkCount();

bool fileExists(const std::string &path);

/// Throws KC_ERROR_FILE.
std::string readFile(const std::string &path);

} // namespace kernelc
