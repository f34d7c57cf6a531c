// A kernel with the arguments that the command line gives it, and the same on one device.

#pragma once

#include "Array.h"
#include "Session.h"

#include <array>

namespace kernelc::cli {

struct Argument {
  std::string name;
  kc_parameter_kind kind;
  /// One element for a value.
  Array data;
};

struct Call {
  /// Reads every argument, and specialises the kernel from their types.
  Call(const Session &session, const Invocation &invocation);

  Handle<kc_kernel> instance;
  /// In the order of the parameters.
  std::vector<Argument> arguments;
  std::optional<std::array<std::uint32_t, 3>> grid;
};

class DeviceCall {
public:
  /// Uploads the buffers.
  DeviceCall(const Call &call, kc_device *device);

  void launch() const;
  Array download(std::size_t argument) const;

private:
  const Call &call;
  kc_device *device;
  std::vector<Handle<kc_buffer>> buffers;
  std::vector<kc_argument> arguments;
};

} // namespace kernelc::cli
