// A kernel with the arguments that the command line gives it, and the same on one device.

#pragma once

#include "Data/Array.h"
#include "Session.h"

#include <array>

namespace kernelc::cli {

struct Argument {
  std::string name;
  kc_parameter_kind kind;
  /// One element for a value. It has no type if the value is left to its default.
  Array data;
  /// Its path is empty unless the data came from a file.
  Location origin;
};

struct Call {
  /// Reads every argument, and specialises the kernel from their types.
  Call(const Session &session, const Invocation &invocation);

  const std::uint32_t *gridOrNull() const { return grid ? grid->data() : nullptr; }

  Kernel instance;
  /// In the order of the parameters.
  std::vector<Argument> arguments;
  std::optional<std::array<std::uint32_t, 3>> grid;
};

class DeviceCall {
public:
  /// Uploads the buffers.
  DeviceCall(const Call &call, const Device &device);

  /// The same for the call's only launch. Each buffer leaves the host as it reaches the device, and
  /// the call keeps only its type and shape.
  static DeviceCall draining(Call &call, const Device &device);

  void launch() const;
  /// Calls a function that takes a kernel, a device, arguments and their count, and then `rest`.
  template <class Result, class Function, class... Rest>
  Result passTo(Function function, Rest... rest) const {
    return detail::make<Result>(function, kernel.handle(), device.handle(), arguments.data(),
                                arguments.size(), rest...);
  }
  /// Elements [begin, end).
  Array download(std::size_t argument, std::uint64_t begin, std::uint64_t end) const;
  /// Downloads a little at a time. Each piece but the last is whole bytes.
  void forEachPiece(std::size_t argument, const std::function<void(const Array &)> &visit) const;

private:
  using ContentsOf = std::function<Bytes(std::size_t argument)>;
  DeviceCall(const Call &call, const Device &device, const ContentsOf &contentsOf);

  const Call &call;
  Device device;
  /// With its device and grid.
  Kernel kernel;
  std::vector<AnyBuffer> buffers;
  std::vector<kc_argument> arguments;
};

} // namespace kernelc::cli
