// The stub has a class `Kernels` for the module, and a class for each kernel, whose `__call__` has
// one overload with all outputs given and one that returns those which can be allocated.

#include "PythonStub.h"

#include "Parameters.h"

#include <algorithm>
#include <cctype>
#include <set>

namespace kernelc::cli {
namespace {

constexpr std::string_view kHeader =
    R"(# Written by `kernelc compile`. Use it as cast("Kernels", kernelc.load(path)).
# mypy: disable-error-code="override, overload-overlap, overload-cannot-match"

import collections.abc as _abc
import typing as _t

import kernelc as _kernelc
import numpy as _np

_Array: _t.TypeAlias = _kernelc.ArrayLike
_Bool: _t.TypeAlias = bool | _np.bool_ | _Array
_Int: _t.TypeAlias = _t.SupportsIndex | _Array
_Float: _t.TypeAlias = _t.SupportsFloat | _Array
_Vector: _t.TypeAlias = _abc.Sequence[_t.Any] | complex | _np.generic | _Array
_Struct: _t.TypeAlias = _abc.Sequence[_t.Any] | _abc.Mapping[str, _t.Any] | _np.void | _Array
_Grid: _t.TypeAlias = int | _abc.Sequence[int] | None
_Device: _t.TypeAlias = _kernelc.Device | str | None
)";

bool isKeyword(std::string_view name) {
  static const std::set<std::string_view> kKeywords = {
      "False", "None",     "True",  "and",    "as",   "assert", "async",  "await",    "break",
      "class", "continue", "def",   "del",    "elif", "else",   "except", "finally",  "for",
      "from",  "global",   "if",    "import", "in",   "is",     "lambda", "nonlocal", "not",
      "or",    "pass",     "raise", "return", "try",  "while",  "with",   "yield"};
  return kKeywords.contains(name);
}

/// Names from IR can be any text.
bool isIdentifier(std::string_view name) {
  auto isLetter = [](unsigned char c) { return c == '_' || std::isalnum(c); };
  return !name.empty() && !std::isdigit(static_cast<unsigned char>(name.front())) &&
         std::ranges::all_of(name, isLetter);
}

/// As in kernelc._parameters.python_names.
std::vector<std::string> keywordsFor(const std::vector<std::string> &names) {
  std::vector<std::string> keywords;
  for (const std::string &name : names) {
    std::string keyword = isIdentifier(name) ? name : "_" + std::to_string(keywords.size());
    while (isKeyword(keyword) || keyword == "grid" || keyword == "device" ||
           (keyword != name && std::ranges::count(names, keyword)))
      keyword += '_';
    keywords.push_back(keyword);
  }
  return keywords;
}

std::string docstring(std::string_view text) {
  std::string escaped;
  for (char c : text) {
    if (c == '"' || c == '\\')
      escaped += '\\';
    escaped += std::iscntrl(static_cast<unsigned char>(c)) ? ' ' : c;
  }
  return R"(""")" + escaped + R"(""")";
}

std::string annotationOf(const kc_parameter &parameter) {
  if (parameter.kind != KC_PARAMETER_VALUE)
    return "_Array";
  switch (kc_type_kind_of(parameter.type)) {
  case KC_TYPE_BOOL:
    return "_Bool";
  case KC_TYPE_FLOAT:
    return "_Float";
  case KC_TYPE_SIGNED:
  case KC_TYPE_UNSIGNED:
    return "_Int";
  case KC_TYPE_VECTOR:
  case KC_TYPE_ARRAY:
    return "_Vector";
  case KC_TYPE_STRUCT:
    break;
  }
  return "_Struct";
}

/// The instances of one kernel.
class KernelStub {
public:
  explicit KernelStub(const Kernel &kernel)
      : name(kernel.name()), declaration(name + spellDeclarations(kernel.parameters())),
        parameters(kernel.specialize().parameters()), annotations(parameters.size()) {
    std::vector<std::string> names;
    for (const kc_parameter &parameter : parameters)
      names.emplace_back(parameter.name);
    for (const kc_generic &generic : kernel.generics())
      names.emplace_back(generic.name);
    keywords = keywordsFor(names);
  }

  void add(const Kernel &instance) {
    std::vector<kc_parameter> own = instance.parameters();
    for (std::size_t i = 0; i < own.size(); ++i)
      annotations[i].insert(annotationOf(own[i]));
  }

  std::string classText(const std::string &className) const {
    std::vector<std::size_t> outputs;
    for (std::size_t i = 0; i < parameters.size(); ++i)
      if (canAllocate(parameters[i]))
        outputs.push_back(i);
    std::string text =
        "\nclass " + className + "(_kernelc.Kernel):\n    " + docstring(declaration) + "\n\n";
    if (outputs.empty())
      return text + method(Outputs::Given, "None");
    const std::string overload = "    @_t.overload\n";
    std::string all =
        outputs.size() == 1
            ? "_t.Any"
            : "tuple[" + join(std::vector<std::string>(outputs.size(), "_t.Any")) + "]";
    return text + overload + method(Outputs::Given, "None") + overload +
           method(Outputs::LeftOut, all) + overload + method(Outputs::Either, "_t.Any") + overload +
           method(Outputs::EitherByPosition, "_t.Any");
  }

  const std::string name;

private:
  /// What one overload has for the outputs that can be allocated.
  enum class Outputs : std::uint8_t { Given, LeftOut, Either, EitherByPosition };

  /// Whether each of its sizes is fixed, or is one of a tensor that a call must give.
  bool canAllocate(const kc_parameter &output) const {
    auto isKnown = [&](std::string_view size) {
      return std::isdigit(static_cast<unsigned char>(size.front())) ||
             std::ranges::any_of(parameters, [&](const kc_parameter &other) {
               return &other != &output &&
                      (other.kind == KC_PARAMETER_BUFFER || &other < &output) &&
                      std::ranges::count(std::span(other.dimensions, other.rank), size);
             });
    };
    return output.kind == KC_PARAMETER_MUTABLE_BUFFER && output.rank &&
           std::ranges::all_of(std::span(output.dimensions, output.rank), isKnown);
  }

  std::string method(Outputs outputs, const std::string &result) const {
    std::string self = "self";
    while (std::ranges::count(keywords, self))
      self += '_';
    std::vector<std::string> items = {self};
    bool isPositional = true, hasDefaults = false;
    auto endPositional = [&] {
      if (std::exchange(isPositional, false))
        items.emplace_back("*");
    };
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      bool isOutput = canAllocate(parameters[i]);
      if (isOutput && outputs == Outputs::LeftOut) {
        endPositional();
        continue;
      }
      bool takesNone = parameters[i].default_value || (isOutput && outputs != Outputs::Given);
      bool isOptional = parameters[i].default_value || (isOutput && outputs == Outputs::Either);
      // Python has no syntax for a required positional parameter after an optional one.
      if (hasDefaults && !isOptional)
        endPositional();
      hasDefaults |= isOptional;
      items.push_back(keywords[i] + ": " +
                      join({annotations[i].begin(), annotations[i].end()}, " | ") +
                      (takesNone ? " | None" : "") + (isOptional ? " = ..." : ""));
    }
    endPositional();
    for (std::size_t i = parameters.size(); i < keywords.size(); ++i)
      items.push_back(keywords[i] + ": object = ...");
    items.insert(items.end(), {"grid: _Grid = ...", "device: _Device = ..."});
    return "    def __call__(\n        " + join(items, ",\n        ") + ",\n    ) -> " + result +
           ": ...\n";
  }

  std::string declaration;
  /// Of the first instance.
  std::vector<kc_parameter> parameters;
  /// For each parameter, those of all instances.
  std::vector<std::set<std::string>> annotations;
  /// Of the parameters, and then of the generic parameters.
  std::vector<std::string> keywords;
};

} // namespace

std::string pythonStub(const std::vector<Kernel> &kernels) {
  std::vector<KernelStub> stubs;
  for (const Kernel &kernel : kernels) {
    auto known = std::ranges::find(stubs, kernel.name(), &KernelStub::name);
    (known == stubs.end() ? stubs.emplace_back(kernel) : *known).add(kernel.specialize());
  }
  std::string classes, members;
  // Any other is reached as module["name"].
  for (const KernelStub &stub : stubs)
    if (isIdentifier(stub.name) && !isKeyword(stub.name)) {
      classes += stub.classText("_Kernel_" + stub.name);
      members += "    " + stub.name + ": _Kernel_" + stub.name + "\n";
    }
  return std::string(kHeader) + classes +
         "\nclass Kernels:\n"
         "    def __getitem__(self, name: str) -> _kernelc.Kernel: ...\n"
         "    def __iter__(self) -> _abc.Iterator[str]: ...\n" +
         members;
}

} // namespace kernelc::cli
