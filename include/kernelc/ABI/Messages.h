// What the compiler and the runtime both make their messages from.

#pragma once

#include <span>
#include <string>
#include <string_view>

namespace kernelc {

/// The parts of the diagnostic that a message starts with, so that no one has to find them in it.
struct Headline {
  /// "file:line:col", or less; empty if it is about no place.
  std::string location;
  /// What follows its "error: " or other label.
  std::string summary;
};

std::string toString(__int128_t number);

/// The candidate that `name` is most likely a misspelling of, or "". The last wins a tie.
std::string_view closestName(std::string_view name, std::span<const std::string_view> candidates);

} // namespace kernelc
