// The Node process behind one bridge driver.

#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kernelc::bridge {

class Descriptor {
public:
  explicit Descriptor(int number = -1) : number(number) {}
  Descriptor(Descriptor &&other) noexcept : number(std::exchange(other.number, -1)) {}
  Descriptor &operator=(Descriptor &&other) noexcept {
    std::swap(number, other.number);
    return *this;
  }
  ~Descriptor();

  int get() const { return number; }

private:
  int number;
};

class HostProcess {
public:
  /// Runs host.mjs. Throws KC_ERROR_NO_DEVICE if it or Node cannot be found.
  explicit HostProcess(const std::vector<std::string> &arguments);
  HostProcess(const HostProcess &) = delete;
  HostProcess &operator=(const HostProcess &) = delete;
  /// Ends the process at once, even inside a kernel.
  ~HostProcess();

  /// Once the host has died these throw KC_ERROR_DEVICE, with how it ended and its last words.
  void send(std::string_view bytes);
  void receive(void *data, std::size_t bytes);
  /// Waits until receive() has something to report. Throws KC_ERROR_INTERRUPTED.
  void awaitData() const;

private:
  void checkAlive() const;
  [[noreturn]] void reportDeath();

  int pid = 0;
  /// The process that started the host. A fork of it must leave the host alone.
  int owner = 0;
  Descriptor socket;
  Descriptor lifeline;
  Descriptor output;
  std::string obituary;
};

} // namespace kernelc::bridge
