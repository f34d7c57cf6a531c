#include "Files.h"

#include "Failure.h"
#include "Text.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cctype>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <set>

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

void produceInto(const Descriptor &file, const std::string &path,
                 const std::function<void(const Write &)> &produce) {
  if (file.number < 0)
    throw writeFailure(path);
  produce([&](std::string_view contents) {
    while (!contents.empty()) {
      ssize_t written = write(file.number, contents.data(), contents.size());
      if (written < 0 && errno != EINTR)
        throw writeFailure(path);
      contents.remove_prefix(std::max<ssize_t>(written, 0));
    }
  });
}

bool isStandardOutput(const struct stat &file) {
  struct stat output{};
  return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev &&
         output.st_ino == file.st_ino;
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

/// Empty if the way there cannot be followed.
fs::path placeOf(const std::string &path) {
  std::error_code error;
  return fs::weakly_canonical(fs::absolute(resolveLinks(path), error), error);
}

} // namespace

OutputFiles::OutputFiles(const std::vector<std::string> &updated) {
  // A lock on the file itself would stay with the old one. Every process locks in one order.
  std::set<fs::path> folders;
  for (const std::string &path : updated)
    folders.insert(folderOf(placeOf(path)));
  for (const fs::path &folder : folders)
    flock(lockedFolders.emplace_back(open(folder.c_str(), O_RDONLY | O_CLOEXEC)).number, LOCK_EX);
}

OutputFiles::~OutputFiles() {
  for (const Pending &file : pending)
    removeTemporary(temporaries[file.slot]);
}

void OutputFiles::add(const std::string &path, std::string_view contents) {
  add(path, [&](const Write &write) { write(contents); });
}

void OutputFiles::add(const std::string &path, const std::function<void(const Write &)> &produce) {
  checkWritable(path);
  struct stat old{};
  bool existed = stat(path.c_str(), &old) == 0;
  // /dev/stdout may lead to a file that the shell appends to.
  if (existed && isStandardOutput(old)) {
    flushStandardOutput();
    return produceInto(Descriptor(dup(STDOUT_FILENO)), path, produce);
  }
  // A pipe or a device can only be written to, not replaced.
  if (existed && !S_ISREG(old.st_mode))
    return produceInto(Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC)), path, produce);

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
  produceInto(file, path, produce);
  // Some file systems report a full disk only when they are made to flush.
  if (fsync(file.number) != 0 && errno != EINVAL)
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

bool isRegularFile(const std::string &path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

bool isSamePlace(const std::string &first, const std::string &second) {
  fs::path place = placeOf(first);
  return !place.empty() && place == placeOf(second);
}

bool isSameFile(const std::string &first, const std::string &second) {
  std::error_code error;
  return isRegularFile(first) && fs::equivalent(first, second, error);
}

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }

void flushStandardOutput() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout))
    throw Failure(std::string("cannot write to standard output: ") + std::strerror(errno));
}

bool standardOutputIsTerminal() { return isatty(STDOUT_FILENO); }

} // namespace kernelc::cli
