// The C API as this tool uses it: owning handles, and failures as exceptions.

#pragma once

#include "kernelc/kernelc.h"

#include <cstdio>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc::cli {

enum ExitStatus : int { kSuccess = 0, kBadInput = 1, kBadUsage = 2, kNoDevice = 3 };

/// Ends the command with one or more messages.
class Failure : public std::runtime_error {
public:
  explicit Failure(const std::string &message, ExitStatus status = kBadInput)
      : Failure(std::vector{message}, status) {}
  Failure(std::vector<std::string> messages, ExitStatus status)
      : std::runtime_error(messages.front()), messages(std::move(messages)), status(status) {}

  std::vector<std::string> messages;
  ExitStatus status;
  /// What the library said, if the failure is its own.
  kc_status cause = KC_OK;

  /// The device is absent or lacks something, as opposed to having failed.
  bool isRefusal() const { return cause == KC_ERROR_NO_DEVICE || cause == KC_ERROR_UNSUPPORTED; }
};

inline void check(kc_status status) {
  if (status == KC_OK)
    return;
  Failure failure(kc_last_error(), static_cast<ExitStatus>(status / 100));
  failure.cause = status;
  throw std::move(failure);
}

/// Collects the failures of independent steps, so that one run reports them all.
class Failures {
public:
  void add(const std::string &message, ExitStatus cause = kBadInput) {
    messages.push_back(message);
    if (status == kSuccess)
      status = cause;
  }

  /// Runs `step` and notes its failure, with `prefix` before each message.
  template <typename Step>
  void attempt(const std::string &prefix, Step step) {
    try {
      step();
    } catch (const Failure &failure) {
      for (const std::string &message : failure.messages)
        add(prefix + message, failure.status);
    }
  }

  void throwIfAny() const {
    if (!messages.empty())
      throw Failure(messages, status);
  }

private:
  std::vector<std::string> messages;
  ExitStatus status = kSuccess;
};

struct Release {
  void operator()(kc_blob *blob) const { kc_blob_release(blob); }
  void operator()(kc_buffer *buffer) const { kc_buffer_release(buffer); }
  void operator()(kc_device *device) const { kc_device_release(device); }
  void operator()(kc_kernel *kernel) const { kc_kernel_release(kernel); }
  void operator()(kc_module *module) const { kc_module_release(module); }
  void operator()(kc_options *options) const { kc_options_release(options); }
};

template <typename T>
using Handle = std::unique_ptr<T, Release>;

/// Calls a function whose last parameter receives a new handle.
template <typename T, typename Function, typename... Arguments>
Handle<T> create(Function function, Arguments... arguments) {
  T *object = nullptr;
  check(function(arguments..., &object));
  return Handle<T>(object);
}

inline std::string quote(std::string_view text) { return "'" + std::string(text) + "'"; }

/// `pattern` is printf's, for one double.
inline std::string formatNumber(const char *pattern, double value) {
  std::string text(std::snprintf(nullptr, 0, pattern, value), '\0');
  std::snprintf(text.data(), text.size() + 1, pattern, value);
  return text;
}

inline std::string join(const std::vector<std::string> &items, std::string_view separator = ", ") {
  std::string text;
  for (const std::string &item : items)
    text.append(&item == items.data() ? "" : separator).append(item);
  return text;
}

} // namespace kernelc::cli
