// Writes the lists of objects that --json prints.

#pragma once

#include "Text.h"

#include <cstdio>

namespace kernelc::cli {

inline std::string jsonString(std::string_view text) {
  std::string json = "\"";
  for (char c : text) {
    char escape[8];
    std::snprintf(escape, sizeof escape, "\\u%04x", static_cast<unsigned char>(c));
    json += c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ' ? escape : std::string{c};
  }
  return json + '"';
}

/// Each value is JSON already.
inline std::string jsonObject(const std::vector<std::pair<std::string, std::string>> &members) {
  std::vector<std::string> items;
  for (const auto &[key, value] : members)
    items.push_back(jsonString(key) + ": " + value);
  return "{" + join(items) + "}";
}

inline std::string jsonLines(const std::vector<std::string> &items) {
  return items.empty() ? "[]\n" : "[\n  " + join(items, ",\n  ") + "\n]\n";
}

} // namespace kernelc::cli
