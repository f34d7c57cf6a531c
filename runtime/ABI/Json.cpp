// The JSON form of a bundle's index.
//
// Each struct lists its fields once, in Fields.h or visitIndexFields(), which both directions walk.
// Keys are the fields' names. On reading, a missing key keeps the field's default and an unknown
// one is ignored, so either side of a release can add fields.

#include "Json.h"

#include "Names.h"
#include "kernelc/ABI/Fields.h"

#include <nlohmann/json.hpp>

#include <charconv>
#include <map>

namespace kernelc {
namespace {

using namespace fields;
using Json = nlohmann::json;

/// Stands for Variant::code, which lives outside the index.
struct Code {
  std::string &bytes;
};
struct CodeRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

template <class T, class Visitor>
void visitIndexFields(T &value, Visitor visit) {
#define FIELD(name) visit(#name, value.name)
  using U = std::remove_const_t<T>;
  if constexpr (std::is_same_v<U, CodeRange>)
    FIELD(offset), FIELD(size);
  else if constexpr (std::is_same_v<U, Variant>) {
    Code code{const_cast<std::string &>(value.code)};
    FIELD(target), FIELD(arch), FIELD(features), FIELD(specialization), FIELD(layout), FIELD(entry),
        visit("code", code), FIELD(plan);
  } else if constexpr (std::is_same_v<U, Program>)
    FIELD(signature), FIELD(inPlace), FIELD(variants), FIELD(parts);
  else if constexpr (std::is_same_v<U, Plan>)
    FIELD(scratch), FIELD(steps);
  else if constexpr (std::is_same_v<U, Plan::Scratch>)
    FIELD(name), FIELD(type), FIELD(length), FIELD(shape);
  else if constexpr (std::is_same_v<U, Plan::Loop>)
    FIELD(begin), FIELD(end), FIELD(step), FIELD(steps);
  else if constexpr (std::is_same_v<U, Plan::Step>)
    FIELD(part), FIELD(condition), FIELD(arguments), FIELD(loop);
  else if constexpr (std::is_same_v<U, KernelInfo::Generic>)
    FIELD(name), FIELD(defaultValue);
  else if constexpr (std::is_same_v<U, KernelInfo::Parameter>)
    FIELD(name), FIELD(kind), FIELD(declared), FIELD(type), FIELD(shape), FIELD(defaultValue);
  else if constexpr (std::is_same_v<U, Bundle::Kernel>)
    visit("name", value.info.name), visit("generics", value.info.generics),
        visit("parameters", value.info.parameters), FIELD(instances);
  else if constexpr (std::is_same_v<U, Bundle>)
    FIELD(kernels);
  else
    visitFields(value, visit);
#undef FIELD
}

class Writer {
public:
  template <class T>
  Json write(const T &value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
      return value;
    } else if constexpr (std::is_enum_v<T>) {
      return std::string(namesOf(value)[static_cast<unsigned>(value)]);
    } else if constexpr (Optional<T>) {
      return value ? write(*value) : Json();
    } else if constexpr (List<T>) {
      Json list = Json::array();
      for (const auto &element : value)
        list.push_back(write(element));
      return list;
    } else {
      Json object = Json::object();
      visitIndexFields(value,
                       [&](const char *key, const auto &field) { set(object, key, write(field)); });
      return object;
    }
  }

  Json write(const DataType &type) { return type.str(); }

  Json write(const LaunchExpr &expr) {
    if (expr.op == LaunchOp::Const)
      return isExactInJavaScript(expr.value) ? Json(expr.value) : Json(std::to_string(expr.value));
    Json list = Json::array();
    list.push_back(write(expr.op));
    if (storesValue(expr.op))
      list.push_back(write(expr.value));
    for (const LaunchExpr &operand : expr.operands)
      list.push_back(write(operand));
    return list;
  }

  Json write(const Code &code) {
    auto [known, isNew] = offsets.try_emplace(code.bytes, codeArea.size());
    if (isNew)
      codeArea += code.bytes;
    return write(CodeRange{known->second, code.bytes.size()});
  }

  template <class T>
  std::string dump(const T &value) {
    // A file's name, and so a message's location, need not be UTF-8.
    return write(value).dump(-1, ' ', false, Json::error_handler_t::replace);
  }

  std::string codeArea;

private:
  static void set(Json &object, const char *key, Json value) {
    if (!value.is_null())
      object[key] = std::move(value);
  }

  std::map<std::string_view, std::uint64_t> offsets;
};

/// The index stores a generic type only as its spelling: 4 for "vec<T,4>".
std::uint32_t readLanes(std::string_view declared) {
  std::vector<std::string> arguments = genericArgumentsOf(declared);
  if (!declared.starts_with("vec<") || arguments.size() != 2)
    return 0;
  std::string_view digits = arguments[1];
  std::uint32_t lanes = 0;
  return std::from_chars(digits.begin(), digits.end(), lanes).ptr == digits.end() ? lanes : 0;
}

class Reader {
public:
  explicit Reader(std::string_view codeArea = {}) : codeArea(codeArea) {}

  template <class T>
  T parse(std::string_view text) {
    Json json = Json::parse(text.begin(), text.end(), nullptr, /*allow_exceptions=*/false);
    if (json.is_discarded())
      throw Error(KC_ERROR_BUNDLE, "its index is not JSON");
    T value;
    read(json, value);
    return value;
  }

private:
  /// Of objects: a few levels, and one more for each recipe within a recipe.
  static constexpr unsigned kMaxNesting = 8 + kMaxRecipeDepth;

  void expect(bool condition, const char *what) const {
    if (!condition)
      throw Error(KC_ERROR_BUNDLE, std::string("'") + key + "' in its index is not " + what);
  }

  const std::string &text(const Json &json) const {
    expect(json.is_string(), "a string");
    return json.get_ref<const std::string &>();
  }

  const Json *find(const Json &object, const char *name) {
    auto found = object.find(name);
    key = name;
    return found == object.end() || found->is_null() ? nullptr : &*found;
  }

  template <class T>
  void read(const Json &json, T &value) {
    if constexpr (std::is_same_v<T, bool>) {
      expect(json.is_boolean(), "true or false");
      value = json.get<bool>();
    } else if constexpr (std::is_unsigned_v<T>) {
      expect(json.is_number_unsigned() && json.get<std::uint64_t>() <= T(-1), "a number in range");
      value = json.get<std::uint64_t>();
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = text(json);
    } else if constexpr (std::is_enum_v<T>) {
      std::vector<std::string_view> names = namesOf(value);
      auto found = std::find(names.begin(), names.end(), text(json));
      expect(found != names.end(), "a known word");
      value = static_cast<T>(found - names.begin());
    } else if constexpr (Optional<T>) {
      read(json, value.emplace());
    } else if constexpr (List<T>) {
      expect(json.is_array(), "a list");
      if constexpr (requires { value.resize(0); })
        value.resize(json.size());
      expect(json.size() == value.size(), "of the right length");
      for (std::size_t i = 0; i < value.size(); ++i)
        read(json[i], value[i]);
    } else {
      expect(json.is_object(), "an object");
      expect(++nesting <= kMaxNesting, "within the limit on nesting");
      visitIndexFields(value, [&](const char *name, auto &field) {
        if (const Json *member = find(json, name))
          read(*member, field);
      });
      if constexpr (std::is_same_v<T, KernelInfo::Parameter>)
        value.declaredLanes = readLanes(value.declared);
      --nesting;
    }
  }

  void read(const Json &json, DataType &type) {
    std::optional<DataType> parsed = DataType::parse(text(json));
    expect(parsed.has_value(), "a type");
    type = std::move(*parsed);
  }

  void read(const Json &json, LaunchExpr &expr, unsigned depth = 0) {
    expr.op = LaunchOp::Const;
    if (json.is_number_integer()) {
      expr.value = json.get<std::int64_t>();
      expect(isExactInJavaScript(expr.value) && (expr.value >= 0 || !json.is_number_unsigned()),
             "an integer up to 2^53, or a string of digits");
    } else if (json.is_string()) {
      std::string_view digits = text(json);
      auto [end, error] = std::from_chars(digits.begin(), digits.end(), expr.value);
      expect(error == std::errc() && end == digits.end(), "an integer");
    } else {
      expect(json.is_array() && json.size() >= 2 && depth < kMaxExpressionDepth, "an expression");
      read(json[0], expr.op);
      std::size_t next = 1;
      if (storesValue(expr.op)) {
        std::uint32_t parameter = 0;
        read(json[next++], parameter);
        expr.value = parameter;
      }
      for (; next < json.size(); ++next)
        read(json[next], expr.operands.emplace_back(), depth + 1);
    }
  }

  void read(const Json &json, Code &code) {
    CodeRange range;
    read(json, range);
    expect(range.offset <= codeArea.size() && range.size <= codeArea.size() - range.offset,
           "within the file");
    code.bytes = codeArea.substr(range.offset, range.size);
  }

  std::string_view codeArea;
  unsigned nesting = 0;
  /// The latest key, for messages.
  const char *key = "the top";
};

} // namespace

std::string writeBundleIndex(const Bundle &bundle, std::string &codeArea) {
  Writer writer;
  std::string index = writer.dump(bundle);
  codeArea = std::move(writer.codeArea);
  return index;
}

Bundle readBundleIndex(std::string_view json, std::string_view codeArea) {
  return Reader(codeArea).parse<Bundle>(json);
}

} // namespace kernelc
