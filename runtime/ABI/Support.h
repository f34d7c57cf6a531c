// Small helpers for the runtime's own files.

#pragma once

#include "kernelc/ABI/Error.h"
#include "kernelc/ABI/Messages.h"

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace kernelc {

constexpr std::uint64_t divideUp(std::uint64_t value, std::uint64_t divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr std::uint64_t roundUp(std::uint64_t value, std::uint64_t multiple) {
  return divideUp(value, multiple) * multiple;
}

/// Text or an integer, for format().
struct FormatArgument {
  FormatArgument(const char *text) : text(text) {}
  FormatArgument(std::string_view text) : text(text) {}
  FormatArgument(const std::string &text) : text(text) {}
  template <std::integral T>
  FormatArgument(T number) : isNumber(true), number(number) {}

  std::string_view text;
  bool isNumber = false;
  __int128_t number = 0;
};

/// Replaces each "{}" with the next argument.
std::string format(std::string_view pattern, std::initializer_list<FormatArgument> arguments);

[[noreturn, gnu::cold]] void fail(kc_status status, std::string_view pattern,
                                  std::initializer_list<FormatArgument> arguments = {});

/// For DriverFactory::open.
void checkDeviceIndex(std::size_t index, std::size_t count);

/// No API promises `close-estimates`, but NVIDIA's GPUs give them through every API.
constexpr bool hasCloseEstimates(std::uint32_t vendor) { return vendor == 0x10de; }

/// No API promises `forward-progress`, but NVIDIA's and AMD's GPUs give it. Takes a PCI vendor id.
constexpr bool keepsGroupsRunning(std::uint32_t vendor) {
  return vendor == 0x10de || vendor == 0x1002;
}

/// Splits at the commas outside any brackets, and drops spaces.
std::vector<std::string> splitList(std::string_view list);

/// Adds `item` to a list for a message.
void appendItem(std::string &list, std::string_view item, std::string_view separator = ", ");

} // namespace kernelc
