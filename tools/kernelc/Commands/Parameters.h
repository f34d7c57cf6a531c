// A kernel's parameters as the source declares them, for messages and comments.

#pragma once

#include "Data/Types.h"
#include "Text.h"

namespace kernelc::cli {

/// "[m, n]", or "[]" for a flat buffer.
inline std::string spellDimensions(const kc_parameter &parameter) {
  return "[" + join({parameter.dimensions, parameter.dimensions + parameter.rank}) + "]";
}

/// "y: [m, n]mut f32" or "eps: f32 = 1e-5".
inline std::string spellDeclaration(const kc_parameter &parameter) {
  std::string text = std::string(parameter.name) + ": ";
  if (parameter.kind != KC_PARAMETER_VALUE)
    text += spellDimensions(parameter);
  if (parameter.kind == KC_PARAMETER_MUTABLE_BUFFER)
    text += "mut ";
  text += parameter.type ? shortNameOf(parameter.type) : parameter.declared;
  return parameter.default_value ? text + " = " + parameter.default_value : text;
}

/// All of them, in parentheses.
inline std::string spellDeclarations(const std::vector<kc_parameter> &parameters) {
  std::vector<std::string> declarations;
  declarations.reserve(parameters.size());
  for (const kc_parameter &parameter : parameters)
    declarations.push_back(spellDeclaration(parameter));
  return "(" + join(declarations) + ")";
}

} // namespace kernelc::cli
