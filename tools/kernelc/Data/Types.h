// The language's types by name.

#pragma once

#include "kernelc/ABI/Elements.h"

namespace kernelc::cli {

/// Null if `text` names no type.
inline const kc_type *findType(const std::string &text) {
  const kc_type *type = nullptr;
  return kc_type_parse(text.c_str(), &type) == KC_OK ? type : nullptr;
}

inline std::string nameOf(const kc_type *type) { return kc_type_name(type); }

/// Without the fields of any struct.
inline std::string shortNameOf(const kc_type *type) {
  std::string name;
  int depth = 0;
  for (char letter : nameOf(type)) {
    depth += letter == '{';
    if (depth == 0)
      name += letter;
    depth -= letter == '}';
  }
  return name;
}

} // namespace kernelc::cli
