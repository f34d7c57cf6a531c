// The fields of a signature and a layout, by name. A bundle's index and the IR's text both store
// them, and both directions of both formats walk this one list.

#pragma once

#include "kernelc/ABI/Program.h"

#include <type_traits>

namespace kernelc::fields {

/// Calls `visit(name, field)` for each field.
template <class T, class Visitor>
void visitFields(T &value, Visitor visit) {
#define FIELD(name) visit(#name, value.name)
  using U = std::remove_const_t<T>;
  if constexpr (std::is_same_v<U, Requirement>)
    FIELD(condition), FIELD(text);
  else if constexpr (std::is_same_v<U, Parameter>)
    FIELD(name), FIELD(kind), FIELD(type), FIELD(shape), FIELD(defaultValue);
  else if constexpr (std::is_same_v<U, Dimension>)
    FIELD(name), FIELD(size);
  else if constexpr (std::is_same_v<U, Signature>)
    FIELD(name), FIELD(instance), FIELD(mode), FIELD(parameters), FIELD(group), FIELD(grid),
        FIELD(isGridFixed), FIELD(impliedGrid), FIELD(requirements);
  else if constexpr (std::is_same_v<U, ImpliedGrid>)
    FIELD(buffers), FIELD(highestDimension);
  else if constexpr (std::is_same_v<U, ImpliedGrid::Buffer>)
    FIELD(parameter), FIELD(limit);
  else if constexpr (std::is_same_v<U, Specialization>)
    FIELD(aligned), FIELD(aliases), FIELD(forms), FIELD(isSmall), FIELD(hasShortRows);
  else if constexpr (std::is_same_v<U, Word>)
    FIELD(source), FIELD(index), FIELD(part);
  else if constexpr (std::is_same_v<U, Message>)
    FIELD(isAssertion), FIELD(location), FIELD(format), FIELD(values);
  else if constexpr (std::is_same_v<U, Layout>)
    FIELD(bindings), FIELD(words), FIELD(threads), FIELD(itemsPerGroup), FIELD(sharedBytes),
        FIELD(localBytes), FIELD(messages), FIELD(tensors), FIELD(isPersistent), FIELD(canPair),
        FIELD(isFlat), FIELD(startsEarly);
  else if constexpr (std::is_same_v<U, TensorMap>)
    FIELD(parameter), FIELD(elementBytes), FIELD(box), FIELD(start), FIELD(rows), FIELD(columns),
        FIELD(stride), FIELD(isMovable);
  else
    static_assert(sizeof(U) == 0, "list this struct's fields here");
#undef FIELD
}

/// How the cases of an enumeration are stored, by their values.
inline std::vector<std::string_view> namesOf(FloatMode) {
  return {std::begin(kModeNames), std::end(kModeNames)};
}
inline std::vector<std::string_view> namesOf(Parameter::Kind) {
  return {"value", "buffer", "mutablebuffer"};
}
inline std::vector<std::string_view> namesOf(Word::Source) {
  return {"value", "length", "offset", "grid", "groupbase", "shape"};
}
inline std::vector<std::string_view> namesOf(TensorForm) {
  return {"any", "columns", "rows", "dense"};
}
inline std::vector<std::string_view> namesOf(Scalar) {
  std::vector<std::string_view> names;
  for (const ScalarInfo &info : allScalars())
    names.push_back(info.name);
  return names;
}
inline std::vector<std::string_view> namesOf(LaunchOp) {
  std::vector<std::string_view> names;
  for (const LaunchOpInfo &info : allLaunchOps())
    names.push_back(info.name);
  return names;
}

/// Readers refuse a LaunchExpr that nests deeper.
constexpr unsigned kMaxExpressionDepth = 512;

/// Any other constant of a LaunchExpr is stored as a string of digits.
inline bool isExactInJavaScript(std::int64_t value) {
  constexpr std::int64_t kLimit = std::int64_t{1} << 53;
  return value >= -kLimit && value <= kLimit;
}

template <class T>
concept Optional = requires(T value) { value.has_value(); };
template <class T>
concept List = requires(T value) { value.begin(); } && !std::is_same_v<T, std::string>;

} // namespace kernelc::fields
