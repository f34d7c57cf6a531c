#include "kernelc/ABI/Type.h"

#include <algorithm>
#include <charconv>

namespace kernelc {
namespace {

// clang-format off
constexpr ScalarInfo kScalars[] = {
    {Scalar::Bool,   "bool",   8,  false, {}},
    {Scalar::I4,     "i4",     4,  true,  {}},
    {Scalar::U4,     "u4",     4,  false, {}},
    {Scalar::I8,     "i8",     8,  true,  {}},
    {Scalar::U8,     "u8",     8,  false, {}},
    {Scalar::I16,    "i16",    16, true,  {}},
    {Scalar::U16,    "u16",    16, false, {}},
    {Scalar::I32,    "i32",    32, true,  {}},
    {Scalar::U32,    "u32",    32, false, {}},
    {Scalar::I64,    "i64",    64, true,  {}},
    {Scalar::U64,    "u64",    64, false, {}},
    {Scalar::F4E2M1, "f4e2m1", 4,  true,  {2,  1,  false, false}},
    {Scalar::F8E8M0, "f8e8m0", 8,  false, {8,  0,  false, true}},
    {Scalar::F8E4M3, "f8e4m3", 8,  true,  {4,  3,  false, true}},
    {Scalar::F8E5M2, "f8e5m2", 8,  true,  {5,  2,  true,  true}},
    {Scalar::F16,    "f16",    16, true,  {5,  10, true,  true}},
    {Scalar::BF16,   "bf16",   16, true,  {8,  7,  true,  true}},
    {Scalar::F32,    "f32",    32, true,  {8,  23, true,  true}},
    {Scalar::F64,    "f64",    64, true,  {11, 52, true,  true}},
};
// clang-format on

std::uint64_t alignTo(std::uint64_t value, std::uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

class TypeParser {
public:
  explicit TypeParser(std::string_view text) : rest(text) {}

  std::optional<DataType> parseAll() {
    std::optional<DataType> type = parse(0);
    skipSpaces();
    return rest.empty() ? type : std::nullopt;
  }

private:
  // These keep hostile text from overflowing the stack, and sizes from wrapping.
  static constexpr unsigned kMaxDepth = 64;
  static constexpr std::uint64_t kMaxBits = std::uint64_t{1} << 35;

  void skipSpaces() { rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size())); }

  bool consume(char expected) {
    skipSpaces();
    if (!rest.starts_with(expected))
      return false;
    rest.remove_prefix(1);
    return true;
  }

  std::string_view word() {
    skipSpaces();
    std::string_view result = rest.substr(0, rest.find_first_of(" []{}<>,:"));
    rest.remove_prefix(result.size());
    return result;
  }

  static std::optional<std::uint32_t> number(std::string_view digits) {
    std::uint32_t value = 0;
    auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || end != digits.end())
      return std::nullopt;
    return value;
  }

  static std::optional<DataType> scalar(std::string_view name) {
    for (const ScalarInfo &info : kScalars)
      if (info.name == name)
        return DataType{.scalar = info.scalar};
    return std::nullopt;
  }

  static std::optional<DataType> vector(std::string_view lane, std::string_view lanes) {
    std::optional<DataType> type = scalar(lane);
    std::uint32_t count = number(lanes).value_or(0);
    // Three lanes of 4 bits would not fill whole bytes.
    bool isTriple = count == 3 && type && infoOf(type->scalar).bits >= 8;
    if (!type || (!isTriple && count != 2 && count != 4 && count != 8 && count != 16))
      return std::nullopt;
    return DataType{.kind = DataType::Kind::Vector, .scalar = type->scalar, .count = count};
  }

  std::optional<DataType> array(unsigned depth) {
    std::uint32_t count = number(word()).value_or(0);
    std::optional<DataType> element = count && consume(']') ? parse(depth + 1) : std::nullopt;
    if (!element || element->sizeInBits() > kMaxBits / count)
      return std::nullopt;
    return DataType{
        .kind = DataType::Kind::Array, .count = count, .fields = {{"", std::move(*element)}}};
  }

  std::optional<DataType> structure(std::string_view name, unsigned depth) {
    DataType type{.kind = DataType::Kind::Struct, .name = std::string(name)};
    do {
      std::string_view field = word();
      std::optional<DataType> member =
          !field.empty() && consume(':') ? parse(depth + 1) : std::nullopt;
      if (!member)
        return std::nullopt;
      type.fields.push_back({std::string(field), std::move(*member)});
    } while (consume(','));
    if (!consume('}') || type.sizeInBits() > kMaxBits)
      return std::nullopt;
    return type;
  }

  /// The "<f32,2>" that ends the name of a generic struct, if that and a "{" are next.
  std::string genericArguments() {
    skipSpaces();
    std::size_t length = 0;
    for (int open = 0; length < rest.size() && (open > 0 || (length == 0 && rest[0] == '<'));) {
      char next = rest[length++];
      open += next == '<' ? 1 : next == '>' ? -1 : 0;
    }
    std::size_t after = rest.find_first_not_of(' ', length);
    if (after == std::string_view::npos || rest[after] != '{')
      return {};
    std::string arguments(rest.substr(0, length));
    std::erase(arguments, ' ');
    rest.remove_prefix(length);
    return arguments;
  }

  std::optional<DataType> parse(unsigned depth) {
    if (depth > kMaxDepth)
      return std::nullopt;
    if (consume('['))
      return array(depth);
    std::string_view name = word();
    if (std::string arguments = genericArguments(); !name.empty() && consume('{'))
      return structure(std::string(name) + arguments, depth);
    if (name == "vec" && consume('<')) {
      std::string_view lane = word();
      std::string_view lanes = consume(',') ? word() : "";
      return consume('>') ? vector(lane, lanes) : std::nullopt;
    }
    if (std::size_t times = name.rfind('x'); times != std::string_view::npos)
      return vector(name.substr(0, times), name.substr(times + 1));
    return scalar(name);
  }

  std::string_view rest;
};

/// Where the first `count` fields of a struct end.
std::uint64_t endOfFields(const DataType &type, std::size_t count) {
  std::uint64_t end = 0;
  for (const Field &field : std::span(type.fields).first(count))
    end = alignTo(end, field.type.alignmentInBits()) + field.type.sizeInBits();
  return end;
}

} // namespace

std::span<const ScalarInfo> allScalars() { return kScalars; }

const ScalarInfo &infoOf(Scalar scalar) { return kScalars[static_cast<unsigned>(scalar)]; }

std::uint64_t DataType::sizeInBits() const {
  switch (kind) {
  case Kind::Scalar:
    return infoOf(scalar).bits;
  case Kind::Vector:
    return std::uint64_t{infoOf(scalar).bits} * count;
  case Kind::Array:
    return fields[0].type.sizeInBits() * count;
  case Kind::Struct:
    break;
  }
  return alignTo(endOfFields(*this, fields.size()), alignmentInBits());
}

std::uint32_t DataType::alignmentInBits() const {
  if (kind == Kind::Vector && count == 3)
    return infoOf(scalar).bits;
  if (kind == Kind::Scalar || kind == Kind::Vector)
    return std::min<std::uint32_t>(sizeInBits(), 128);
  // As in C, a struct is a whole number of bytes.
  std::uint32_t alignment = kind == Kind::Struct ? 8 : 1;
  for (const Field &field : fields)
    alignment = std::max(alignment, field.type.alignmentInBits());
  return alignment;
}

std::uint64_t DataType::fieldOffsetInBits(std::size_t field) const {
  return alignTo(endOfFields(*this, field), fields[field].type.alignmentInBits());
}

std::string DataType::str() const {
  switch (kind) {
  case Kind::Scalar:
    return std::string(infoOf(scalar).name);
  case Kind::Vector:
    return std::string(infoOf(scalar).name) + "x" + std::to_string(count);
  case Kind::Array:
    return "[" + std::to_string(count) + "]" + fields[0].type.str();
  case Kind::Struct:
    break;
  }
  std::string text = name + "{";
  for (const Field &field : fields)
    text += (&field == fields.data() ? "" : ",") + field.name + ":" + field.type.str();
  return text + "}";
}

std::optional<DataType> DataType::parse(std::string_view text) {
  return TypeParser(text).parseAll();
}

bool DataType::operator==(const DataType &other) const {
  if (kind != other.kind)
    return false;
  switch (kind) {
  case Kind::Scalar:
    return scalar == other.scalar;
  case Kind::Vector:
    return scalar == other.scalar && count == other.count;
  case Kind::Array:
    return count == other.count && fields[0].type == other.fields[0].type;
  case Kind::Struct:
    break;
  }
  return name == other.name && fields == other.fields;
}

} // namespace kernelc
