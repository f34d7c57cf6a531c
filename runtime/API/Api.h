// What the files that define the C API share.

#pragma once

#include "ABI/Support.h"
#include "kernelc/ABI/Options.h"
#include "kernelc/System/Interrupt.h"

struct kc_options : kernelc::Options {};

namespace kernelc {

/// Turns the exception being handled into this thread's last error.
kc_status reportCurrentException() noexcept;

/// No exception may cross into C.
template <class Body>
kc_status guard(Body body) noexcept {
  thisThread().isInterrupted.store(false, std::memory_order_relaxed);
  try {
    body();
    return KC_OK;
  } catch (...) {
    return reportCurrentException();
  }
}

template <class T>
T &required(T *pointer, const char *what) {
  if (!pointer)
    fail(KC_ERROR_USAGE, "'{}' is null", {what});
  return *pointer;
}

template <class T>
std::span<T> arrayOf(T *items, std::size_t count, const char *what) {
  return {count ? &required(items, what) : items, count};
}

/// Dereferences a parameter of an API function.
#define KC_REQUIRED(parameter) ::kernelc::required(parameter, #parameter)

inline Options optionsOrDefault(const kc_options *options) {
  return options ? Options(*options) : Options();
}

} // namespace kernelc
