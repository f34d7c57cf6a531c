#include "Files.h"

#include "Api.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cctype>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>

namespace fs = std::filesystem;

namespace kernelc::cli {
namespace {

/// The temporary files that exist, in storage that a signal handler on any thread may read.
struct Temporary {
  std::atomic<bool> exists;
  char path[PATH_MAX];
};
constexpr std::size_t kMaxTemporaries = 256;
Temporary temporaries[kMaxTemporaries];

void removeTemporary(Temporary &temporary) {
  if (temporary.exists)
    unlink(temporary.path);
  temporary.exists = false;
}

void onSignal(int number) {
  for (Temporary &temporary : temporaries)
    removeTemporary(temporary);
  constexpr std::string_view kMessage = "kernelc: interrupted\n";
  if (number != SIGPIPE)
    std::ignore = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  // Dying by the signal itself tells a calling shell to stop too.
  std::signal(number, SIG_DFL);
  std::raise(number);
}

Failure writeFailure(const std::string &path, int error = errno) {
  return Failure("cannot write " + quote(path) + ": " + std::strerror(error));
}

class Descriptor {
public:
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }

  const int number;
};

bool writeAll(const Descriptor &file, std::string_view contents) {
  while (file.number >= 0 && !contents.empty()) {
    ssize_t written = write(file.number, contents.data(), contents.size());
    if (written < 0 && errno != EINTR)
      return false;
    contents.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return file.number >= 0;
}

/// Follows symbolic links, also to a file that is not there yet, so that they stay links.
fs::path resolveLinks(fs::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, error); ++links)
    path = path.parent_path() / fs::read_symlink(path, error);
  return path;
}

fs::path folderOf(const fs::path &path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

} // namespace

InputFile::InputFile(const std::string &path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0)
    throw Failure(std::strerror(errno));
  if (S_ISREG(status.st_mode) && status.st_size > 0) {
    void *address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
    if (address != MAP_FAILED) {
      mapped = {static_cast<const char *>(address), static_cast<std::size_t>(status.st_size)};
      return;
    }
  }
  char chunk[1 << 16];
  while (ssize_t count = read(file.number, chunk, sizeof chunk)) {
    if (count < 0 && errno != EINTR)
      throw Failure(std::strerror(errno));
    streamed.append(chunk, std::max<ssize_t>(count, 0));
  }
}

InputFile::~InputFile() {
  if (!mapped.empty())
    munmap(const_cast<char *>(mapped.data()), mapped.size());
}

OutputFiles::~OutputFiles() {
  for (const Pending &file : pending)
    removeTemporary(temporaries[file.slot]);
}

void OutputFiles::add(const std::string &path, std::string_view contents) {
  checkWritable(path);
  struct stat old{};
  bool existed = stat(path.c_str(), &old) == 0;
  // A pipe or a device can only be written to, not replaced.
  if (existed && !S_ISREG(old.st_mode)) {
    Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (!writeAll(stream, contents))
      throw writeFailure(path);
    return;
  }

  std::size_t slot = 0;
  while (slot < kMaxTemporaries && temporaries[slot].exists)
    ++slot;
  if (slot == kMaxTemporaries)
    throw writeFailure(path, EMFILE);
  fs::path destination = resolveLinks(path);
  Temporary &temporary = temporaries[slot];
  if (std::snprintf(temporary.path, PATH_MAX, "%s/.kernelc-%d-%zu.tmp",
                    folderOf(destination).c_str(), getpid(), slot) >= PATH_MAX)
    throw writeFailure(path, ENAMETOOLONG);
  temporary.exists = true;
  pending.push_back({destination, slot});

  unlink(temporary.path); // Left by a process of the same number that was killed.
  Descriptor file(open(temporary.path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.number >= 0 && existed)
    fchmod(file.number, old.st_mode & 0777);
  // Some file systems report a full disk only when they are made to flush.
  if (!writeAll(file, contents) || (fsync(file.number) != 0 && errno != EINVAL))
    throw writeFailure(path);
}

void OutputFiles::commit() {
  for (const Pending &file : pending) {
    if (std::rename(temporaries[file.slot].path, file.destination.c_str()) != 0)
      throw writeFailure(file.destination);
    temporaries[file.slot].exists = false;
  }
  pending.clear();
}

void checkWritable(const std::string &path) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode))
      throw writeFailure(path, EISDIR);
    if (access(path.c_str(), W_OK) != 0)
      throw writeFailure(path);
    if (!S_ISREG(status.st_mode))
      return;
  } else if (errno != ENOENT) {
    throw writeFailure(path);
  }
  if (access(folderOf(resolveLinks(path)).c_str(), W_OK) != 0)
    throw writeFailure(path);
}

void handleSignals() {
  // A signal that the caller ignores, as nohup does, stays ignored.
  for (int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE})
    if (std::signal(number, onSignal) == SIG_IGN)
      std::signal(number, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

std::string extensionOf(const std::string &path) {
  std::string extension = fs::path(path).extension();
  for (char &letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
}

bool pathExists(const std::string &path) { return access(path.c_str(), F_OK) == 0; }

bool isSameFile(const std::string &first, const std::string &second) {
  std::error_code error;
  fs::path place = fs::weakly_canonical(fs::absolute(first, error), error);
  return !error && place == fs::weakly_canonical(fs::absolute(second, error), error);
}

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void flushStandardOutput() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout))
    throw Failure(std::string("cannot write to standard output: ") + std::strerror(errno));
}

bool standardOutputIsTerminal() { return isatty(STDOUT_FILENO); }

} // namespace kernelc::cli
