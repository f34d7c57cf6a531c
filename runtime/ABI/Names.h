// The spellings that several parts of the runtime read.

#pragma once

#include "Support.h"
#include "kernelc/ABI/Program.h"

#include <charconv>

namespace kernelc {

/// "f32" and "bf16" for "quantize<f32,bf16>".
inline std::vector<std::string> genericArgumentsOf(std::string_view instance) {
  std::size_t open = instance.find('<');
  if (open == std::string_view::npos || !instance.ends_with('>'))
    return {};
  return splitList(instance.substr(open + 1, instance.size() - open - 2));
}

/// 90 for "sm_90" and "sm_90a"; 0 for anything that is no CUDA architecture.
inline unsigned computeCapabilityOf(std::string_view arch) {
  unsigned number = 0;
  if (arch.starts_with("sm_"))
    std::from_chars(arch.begin() + 3, arch.end(), number);
  return number;
}

} // namespace kernelc
