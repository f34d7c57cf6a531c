// What the compiler and the runtime both make their messages from.

#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kernelc {

std::string toString(__int128_t number);

/// The candidate that `name` is most likely a misspelling of, or "". The last wins a tie.
std::string_view closestName(std::string_view name, std::span<const std::string_view> candidates);

} // namespace kernelc
