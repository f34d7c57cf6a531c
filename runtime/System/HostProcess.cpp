#include "HostProcess.h"

#include "kernelc/ABI/Error.h"
#include "kernelc/System/Interrupt.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <system_error>

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

namespace kernelc::bridge {
namespace {

namespace fs = std::filesystem;

/// Where the host finds its ends of the socket and the lifeline.
constexpr int kHostSocket = 3;
constexpr int kHostLifeline = 4;

std::string environment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

fs::path folderOfThisLibrary() {
  Dl_info library{};
  std::error_code error;
  dladdr(reinterpret_cast<void *>(&folderOfThisLibrary), &library);
  fs::path path = fs::canonical(library.dli_fname ? library.dli_fname : "", error);
  return (error ? fs::canonical("/proc/self/exe", error) : path).parent_path();
}

fs::path findScript() {
  std::vector<fs::path> folders = {environment("KERNELC_BRIDGE")};
  if (folders.front().empty()) {
    // A prefix, a prefix with a folder for each architecture, and a Python package.
    fs::path library = folderOfThisLibrary();
    folders = {library / "../share/kernelc", library / "../../share/kernelc",
               library / "share/kernelc"};
  }
  std::error_code error;
  for (const fs::path &folder : folders)
    if (fs::exists(folder / "host.mjs", error))
      return (folder / "host.mjs").lexically_normal();
  throw Error(KC_ERROR_NO_DEVICE, "there is no host.mjs in " +
                                      folders.front().lexically_normal().string() +
                                      "; it is built when Node and npm's registry are at hand");
}

std::string findNode(const fs::path &script) {
  if (std::string chosen = environment("KERNELC_NODE"); !chosen.empty())
    return chosen;
  fs::path beside = script.parent_path() / "node";
  return access(beside.c_str(), X_OK) == 0 ? beside.string() : "node";
}

[[noreturn]] void throwSystemError(const std::string &action, int number) {
  throw Error(KC_ERROR_NO_DEVICE, action + ": " + std::generic_category().message(number));
}

/// Takes a new descriptor, and moves it clear of those that the host's are copied onto.
Descriptor adopt(int number) {
  Descriptor original(number);
  Descriptor moved(number < 0 ? number : fcntl(number, F_DUPFD_CLOEXEC, kHostLifeline + 1));
  if (moved.get() < 0)
    throwSystemError("cannot start the Node host", errno);
  return moved;
}

/// How a child ended, if that is known. One that is still running is killed.
std::optional<int> reap(int pid) {
  int status = 0;
  pid_t found = waitpid(pid, &status, WNOHANG);
  if (found == 0) {
    kill(pid, SIGKILL);
    do
      found = waitpid(pid, &status, 0);
    while (found < 0 && errno == EINTR);
  }
  return found == pid ? std::optional(status) : std::nullopt;
}

std::string lastWords(int file) {
  std::string text(2000, '\0');
  off_t start = std::max<off_t>(lseek(file, 0, SEEK_END) - static_cast<off_t>(text.size()), 0);
  text.resize(std::max<ssize_t>(pread(file, text.data(), text.size(), start), 0));
  text.erase(text.find_last_not_of(" \n") + 1);
  return text;
}

} // namespace

Descriptor::~Descriptor() {
  if (number >= 0)
    close(number);
}

HostProcess::HostProcess(const std::vector<std::string> &arguments) : owner(getpid()) {
  fs::path script = findScript();
  std::vector<std::string> words = {findNode(script), script.string()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char *> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string &word) { return word.data(); });

  std::array<int, 2> ends = {-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  socket = adopt(ends[0]);
  Descriptor hostSocket = adopt(ends[1]);
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throwSystemError("cannot start the Node host", errno);
  Descriptor hostLifeline = adopt(ends[0]);
  lifeline = adopt(ends[1]);
  // Drivers chatter, and a library must not print. The text is kept in case the host dies.
  output = adopt(memfd_create("kernelc-host", MFD_CLOEXEC));
  int bufferBytes = 4 << 20;
  for (int end : {socket.get(), hostSocket.get()})
    setsockopt(end, SOL_SOCKET, SO_SNDBUF, &bufferBytes, sizeof bufferBytes);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, hostSocket.get(), kHostSocket);
  posix_spawn_file_actions_adddup2(&actions, hostLifeline.get(), kHostLifeline);
  // In a group of its own, the host survives a Ctrl-C that the application handles.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throwSystemError("cannot run '" + words[0] + "' (install Node, or set KERNELC_NODE)", error);

  // An idle host exits when the socket closes, but one inside a long kernel would not notice. So
  // the system is asked to kill it when the pipe closes, however this process ends. Unlike
  // PR_SET_PDEATHSIG, that does not depend on the calling thread staying alive.
  fcntl(hostLifeline.get(), F_SETOWN, pid);
  fcntl(hostLifeline.get(), F_SETSIG, SIGKILL);
  fcntl(hostLifeline.get(), F_SETFL, O_ASYNC);
}

HostProcess::~HostProcess() {
  if (obituary.empty() && owner == getpid())
    reap(pid);
}

void HostProcess::send(std::string_view bytes) {
  checkAlive();
  while (!bytes.empty()) {
    ssize_t sent = ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent >= 0)
      bytes.remove_prefix(sent);
    else if (errno != EINTR)
      reportDeath();
  }
}

void HostProcess::receive(void *data, std::size_t bytes) {
  checkAlive();
  for (std::size_t done = 0; done < bytes;) {
    ssize_t received = recv(socket.get(), static_cast<char *>(data) + done, bytes - done, 0);
    if (received > 0)
      done += received;
    else if (received == 0 || errno != EINTR)
      reportDeath();
  }
}

void HostProcess::awaitData() const {
  checkAlive();
  constexpr int kMilliseconds = 50;
  pollfd request = {.fd = socket.get(), .events = POLLIN};
  while (thisThread().canBeInterrupted && poll(&request, 1, kMilliseconds) <= 0)
    thisThread().throwIfInterrupted();
}

void HostProcess::checkAlive() const {
  if (!obituary.empty())
    throw Error(KC_ERROR_DEVICE, obituary);
  if (owner != getpid())
    throw Error(KC_ERROR_DEVICE, "this device was opened before a fork; open it again");
}

void HostProcess::reportDeath() {
  std::optional<int> status = reap(pid);
  obituary = "the device's Node host ";
  if (status && WIFSIGNALED(*status))
    obituary += "was killed by signal " + std::to_string(WTERMSIG(*status));
  else
    obituary += status ? "exited with status " + std::to_string(WEXITSTATUS(*status)) : "ended";
  if (std::string words = lastWords(output.get()); !words.empty())
    obituary += ", having written:\n" + words;
  throw Error(KC_ERROR_DEVICE, obituary);
}

} // namespace kernelc::bridge
