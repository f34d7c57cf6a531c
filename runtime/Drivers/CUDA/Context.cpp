#include "Context.h"

#include "ABI/Support.h"
#include "System/System.h"

namespace kernelc::cuda {
namespace {

std::string describeWith(const Api &api, Result result) {
  const char *name = nullptr;
  const char *text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  return name && text ? format("{} ({})", {text, name}) : format("CUDA error {}", {result});
}

} // namespace

const Api &api() {
  static const Api loaded = [] {
    SharedLibrary library({"libcuda.so.1"});
    Api api;
#define KC_LOAD(name, ...) library.require(api.name, #name);
    KC_CUDA_FUNCTIONS(KC_LOAD)
#undef KC_LOAD
#define KC_FIND(name, ...) api.name = reinterpret_cast<decltype(api.name)>(library.find(#name));
    KC_CUDA_NEWER_FUNCTIONS(KC_FIND)
#undef KC_FIND
    if (Result result = api.cuInit(0))
      fail(KC_ERROR_NO_DEVICE, "{}", {describeWith(api, result)});
    return api;
  }();
  return loaded;
}

std::string describeResult(Result result) { return describeWith(api(), result); }

void throwResult(Result result, const char *action) {
  kc_status status = result == kOutOfMemory            ? KC_ERROR_OUT_OF_MEMORY
                     : result == kLaunchOutOfResources ? KC_ERROR_UNSUPPORTED
                                                       : KC_ERROR_DEVICE;
  fail(status, "cuda failed to {}: {}", {action, describeResult(result)});
}

PrimaryContext::PrimaryContext(Ordinal device) : device(device) {
  check(api().cuDevicePrimaryCtxRetain(&handle, device), "open the device");
}

PrimaryContext::~PrimaryContext() { api().cuDevicePrimaryCtxRelease_v2(device); }

ContextScope::ContextScope(const PrimaryContext &context) {
  Context current = nullptr;
  api().cuCtxGetCurrent(&current);
  // If the push fails, so does the call that needed it.
  isPushed = current != context.handle && api().cuCtxPushCurrent_v2(context.handle) == kSuccess;
}

ContextScope::~ContextScope() {
  Context popped = nullptr;
  if (isPushed)
    api().cuCtxPopCurrent_v2(&popped);
}

} // namespace kernelc::cuda
