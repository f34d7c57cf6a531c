#include "Declarations.h"

#include "Json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <cstring>

namespace kernelc::cli {
namespace {

using Json = nlohmann::json;

// docs/bundles.md has the header's layout.
constexpr std::size_t kIndexSizeOffset = 24;
constexpr std::size_t kHeaderBytes = 32;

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

std::string argumentList(const Json &signature) {
  std::vector<std::string> arguments;
  for (const Json &parameter : signature.value("parameters", Json::array())) {
    std::string name = parameter.at("name");
    std::string spelling = parameter.at("type");
    const kc_type *type = nullptr;
    check(kc_type_parse(spelling.c_str(), &type));
    arguments.push_back((isIdentifier(name) ? name : "_" + std::to_string(arguments.size())) +
                        ": " +
                        (parameter.value("kind", "value") == "value"
                             ? valueType(type)
                             : "DeviceBuffer<" + jsonString(spelling) + ">"));
  }
  return "[" + join(arguments) + "]";
}

} // namespace

std::string typeScriptDeclarations(std::string_view bundle) {
  std::uint64_t indexBytes = 0;
  std::memcpy(&indexBytes, &bundle[kIndexSizeOffset], sizeof indexBytes);
  Json index = Json::parse(bundle.substr(kHeaderBytes, indexBytes));

  std::string members;
  for (const Json &kernel : index.at("kernels")) {
    std::vector<std::string> lists;
    for (const Json &instance : kernel.at("instances"))
      if (std::string list = argumentList(instance.at("signature"));
          std::ranges::find(lists, list) == lists.end())
        lists.push_back(list);
    // As loadBundle renames it.
    std::string name = kernel.at("name") == "then" ? "then_" : kernel.at("name").get<std::string>();
    members += "  readonly " + propertyName(name) + ": Kernel<" +
               (lists.size() == 1 ? lists[0] : "\n    | " + join(lists, "\n    | ") + "\n  ") +
               ">;\n";
  }
  bool hasBuffers = members.find("DeviceBuffer<") != std::string::npos;
  return "// Written by `kernelc compile`. Use it as loadBundle<Kernels>(device, bytes).\n\n"
         "import type { " +
         std::string(hasBuffers ? "DeviceBuffer, " : "") +
         "Kernel } from \"kernelc\";\n\nexport interface Kernels {\n" + members + "}\n";
}

} // namespace kernelc::cli
