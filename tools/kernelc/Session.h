// What the subcommands share: the flags as options, the loaded file, and the devices to use.

#pragma once

#include "Api.h"
#include "Commands.h"

#include <functional>

namespace kernelc::cli {

class Session {
public:
  /// Loads the invocation's file.
  explicit Session(const Invocation &invocation);
  Session(const Session &) = delete;
  Session &operator=(const Session &) = delete;

  const kc_options *options() const { return ownedOptions.get(); }
  kc_module *module() const { return ownedModule.get(); }

  /// A kernel or instance by name; for "", the file's only kernel.
  Handle<kc_kernel> kernel(const std::string &name) const;

  /// Fails if `path` cannot be written, or if that would replace source code.
  void checkOutput(const std::string &path) const;

  /// "auto" picks the fastest device that can run `instance`.
  Handle<kc_device> openDevice(const std::string &name, kc_kernel *instance) const;

  /// Calls `use` for each device that --device names, or without that flag for all but `ref`. A
  /// failure on one does not stop the others. One that nobody named and that cannot run the kernel
  /// goes to `skip` instead of failing.
  void forEachDevice(
      kc_kernel *instance, const std::function<void(kc_device *)> &use,
      const std::function<void(const std::string &name, const std::string &why)> &skip) const;

  /// Drops what kernels print from now on.
  void silenceKernels() { isSilent = true; }

private:
  static void onMessage(kc_message_kind kind, const char *text, void *session);
  void setOption(const char *name, const std::string &value);

  const Invocation &invocation;
  bool isSilent = false;
  Handle<kc_options> ownedOptions;
  Handle<kc_module> ownedModule;
};

/// Splits NAME=VALUE. If `text` is not that, the error says that `usage` was expected.
std::pair<std::string, std::string> splitAssignment(const std::string &text, const char *usage);

void visitDevices(std::function<void(const kc_device_info &)> visit);

} // namespace kernelc::cli
