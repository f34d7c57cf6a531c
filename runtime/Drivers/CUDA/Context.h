// The loaded CUDA driver, a device's primary context, and the handles that live in it.

#pragma once

#include "DriverApi.h"

#include <memory>
#include <string>

namespace kernelc::cuda {

/// Loads the library on first use. Throws KC_ERROR_NO_DEVICE.
const Api &api();

std::string describeResult(Result result);
[[noreturn, gnu::cold]] void throwResult(Result result, const char *action);

inline void check(Result result, const char *action) {
  if (result != kSuccess) [[unlikely]]
    throwResult(result, action);
}

struct PrimaryContext {
  explicit PrimaryContext(Ordinal device);
  PrimaryContext(const PrimaryContext &) = delete;
  PrimaryContext &operator=(const PrimaryContext &) = delete;
  ~PrimaryContext();

  const Ordinal device;
  Context handle = nullptr;
};

/// Makes a context current, and then puts back the thread's own.
class ContextScope {
public:
  explicit ContextScope(const PrimaryContext &context);
  ContextScope(const ContextScope &) = delete;
  ContextScope &operator=(const ContextScope &) = delete;
  ~ContextScope();

private:
  bool isPushed;
};

/// While any stream of the process is being captured, CUDA by default refuses to allocate, free or
/// wait, and spoils the capture, in case the program expects those calls to be in the graph. Ours
/// are not meant to be, and this scope says so.
class OutsideCapture {
public:
  OutsideCapture() { api().cuThreadExchangeStreamCaptureMode(&mode); }
  OutsideCapture(const OutsideCapture &) = delete;
  OutsideCapture &operator=(const OutsideCapture &) = delete;
  ~OutsideCapture() { api().cuThreadExchangeStreamCaptureMode(&mode); }

private:
  int mode = kCaptureRelaxed;
};

/// Destroys a handle. It keeps its context, since a caller's graph may keep it past its device.
template <class Handle, Result (*Api::*Destroy)(Handle)>
class Owned {
public:
  explicit Owned(std::shared_ptr<const PrimaryContext> context) : context(std::move(context)) {}
  Owned(const Owned &) = delete;
  Owned &operator=(const Owned &) = delete;
  ~Owned() {
    if (!handle)
      return;
    ContextScope scope(*context);
    OutsideCapture outside;
    (api().*Destroy)(handle);
  }

  Handle handle = {};

private:
  std::shared_ptr<const PrimaryContext> context;
};

using OwnedEvent = Owned<Event, &Api::cuEventDestroy_v2>;
using OwnedPointer = Owned<Pointer, &Api::cuMemFree_v2>;

} // namespace kernelc::cuda
