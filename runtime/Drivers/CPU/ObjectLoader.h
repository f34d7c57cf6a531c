// Links one x86-64 ELF relocatable object into this process.

#pragma once

#include "System/System.h"

#include <string_view>

namespace kernelc {

struct LoadedObject {
  HostMemory image;
  void *entry = nullptr;
};

/// The object may hold code and constants, and import memcpy, memmove and memset. Throws
/// KC_ERROR_UNSUPPORTED for anything else.
LoadedObject loadObject(std::string_view object, std::string_view entry);

} // namespace kernelc
