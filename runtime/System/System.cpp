#include "System.h"

#include "kernelc/ABI/Error.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <system_error>
#include <thread>

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

namespace kernelc {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

struct CloseFile {
  void operator()(std::FILE *file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

std::string lastSystemError() { return std::generic_category().message(errno); }

/// The cores that a cgroup's time quota amounts to, or 0 without one.
unsigned quotaCores() {
  File file(std::fopen("/sys/fs/cgroup/cpu.max", "re"));
  char line[64];
  if (!file || !std::fgets(line, sizeof line, file.get()))
    return 0;
  char *rest = nullptr;
  unsigned long quota = std::strtoul(line, &rest, 10);
  unsigned long period = std::strtoul(rest, nullptr, 10);
  return period ? (quota + period - 1) / period : 0;
}

} // namespace

SharedLibrary::SharedLibrary(std::initializer_list<const char *> names) {
  std::string reason;
  for (const char *candidate : names) {
    name = candidate;
    handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (handle)
      return;
    if (const char *message = dlerror(); message && reason.empty())
      reason = message;
  }
  throw Error(KC_ERROR_NO_DEVICE, reason);
}

void *SharedLibrary::find(const char *symbol) const { return dlsym(handle, symbol); }

void *SharedLibrary::findOrThrow(const char *symbol) const {
  if (void *address = find(symbol))
    return address;
  throw Error(KC_ERROR_NO_DEVICE, std::string(name) + " is too old: it lacks " + symbol);
}

HostMemory::HostMemory(std::size_t size, Use use) : bytes(size) {
  if (size < kHugePage && use == Use::Data) {
    std::size_t padded = (size / kAlignment + 1) * kAlignment;
    start = static_cast<std::byte *>(std::aligned_alloc(kAlignment, padded));
    if (start)
      std::memset(start, 0, size);
  } else {
    std::size_t slack = size < kHugePage ? 1 : kHugePage;
    mappedBytes = size + slack;
    mapping =
        mmap(nullptr, mappedBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping != MAP_FAILED) {
      start = static_cast<std::byte *>(mapping);
      start += -reinterpret_cast<std::uintptr_t>(mapping) % slack;
      if (slack == kHugePage)
        madvise(start, size, MADV_HUGEPAGE);
    }
  }
  if (!start)
    throw Error(KC_ERROR_OUT_OF_MEMORY,
                "out of memory: cannot allocate " + std::to_string(size) + " bytes");
}

HostMemory::~HostMemory() {
  if (mapping)
    munmap(mapping, mappedBytes);
  else
    std::free(start);
}

void HostMemory::swap(HostMemory &other) noexcept {
  std::swap(start, other.start);
  std::swap(bytes, other.bytes);
  std::swap(mapping, other.mapping);
  std::swap(mappedBytes, other.mappedBytes);
}

void HostMemory::seal() {
  if (mprotect(mapping, mappedBytes, PROT_READ | PROT_EXEC) != 0)
    throw Error(KC_ERROR_UNSUPPORTED, "cannot make memory executable: " + lastSystemError());
  __builtin___clear_cache(reinterpret_cast<char *>(start), reinterpret_cast<char *>(start + bytes));
}

unsigned availableCores() {
  cpu_set_t allowed;
  unsigned cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : std::thread::hardware_concurrency();
  if (unsigned quota = quotaCores())
    cores = std::min(cores, quota);
  return std::max(cores, 1U);
}

std::uint64_t physicalMemoryBytes() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

std::size_t defaultStackBytes() {
  pthread_attr_t attributes;
  std::size_t bytes = 0;
  pthread_attr_init(&attributes);
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_destroy(&attributes);
  return bytes;
}

unsigned forkCount() {
  static unsigned count = 0;
  [[maybe_unused]] static int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

bool fileExists(const std::string &path) { return access(path.c_str(), F_OK) == 0; }

std::string readFile(const std::string &path) {
  File file(std::fopen(path.c_str(), "rbe"));
  std::string contents;
  char block[16384];
  while (file && !std::feof(file.get()) && !std::ferror(file.get())) {
    contents.append(block, std::fread(block, 1, sizeof block, file.get()));
    // The path may name something endless, such as /dev/zero.
    if (contents.size() > std::size_t{1} << 30)
      throw Error(KC_ERROR_FILE, "cannot read '" + path + "': it is larger than 1 GiB");
  }
  if (!file || std::ferror(file.get()))
    throw Error(KC_ERROR_FILE, "cannot read '" + path + "': " + lastSystemError());
  return contents;
}

} // namespace kernelc
