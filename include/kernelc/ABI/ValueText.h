// Host data as text, for the runtime's messages and the command line's output.

#pragma once

#include "kernelc/ABI/Elements.h"

#include <functional>

namespace kernelc {

/// `2.5`, `[1, 2, 3, 4]` or `{scale: 0.5, q: [1, 2]}`.
std::string formatValue(std::string_view bytes, std::uint64_t bitOffset, const kc_type *type);

/// Lists `count` items, or if they are many the first and last `edge`.
std::string formatList(std::uint64_t count, std::uint64_t edge,
                       const std::function<std::string(std::uint64_t index)> &formatItem);

} // namespace kernelc
