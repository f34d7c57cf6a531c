#include "kernelc/ABI/Capability.h"

#include "Support.h"

#include <algorithm>
#include <charconv>

namespace kernelc {
namespace {

constexpr FeatureInfo kFeatures[] = {
#define KC_FEATURE(id, name, kind, use, meaning)                                                   \
  {Feature::id, name, FeatureKind::kind, FeatureUse::use},
#include "kernelc/ABI/Features.def"
};

constexpr std::string_view kOperations[] = {
#define KC_OPERATION(name) #name,
#include "kernelc/ABI/MathOperations.def"
};

/// In the order of Conversion::Form.
constexpr std::string_view kConversionPrefixes[] = {"convert.", "saturate.", "raw.convert."};
constexpr std::string_view kRawPrefix = "raw.";
constexpr std::string_view kWarpPrefix = "matrix.warp.";
constexpr std::string_view kCooperativePrefix = "matrix.cooperative.";

std::string spell(Feature feature) { return std::string(infoOf(feature).name); }

std::string spell(const MathInstruction &math) {
  return format("{}{}.{}{}",
                {math.isRaw ? kRawPrefix : "", kOperations[static_cast<unsigned>(math.operation)],
                 math.isVector ? "v" : "", infoOf(math.lane).name});
}

std::string spell(const Conversion &conversion) {
  return format("{}{}.{}", {kConversionPrefixes[static_cast<unsigned>(conversion.form)],
                            infoOf(conversion.from).name, infoOf(conversion.to).name});
}

std::string spell(const WarpShape &shape) {
  return format("{}{}", {kWarpPrefix, infoOf(shape.type).name});
}

std::string spell(const CooperativeShape &shape) {
  return format("{}{}.{}x{}x{}.{}", {kCooperativePrefix, infoOf(shape.type).name, shape.rows,
                                     shape.columns, shape.depth, shape.lanes});
}

bool consume(std::string_view &text, std::string_view prefix) {
  if (!text.starts_with(prefix))
    return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// What stands before the first dot, and what stands after it.
std::pair<std::string_view, std::string_view> splitAtDot(std::string_view text) {
  std::size_t dot = text.find('.');
  return {text.substr(0, dot), dot == std::string_view::npos ? "" : text.substr(dot + 1)};
}

std::optional<Scalar> findScalar(std::string_view name) {
  std::span<const ScalarInfo> all = allScalars();
  auto found = std::ranges::find(all, name, &ScalarInfo::name);
  return found == all.end() ? std::nullopt : std::optional(found->scalar);
}

Scalar signedFormOf(Scalar scalar) {
  std::string_view name = infoOf(scalar).name;
  return consume(name, "u") ? findScalar(format("i{}", {name})).value_or(scalar) : scalar;
}

std::optional<Capability> parseMath(std::string_view name) {
  bool isRaw = consume(name, kRawPrefix);
  auto [operation, type] = splitAtDot(name);
  const std::string_view *found = std::ranges::find(kOperations, operation);
  bool isVector = consume(type, "v");
  std::optional<Scalar> lane = findScalar(type);
  if (found == std::end(kOperations) || !lane)
    return std::nullopt;
  return MathInstruction{static_cast<MathOperation>(found - kOperations), signedFormOf(*lane),
                         isVector, isRaw};
}

std::optional<Capability> parseConversion(std::string_view types, Conversion::Form form) {
  auto [first, second] = splitAtDot(types);
  std::optional<Scalar> from = findScalar(first);
  std::optional<Scalar> to = findScalar(second);
  if (!from || !to)
    return std::nullopt;
  return Conversion{*from, *to, form};
}

std::optional<Capability> parseCooperativeShape(std::string_view name) {
  auto [type, numbers] = splitAtDot(name.substr(kCooperativePrefix.size()));
  CooperativeShape shape{findScalar(type).value_or(Scalar::F16)};
  for (unsigned *number : {&shape.rows, &shape.columns, &shape.depth, &shape.lanes}) {
    std::from_chars(numbers.data(), numbers.data() + numbers.size(), *number);
    numbers.remove_prefix(std::min(numbers.find_first_of("x.") + 1, numbers.size()));
  }
  // Whatever was malformed above makes the two spellings differ.
  if (spell(shape) != name)
    return std::nullopt;
  return shape;
}

std::optional<Capability> parse(std::string_view name) {
  if (std::optional<Feature> feature = findFeature(name))
    return *feature;
  if (name.starts_with(kCooperativePrefix))
    return parseCooperativeShape(name);
  if (consume(name, kWarpPrefix)) {
    if (std::optional<Scalar> type = findScalar(name))
      return WarpShape{*type};
    return std::nullopt;
  }
  for (const std::string_view &prefix : kConversionPrefixes)
    if (consume(name, prefix))
      return parseConversion(name, static_cast<Conversion::Form>(&prefix - kConversionPrefixes));
  return parseMath(name);
}

} // namespace

const FeatureInfo &infoOf(Feature feature) { return kFeatures[static_cast<unsigned>(feature)]; }

std::string nameOf(const Capability &capability) {
  return std::visit([](const auto &known) { return spell(known); }, capability);
}

std::optional<Feature> findFeature(std::string_view name) {
  const FeatureInfo *found = std::ranges::find(kFeatures, name, &FeatureInfo::name);
  return found == std::end(kFeatures) ? std::nullopt : std::optional(found->feature);
}

std::optional<Capability> findCapability(std::string_view name, std::span<const Scalar> types) {
  if (types.empty())
    return parse(name);
  std::string whole(name);
  for (Scalar type : types)
    whole.append(".").append(infoOf(type).name);
  return parse(whole);
}

std::vector<std::string_view> featureNames(FeatureUse use) {
  std::vector<std::string_view> names;
  for (const FeatureInfo &info : kFeatures)
    if (info.isFor(use))
      names.push_back(info.name);
  return names;
}

std::string_view suggestFeature(std::string_view misspelt, FeatureUse use) {
  std::vector<std::string_view> names;
  for (const FeatureInfo &info : kFeatures)
    if (use != FeatureUse::Without || info.isFor(use))
      names.push_back(info.name);
  // The table has the likelier features first.
  std::ranges::reverse(names);
  return closestName(misspelt, names);
}

} // namespace kernelc
