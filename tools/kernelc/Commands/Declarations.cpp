#include "Declarations.h"

#include "Json.h"
#include "Parameters.h"

#include <algorithm>
#include <cctype>

namespace kernelc::cli {
namespace {

/// Names from IR can be any text.
bool isIdentifier(std::string_view name) {
  auto isLetter = [](unsigned char c) { return c == '_' || std::isalnum(c); };
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name.front())) &&
         std::ranges::all_of(name, isLetter);
}

std::string propertyName(const std::string &name) {
  return isIdentifier(name) ? name : jsonString(name);
}

std::string valueType(const kc_type *type) {
  switch (kc_type_kind_of(type)) {
  case KC_TYPE_BOOL:
    return "boolean";
  case KC_TYPE_FLOAT:
    return "number";
  case KC_TYPE_SIGNED:
  case KC_TYPE_UNSIGNED:
    return kc_type_bits(type) == 64 ? "number | bigint" : "number";
  case KC_TYPE_VECTOR:
  case KC_TYPE_ARRAY:
    return "ArrayLike<" + valueType(kc_type_member(type, 0, nullptr, nullptr)) + ">";
  case KC_TYPE_STRUCT:
    break;
  }
  std::vector<std::string> fields;
  const char *name = nullptr;
  while (const kc_type *field = kc_type_member(type, fields.size(), &name, nullptr))
    fields.push_back(propertyName(name) + ": " + valueType(field));
  return "{ " + join(fields, "; ") + " }";
}

std::string argumentList(const Kernel &instance) {
  std::vector<kc_parameter> parameters = instance.parameters();
  std::vector<std::string> arguments;
  for (auto parameter = parameters.begin(); parameter != parameters.end(); ++parameter) {
    std::string name = parameter->name;
    bool isOptional =
        std::ranges::all_of(parameter, parameters.end(), &kc_parameter::default_value);
    arguments.push_back((isIdentifier(name) ? name : "_" + std::to_string(arguments.size())) +
                        (isOptional ? "?: " : ": ") +
                        (parameter->kind == KC_PARAMETER_VALUE
                             ? valueType(parameter->type)
                             : "DeviceBuffer<" + jsonString(kc_type_name(parameter->type)) + ">") +
                        (parameter->default_value ? " | undefined" : ""));
  }
  return "[" + join(arguments) + "]";
}

/// Says what TypeScript's types cannot: the shapes of tensors, and the default values.
std::string commentOn(const Kernel &kernel) {
  std::vector<kc_parameter> parameters = kernel.parameters();
  if (std::ranges::none_of(parameters, [](const kc_parameter &parameter) {
        return parameter.rank || parameter.default_value;
      }))
    return "";
  std::string text = spellDeclarations(parameters);
  // An expression may hold a comment of its own.
  for (std::size_t end = 0; (end = text.find("*/")) != std::string::npos;)
    text.insert(end + 1, " ");
  return "  /** `" + text + "` */\n";
}

/// The distinct argument lists of one kernel's instances.
struct Overloads {
  std::string name, comment;
  std::vector<std::string> lists;
};

std::vector<Overloads> overloadsOf(const std::vector<Kernel> &kernels) {
  std::vector<Overloads> all;
  for (const Kernel &kernel : kernels) {
    auto known = std::ranges::find(all, kernel.name(), &Overloads::name);
    if (known == all.end())
      known = all.insert(known, {std::string(kernel.name()), commentOn(kernel)});
    if (std::string list = argumentList(kernel.specialize());
        !std::ranges::count(known->lists, list))
      known->lists.push_back(list);
  }
  return all;
}

} // namespace

std::string typeScriptDeclarations(const std::vector<Kernel> &kernels) {
  std::string members;
  for (const auto &[name, comment, lists] : overloadsOf(kernels)) {
    // As loadBundle renames it.
    members +=
        comment + "  readonly " + propertyName(name == "then" ? "then_" : name) + ": Kernel<" +
        (lists.size() == 1 ? lists[0] : "\n    | " + join(lists, "\n    | ") + "\n  ") + ">;\n";
  }
  bool hasBuffers = members.find("DeviceBuffer<") != std::string::npos;
  return "// Written by `kernelc compile`. Use it as loadBundle<Kernels>(device, bytes).\n\n"
         "import type { " +
         std::string(hasBuffers ? "DeviceBuffer, " : "") +
         "Kernel } from \"kernelc\";\n\nexport interface Kernels {\n" + members + "}\n";
}

} // namespace kernelc::cli
