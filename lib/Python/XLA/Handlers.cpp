#include "Handlers.h"

#include "Call.h"

#include <atomic>
#include <cfenv>
#include <map>
#include <mutex>
#include <shared_mutex>
#include <string_view>

namespace kernelc::xla {
namespace {

/// A CUDA device's number and one of XLA's streams on it.
using Place = std::pair<std::int32_t, void *>;
constexpr Place kProcessor = {-1, nullptr};

class Registry {
public:
  void add(const std::string &key, kc_kernel *kernel) {
    kc_kernel_retain(kernel);
    Kernel kept(kernel);
    std::scoped_lock lock(kernelsMutex);
    kernels.try_emplace(key, std::move(kept));
  }

  const Kernel &kernel(std::string_view key) {
    std::scoped_lock lock(kernelsMutex);
    auto found = kernels.find(key);
    if (found == kernels.end())
      throw Error(KC_ERROR_USAGE,
                  ("the program launches '" + std::string(key) +
                   "', which this process has not traced; trace a call of that operator first")
                      .c_str());
    return found->second;
  }

  /// Each stream has a device of its own. A shared one would put XLA's streams in order with each
  /// other, and would have to touch a stream that XLA may have destroyed in order to leave it.
  const Device &device(Place place) {
    std::scoped_lock lock(devicesMutex);
    Device &device = devices[place];
    if (!device) {
      Device opened =
          Device::open(place == kProcessor ? "cpu" : "cuda:" + std::to_string(place.first));
      if (place != kProcessor)
        detail::check(kc_device_set_stream(opened.handle(), place.second));
      device = std::move(opened);
    }
    return device;
  }

  /// Shared by the handlers that are running.
  std::shared_mutex running;
  std::atomic<bool> isShutDown = false;

private:
  std::mutex kernelsMutex, devicesMutex;
  std::map<std::string, Kernel, std::less<>> kernels;
  std::map<Place, Device> devices;
};

/// Never destroyed: XLA's threads outlive static objects.
Registry &registry() {
  static auto *registry = new Registry;
  return *registry;
}

/// XLA's threads flush subnormals to zero, which would change the scalars that a launch converts,
/// the conditions that it checks, and the constants that the compiler folds.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment &) = delete;
  DefaultFloatEnvironment &operator=(const DefaultFloatEnvironment &) = delete;
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
};

ffi::ErrorCode codeFor(kc_status status) {
  switch (status) {
  case KC_ERROR_SOURCE:
  case KC_ERROR_ARGUMENT:
    return ffi::ErrorCode::kInvalidArgument;
  case KC_ERROR_CHECK:
  case KC_ERROR_USAGE:
    return ffi::ErrorCode::kFailedPrecondition;
  case KC_ERROR_NO_DEVICE:
    return ffi::ErrorCode::kUnavailable;
  case KC_ERROR_UNSUPPORTED:
    return ffi::ErrorCode::kUnimplemented;
  case KC_ERROR_OUT_OF_MEMORY:
    return ffi::ErrorCode::kResourceExhausted;
  default:
    return ffi::ErrorCode::kInternal;
  }
}

ffi::Error handleAt(Place place, std::string_view key, ffi::Span<const std::int64_t> description,
                    ffi::RemainingArgs operands, ffi::RemainingRets results) {
  std::shared_lock running(registry().running);
  if (registry().isShutDown)
    return {ffi::ErrorCode::kCancelled, "the process is exiting"};
  DefaultFloatEnvironment environment;
  try {
    runCall(registry().kernel(key), registry().device(place),
            {description.begin(), description.size()}, operands, results);
    return ffi::Error::Success();
  } catch (const Error &error) {
    return {codeFor(error.status()), error.what()};
  } catch (const std::exception &error) {
    return ffi::Error::Internal(error.what());
  }
}

template <typename Binding>
auto withCall(Binding binding) {
  return std::move(binding)
      .template Attr<std::string_view>("kernel")
      .template Attr<ffi::Span<const std::int64_t>>("description")
      .RemainingArgs()
      .RemainingRets();
}

} // namespace

void *cpuHandler() {
  XLA_FFI_DEFINE_HANDLER(
      kHandler, [](auto... call) { return handleAt(kProcessor, call...); },
      withCall(ffi::Ffi::Bind()));
  return reinterpret_cast<void *>(kHandler);
}

// It does not claim that XLA may record it into a command buffer: an assert or a computed scalar
// needs a wait, and a tuned kernel's first launch at new sizes differs from its later ones.
void *cudaHandler() {
  XLA_FFI_DEFINE_HANDLER(
      kHandler,
      [](std::int32_t ordinal, void *stream, auto... call) {
        return handleAt({ordinal, stream}, call...);
      },
      withCall(ffi::Ffi::Bind().Ctx<ffi::DeviceOrdinal>().Ctx<ffi::PlatformStream<void *>>()));
  return reinterpret_cast<void *>(kHandler);
}

void registerKernel(const std::string &key, kc_kernel *kernel) { registry().add(key, kernel); }

void shutDown() {
  registry().isShutDown = true;
  std::scoped_lock lock(registry().running);
}

} // namespace kernelc::xla
