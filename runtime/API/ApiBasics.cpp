// The C API: errors, options and types.

#include "Api.h"
#include "Launch/TypeHandle.h"
#include "kernelc/ABI/Module.h"

#include <charconv>
#include <cmath>

using namespace kernelc;

namespace {

constexpr kc_message_info kNoMessage = {"", 0, "", ""};

thread_local std::optional<MessageInfo> lastError;
thread_local kc_message_info lastErrorView = kNoMessage;

kc_status report(kc_status status, const char *message,
                 const std::optional<Headline> &headline = {}) noexcept {
  try {
    lastErrorView = lastError.emplace(message, headline).view();
  } catch (const std::bad_alloc &) {
    lastErrorView = kNoMessage;
  }
  return status;
}

Feature parseHiddenFeature(std::string_view name) {
  std::optional<Feature> feature = findFeature(name);
  if (feature && infoOf(*feature).isFor(FeatureUse::Without))
    return *feature;
  std::string known;
  for (std::string_view other : featureNames(FeatureUse::Without))
    appendItem(known, other);
  if (findCapability(name))
    fail(KC_ERROR_USAGE, "feature '{}' cannot be hidden; those that can are: {}", {name, known});
  if (std::string_view closest = suggestFeature(name, FeatureUse::Without); !closest.empty())
    fail(KC_ERROR_USAGE, "unknown feature '{}'; did you mean '{}'?", {name, closest});
  fail(KC_ERROR_USAGE, "unknown feature '{}'; the features are: {}", {name, known});
}

/// Hides all of `list` or, if it throws, none.
void hideFeatures(Options &options, std::string_view list) {
  std::vector<Feature> hidden = options.without;
  for (const std::string &name : splitList(list))
    hidden.push_back(parseHiddenFeature(name));
  options.without = std::move(hidden);
}

unsigned parseNumber(std::string_view name, std::string_view value, unsigned highest) {
  unsigned number = 0;
  auto [end, error] = std::from_chars(value.begin(), value.end(), number);
  if (error != std::errc() || end != value.end() || number > highest)
    fail(KC_ERROR_USAGE, "option '{}' takes a number from 0 to {}, not '{}'",
         {name, highest, value});
  return number;
}

FloatMode parseMode(std::string_view value) {
  if (std::optional<FloatMode> mode = findMode(value))
    return *mode;
  fail(KC_ERROR_USAGE, "unknown mode '{}'; the modes are: fast, precise, exact", {value});
}

double parseTolerance(std::string_view value) {
  double tolerance = 0;
  auto [end, error] = std::from_chars(value.begin(), value.end(), tolerance);
  if (error != std::errc() || end != value.end() || !std::isfinite(tolerance) || tolerance < 0)
    fail(KC_ERROR_USAGE, "option 'tolerance' takes a finite number that is 0 or more, not '{}'",
         {value});
  return tolerance;
}

void setOption(Options &options, std::string_view name, std::string_view value) {
  if (name == "fp")
    options.mode = parseMode(value);
  else if (name == "remarks")
    options.remarks = parseNumber(name, value, 1);
  else if (name == "include")
    options.includeFolders.emplace_back(value);
  else if (name == "imports" && (value == "all" || value == "std"))
    options.fileImports = value == "all";
  else if (name == "imports")
    fail(KC_ERROR_USAGE, "option 'imports' takes all or std, not '{}'", {value});
  else if (name == "cache")
    options.diskCache = parseNumber(name, value, 1);
  else if (name == "arch")
    options.arch = value;
  else if (name == "without")
    hideFeatures(options, value);
  else if (name == "check")
    options.check = parseNumber(name, value, 1);
  else if (name == "threads")
    options.threads = parseNumber(name, value, 1024);
  else if (name == "tolerance")
    options.tolerance = parseTolerance(value);
  else
    fail(KC_ERROR_USAGE, "unknown option '{}'", {name});
}

} // namespace

kc_status kernelc::reportCurrentException() noexcept {
  try {
    throw;
  } catch (const Error &error) {
    return report(error.status, error.what(), error.headline);
  } catch (const std::bad_alloc &) {
    return report(KC_ERROR_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception &error) {
    return report(KC_ERROR_INTERNAL, error.what());
  } catch (...) {
    return report(KC_ERROR_INTERNAL, "an exception of unknown type");
  }
}

const char *kc_last_error() { return lastErrorView.text; }

const kc_message_info *kc_last_error_info() { return &lastErrorView; }

const char *kc_version() { return KERNELC_VERSION; }

int kc_has_compiler() { return linkedCompiler() != nullptr; }

kc_status kc_options_create(kc_options **options) {
  return guard([&] {
    kc_options *&result = KC_REQUIRED(options);
    result = new kc_options;
  });
}

void kc_options_release(kc_options *options) { delete options; }

kc_status kc_options_define(kc_options *options, const char *name, const char *value) {
  return guard([&] { KC_REQUIRED(options).definitions[&KC_REQUIRED(name)] = &KC_REQUIRED(value); });
}

kc_status kc_options_set(kc_options *options, const char *name, const char *value) {
  return guard([&] { setOption(KC_REQUIRED(options), &KC_REQUIRED(name), &KC_REQUIRED(value)); });
}

const char *kc_feature_name(size_t index) {
  // Each is a whole string literal, and so ends in a null.
  static const std::vector<std::string_view> names = featureNames(FeatureUse::Without);
  return index < names.size() ? names[index].data() : nullptr;
}

void kc_options_on_message(kc_options *options, kc_message_handler handler, void *user) {
  options->messages = {handler, user};
}

void kc_options_on_message_info(kc_options *options, kc_message_info_handler handler, void *user) {
  options->messages = {.user = user, .infoHandler = handler};
}

kc_status kc_type_parse(const char *text, const kc_type **type) {
  return guard([&] {
    std::optional<DataType> parsed = DataType::parse(&KC_REQUIRED(text));
    if (!parsed)
      fail(KC_ERROR_ARGUMENT, "'{}' is not a type", {text});
    KC_REQUIRED(type) = intern(*parsed);
  });
}

const char *kc_type_name(const kc_type *type) { return type->name.c_str(); }

kc_type_kind kc_type_kind_of(const kc_type *type) { return type->kind; }

uint64_t kc_type_bits(const kc_type *type) { return type->bits; }

uint32_t kc_type_member_count(const kc_type *type) {
  bool repeats = type->kind == KC_TYPE_VECTOR || type->kind == KC_TYPE_ARRAY;
  return repeats ? type->data.count : type->members.size();
}

const kc_type *kc_type_member(const kc_type *type, uint32_t index, const char **name,
                              uint64_t *bit_offset) {
  if (index >= kc_type_member_count(type))
    return nullptr;
  bool isField = type->kind == KC_TYPE_STRUCT;
  const kc_type::Member &member = type->members[isField ? index : 0];
  if (name)
    *name = isField ? type->data.fields[index].name.c_str() : "";
  if (bit_offset)
    *bit_offset = isField ? member.bitOffset : index * member.type->bits;
  return member.type;
}

uint64_t kc_float_encode(const kc_type *type, double value) {
  return type->kind == KC_TYPE_FLOAT ? encodeFloat(type->data.scalar, value) : 0;
}

double kc_float_decode(const kc_type *type, uint64_t bits) {
  return type->kind == KC_TYPE_FLOAT ? decodeFloat(type->data.scalar, bits) : 0;
}
