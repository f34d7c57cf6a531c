// The pieces of the tool's messages.

#pragma once

#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc::cli {

inline std::string quote(std::string_view text) { return "'" + std::string(text) + "'"; }

/// `pattern` is printf's, for one double.
inline std::string formatNumber(const char *pattern, double value) {
  std::string text(std::snprintf(nullptr, 0, pattern, value), '\0');
  std::snprintf(text.data(), text.size() + 1, pattern, value);
  return text;
}

inline std::string join(const std::vector<std::string> &items, std::string_view separator = ", ") {
  std::string text;
  for (const std::string &item : items)
    text.append(&item == items.data() ? "" : separator).append(item);
  return text;
}

} // namespace kernelc::cli
