// A launch that can be repeated, each time from the same data. It never writes the caller's
// buffers.

#pragma once

#include "Launch/Copies.h"
#include "Launch/Kernel.h"

namespace kernelc {

/// The elements of each `mut` buffer in row-major order, by parameter. The others' are empty.
using Results = std::vector<std::string>;

class Call {
public:
  /// Checks the arguments as a launch does. `device` may be null for that of the buffers.
  Call(Kernel &kernel, Device *device, std::span<const kc_argument> arguments,
       const std::uint32_t *grid);
  /// The same on `device`, to which the buffers are copied unless they are there. `other` must
  /// outlive it.
  Call(const Call &other, Device &device);

  /// What a launch with these arguments runs: the instance, or the tuned winner if a trial allows.
  Kernel &chooseKernel();

  /// Launches the instance or a candidate of it, and waits.
  Results resultsOf(Kernel &launched);
  /// The seconds for each of `launches` launches in a row, or of as many as there is memory for.
  double time(Kernel &launched, std::size_t launches);

  const View &buffer(std::size_t parameter) const { return original[parameter]; }
  bool isMutable(std::size_t parameter) const {
    return kernel.parameters[parameter].kind == KC_PARAMETER_MUTABLE_BUFFER;
  }
  /// Of all the buffers.
  std::uint64_t bytes() const;

  /// Specialised.
  Kernel &kernel;
  const Ref<Device> device;
  TuningShape shape;

private:
  /// Has the first `count` working sets hold the original data, and says how many do.
  std::size_t restore(std::size_t count);
  void addWorkingSet();
  const std::uint32_t *gridOrNull() const { return grid ? grid->data() : nullptr; }

  const Ref<kc_module> module;
  std::optional<std::array<std::uint32_t, 3>> grid;
  Aliases aliases;
  Copies original;
  /// The arguments with copies of the `mut` buffers. Launches that are timed together each have
  /// their own, since copying between them would be timed too.
  std::deque<Copies> workingSets;
};

} // namespace kernelc
