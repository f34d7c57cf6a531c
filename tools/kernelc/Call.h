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

  /// What a launch on `device` runs: the instance, or its tuned candidate.
  Handle<kc_kernel> kernelOn(kc_device *device) const;

  Handle<kc_kernel> instance;
  /// In the order of the parameters.
  std::vector<Argument> arguments;
  std::optional<std::array<std::uint32_t, 3>> grid;
};

class DeviceCall {
public:
  /// Uploads the buffers. `candidate`, if given, is launched in place of the call's instance.
  DeviceCall(const Call &call, kc_device *device, kc_kernel *candidate = nullptr);

  void launch() const;
  Array download(std::size_t argument) const;

private:
  const Call &call;
  kc_device *device;
  kc_kernel *kernel;
  std::vector<Handle<kc_buffer>> buffers;
  std::vector<kc_argument> arguments;
};

} // namespace kernelc::cli
