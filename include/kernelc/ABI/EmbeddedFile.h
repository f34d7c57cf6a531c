// A file that the build compiled into the library; see utils/cmake/KernelcEmbed.cmake.

#pragma once

#include <span>
#include <string_view>

namespace kernelc {

struct EmbeddedFile {
  std::string_view name;
  /// Followed in memory by a NUL.
  std::string_view contents;
};

} // namespace kernelc
