// What the subcommands share: the flags as options, the loaded file, and the devices to use.

#pragma once

#include "Commands.h"
#include "Failures.h"
#include "Text.h"

#include <functional>

namespace kernelc::cli {

class Session {
public:
  /// Loads the invocation's file.
  explicit Session(const Invocation &invocation);
  Session(const Session &) = delete;
  Session &operator=(const Session &) = delete;

  const Options &options() const { return ownedOptions; }
  const Module &module() const { return ownedModule; }

  /// A kernel or instance by name; for "", the file's only kernel.
  Kernel kernel(const std::string &name) const;

  /// Fails if `path` cannot be written, or if that would replace source code.
  void checkOutput(const std::string &path) const;

  /// "auto" picks the fastest device that can run `instance`.
  Device openDevice(const std::string &name, const Kernel &instance) const;

  /// Calls `use` for each device that --device names, or without that flag for all but `ref`. A
  /// failure on one does not stop the others. One that nobody named and that cannot run the kernel
  /// goes to `skip` instead of failing.
  void forEachDevice(
      const Kernel &instance, const std::function<void(const Device &)> &use,
      const std::function<void(const std::string &name, const std::string &why)> &skip) const;

private:
  static void onMessage(kc_message_kind kind, const kc_message_info *info, void *);
  void setOption(const char *name, const std::string &value);

  const Invocation &invocation;
  Options ownedOptions;
  Module ownedModule;
};

/// Splits NAME=VALUE. If `text` is not that, the error says that `usage` was expected.
std::pair<std::string, std::string> splitAssignment(const std::string &text, const char *usage);

} // namespace kernelc::cli
