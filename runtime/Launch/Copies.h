// What it takes to run a kernel without a trace: on copies of its buffers, and with nothing
// printed.

#pragma once

#include "Buffer.h"

#include <deque>

namespace kernelc {

/// Each is a read-only parameter, and the `mut` one that is the same view.
using Aliases = std::vector<std::array<std::uint32_t, 2>>;

/// A launch's arguments, with copies in place of some.
class Copies {
public:
  explicit Copies(std::span<const kc_argument> original)
      : arguments(original.begin(), original.end()) {}

  const View &operator[](std::size_t parameter) const { return *arguments[parameter].as.buffer; }

  /// Gives a parameter zeroed memory on `device`, with the strides and the alignment of its own, so
  /// that the same code runs.
  const View &replace(std::size_t parameter, Device &device);
  /// Puts a parameter's first element at this place.
  const View &move(std::size_t parameter, std::shared_ptr<Allocation> memory, std::uint64_t start);
  /// Has each reader follow its writer, so that the launch still works in place.
  void share(const Aliases &aliases);
  void setValue(std::size_t parameter, std::string bytes);

  std::vector<kc_argument> arguments;

private:
  std::deque<std::string> values;
  std::deque<Buffer> buffers;
};

/// The bytes of a value parameter, from the words that checkArguments() left in the scratch.
std::string valueBytes(const Kernel &kernel, std::span<const std::uint32_t> words,
                       std::size_t parameter);

/// Sets Device::isRehearsing while it lives. Needs the device's lock.
class Rehearsing {
public:
  explicit Rehearsing(Device &device) : device(device) { device.isRehearsing = true; }
  Rehearsing(const Rehearsing &) = delete;
  Rehearsing &operator=(const Rehearsing &) = delete;
  ~Rehearsing() { device.isRehearsing = false; }

private:
  Device &device;
};

} // namespace kernelc
