#include "DiskCache.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = llvm::sys::fs;

namespace kernelc::driver {
namespace {

/// A new format takes a new folder.
constexpr const char *kFormatFolder = "/v1";
constexpr llvm::StringLiteral kExtension = ".entry";
/// Files take up whole blocks.
constexpr uint64_t kBlockBytes = 4096;

} // namespace

bool isPrivate(const std::string &folder) {
  struct stat status = {};
  return stat(folder.c_str(), &status) == 0 && (status.st_mode & S_IWOTH) == 0 &&
         (status.st_uid == geteuid() || status.st_uid == 0);
}

bool writeAll(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR)
      return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

DiskCache::DiskCache(const std::string &root, uint64_t maxBytes)
    : folder(root + kFormatFolder), maxBytes(maxBytes) {}

std::optional<std::string> DiskCache::read(const std::string &key) const {
  const std::string path = (folder + "/" + key + kExtension).str();
  if (!isPrivate(folder) || !fs::is_regular_file(path))
    return std::nullopt;
  // Volatile, so not mapped: a file that someone truncates must not raise SIGBUS.
  auto file = llvm::MemoryBuffer::getFile(path, /*IsText=*/false, /*RequiresNullTerminator=*/true,
                                          /*IsVolatile=*/true);
  if (!file)
    return std::nullopt;
  // The key inside shows up an entry that has been copied over another.
  llvm::StringRef contents = (*file)->getBuffer();
  if (!contents.consume_front(key + "\n"))
    return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return contents.str();
}

void DiskCache::write(const std::string &key, std::string_view contents) const {
  const uint64_t bytes = llvm::alignTo(key.size() + 1 + contents.size(), kBlockBytes);
  if (bytes > maxBytes || fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all) ||
      !isPrivate(folder))
    return;

  // Readers see a whole entry or none. What a killed process leaves is evicted in its turn.
  std::string temporary = (folder + "/partial-XXXXXX" + kExtension).str();
  const int file = mkostemps(temporary.data(), kExtension.size(), O_CLOEXEC);
  if (file < 0)
    return;
  const bool isWritten = writeAll(file, key + "\n") && writeAll(file, contents);
  if (close(file) == 0 && isWritten && !fs::rename(temporary, folder + "/" + key + kExtension))
    charge(bytes);
  else
    unlink(temporary.c_str());
}

/// The file "usage" has one byte for each block in use. Appending is atomic, so a write costs the
/// same however many entries there are, and only an eviction has to list them.
void DiskCache::charge(uint64_t bytes) const {
  const int usage = open((folder + "/usage").c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC,
                         S_IRUSR | S_IWUSR);
  if (usage < 0) {
    evict();
    return;
  }
  const llvm::scope_exit closeUsage([&] { close(usage); });
  const bool isCounted = writeAll(usage, std::string(bytes / kBlockBytes, '\0'));
  const uint64_t estimate = lseek(usage, 0, SEEK_END) * kBlockBytes;
  // If the count is new, it may have been deleted from a full folder.
  if (!isCounted || estimate > maxBytes || estimate == bytes)
    std::ignore = ftruncate(usage, static_cast<off_t>(evict() / kBlockBytes));
}

uint64_t DiskCache::evict() const {
  struct Entry {
    llvm::sys::TimePoint<> used;
    uint64_t bytes;
    std::string path;
  };
  std::vector<Entry> entries;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    const auto status = file->status();
    if (!status || !llvm::StringRef(file->path()).ends_with(kExtension))
      continue;
    entries.push_back({status->getLastModificationTime(),
                       llvm::alignTo(status->getSize(), kBlockBytes), file->path()});
    total += entries.back().bytes;
  }
  if (total <= maxBytes)
    return total;

  // Go well below the limit, so that the next eviction is far off.
  std::ranges::sort(entries, {}, &Entry::used);
  for (const Entry &entry : entries) {
    if (total <= maxBytes / 4 * 3)
      break;
    unlink(entry.path.c_str());
    total -= entry.bytes;
  }
  return total;
}

} // namespace kernelc::driver
