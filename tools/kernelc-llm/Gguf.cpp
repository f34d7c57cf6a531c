#include "Gguf.h"

#include "Failure.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace kernelc::llm {
namespace {

constexpr Format kFormats[] = {
    {0, "F32", 1, 4, "f32"},
    {1, "F16", 1, 2, "f16"},
    {30, "BF16", 1, 2, "bf16"},
    {8, "Q8_0", 32, 34, "Q8_0{d:f16,q:[32]i8}", "Q8_0x8{q:[16]u32x4,d:[8]f16}"},
    {2, "Q4_0", 32, 18, "Q4_0{d:f16,q:[16]u8}", "Q4_0x8{q:[8]u32x4,d:[8]f16}"},
    {3, "Q4_1", 32, 20, "Q4_1{d:f16,m:f16,q:[16]u8}"},
    {6, "Q5_0", 32, 22, "Q5_0{d:f16,high:[4]u8,q:[16]u8}"},
    {7, "Q5_1", 32, 24, "Q5_1{d:f16,m:f16,high:[4]u8,q:[16]u8}"},
    {10, "Q2_K", 256, 84, "Q2_K{scales:[16]u8,q:[64]u8,d:f16,dmin:f16}"},
    {11, "Q3_K", 256, 110, "Q3_K{high:[32]u8,q:[64]u8,scales:[12]u8,d:f16}"},
    {12, "Q4_K", 256, 144, "Q4_K{d:f16,dmin:f16,scales:[12]u8,q:[128]u8}",
     "Q4_Kx8{q:[64]u32x4,heads:[8]u32x4}"},
    {13, "Q5_K", 256, 176, "Q5_K{d:f16,dmin:f16,scales:[12]u8,high:[32]u8,q:[128]u8}",
     "Q5_Kx8{q:[64]u32x4,high:[64]u32,heads:[8]u32x4}"},
    {14, "Q6_K", 256, 210, "Q6_K{low:[128]u8,high:[64]u8,scales:[16]i8,d:f16}",
     "Q6_Kx8{q:[64]u32x4,high:[64]u32x2,scales:[64]i8x2,d:[8]f16}"},
    {20, "IQ4_NL", 32, 18, "IQ4_NL{d:f16,q:[16]u8}", "IQ4_NLx8{q:[8]u32x4,d:[8]f16}"},
    {23, "IQ4_XS", 256, 136, "IQ4_XS{d:f16,scales_high:u16,scales_low:[4]u8,q:[128]u8}"},
    {39, "MXFP4", 32, 17, "MXFP4{e:u8,q:[16]u8}"},
};

std::string describeUnsupported(std::string_view name, const Tensor &tensor) {
  static const std::map<std::uint32_t, std::string> kNames = {
      {9, "Q8_1"},   {15, "Q8_K"},  {16, "IQ2_XXS"}, {17, "IQ2_XS"}, {18, "IQ3_XXS"}, {19, "IQ1_S"},
      {21, "IQ3_S"}, {22, "IQ2_S"}, {29, "IQ1_M"},   {34, "TQ1_0"},  {35, "TQ2_0"}};
  auto known = kNames.find(tensor.formatId);
  std::string message = describeTensor(name, tensor) + " has the unsupported format " +
                        (known != kNames.end() ? known->second : std::to_string(tensor.formatId)) +
                        "; the supported ones are";
  for (const Format &format : kFormats)
    message += " " + std::string(format.name);
  return message;
}

enum ValueType : std::uint8_t {
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  F32,
  Bool,
  String,
  Array,
  U64,
  I64,
  F64
};
constexpr std::array<std::uint8_t, 13> kValueBytes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

class Reader {
public:
  explicit Reader(std::string_view bytes) : rest(bytes) {}

  std::string_view take(std::uint64_t count, std::uint64_t size = 1) {
    if (count > rest.size() / size)
      throw Failure("the file is truncated: it ends inside its header");
    std::string_view taken = rest.substr(0, count * size);
    rest.remove_prefix(taken.size());
    return taken;
  }
  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view string() { return take(read<std::uint64_t>()); }

  double number(std::uint32_t type) {
    switch (type) {
    case I8:
      return read<std::int8_t>();
    case U16:
      return read<std::uint16_t>();
    case I16:
      return read<std::int16_t>();
    case U32:
      return read<std::uint32_t>();
    case I32:
      return read<std::int32_t>();
    case F32:
      return read<float>();
    case U64:
      return static_cast<double>(read<std::uint64_t>());
    case I64:
      return static_cast<double>(read<std::int64_t>());
    case F64:
      return read<double>();
    default:
      return read<std::uint8_t>();
    }
  }

  /// The bytes of `count` values.
  std::string_view values(std::uint32_t type, std::uint64_t count, unsigned depth = 0) {
    constexpr unsigned kDeepest = 8;
    if (type >= kValueBytes.size())
      throw Failure("the header has a value of the unknown type " + std::to_string(type));
    if (kValueBytes[type])
      return take(count, kValueBytes[type]);
    if (depth > kDeepest)
      throw Failure("the header has arrays that are nested too deeply");
    std::string_view start = rest;
    for (std::uint64_t i = 0; i < count; ++i) {
      if (type == String) {
        string();
      } else {
        auto elementType = read<std::uint32_t>();
        values(elementType, read<std::uint64_t>(), depth + 1);
      }
    }
    return start.substr(0, start.size() - rest.size());
  }

  std::string_view rest;
};

struct TensorEntry {
  std::string_view name;
  Tensor tensor;
  std::uint64_t offset;
};

TensorEntry readTensorEntry(Reader &reader) {
  // Far more than any file holds, and little enough that sizes in bytes cannot overflow.
  constexpr std::uint64_t kMostValues = std::uint64_t{1} << 48;
  TensorEntry entry{};
  entry.name = reader.string();
  auto rank = reader.read<std::uint32_t>();
  if (rank < 1 || rank > 4)
    throw Failure("tensor " + quote(entry.name) + " has " + std::to_string(rank) + " dimensions");
  std::uint64_t count = 1;
  for (std::uint32_t i = 0; i < rank; ++i) {
    auto size = reader.read<std::uint64_t>();
    if (size == 0 || size > kMostValues / count)
      throw Failure("tensor " + quote(entry.name) + " has an impossible shape");
    count *= size;
    if (i == 0)
      entry.tensor.columns = size;
  }
  entry.tensor.rows = count / entry.tensor.columns;
  entry.tensor.formatId = reader.read<std::uint32_t>();
  entry.offset = reader.read<std::uint64_t>();
  for (const Format &format : kFormats)
    if (format.id == entry.tensor.formatId)
      entry.tensor.format = &format;
  return entry;
}

} // namespace

const Format *findFormat(std::string_view name) {
  for (const Format &format : kFormats)
    if (format.name == name)
      return &format;
  return nullptr;
}

std::string describeTensor(std::string_view name, const Tensor &tensor) {
  return "tensor " + quote(name) + (tensor.part.empty() ? "" : " of " + std::string(tensor.part));
}

Gguf::Gguf(std::string_view bytes) {
  if (!bytes.starts_with("GGUF"))
    throw Failure("this is not a GGUF file");
  Reader reader(bytes.substr(4));
  auto version = reader.read<std::uint32_t>();
  if (version == 2 << 24 || version == 3 << 24)
    throw Failure("big-endian GGUF is not supported; gguf-convert-endian converts it");
  if (version != 2 && version != 3)
    throw Failure("GGUF version " + std::to_string(version) + " is not supported; 2 and 3 are");
  auto entryCount = reader.read<std::uint64_t>();
  auto keyCount = reader.read<std::uint64_t>();

  for (std::uint64_t i = 0; i < keyCount; ++i) {
    std::string_view key = reader.string();
    Value value{.type = reader.read<std::uint32_t>(), .isArray = false, .count = 1, .bytes = {}};
    if (value.type == Array) {
      value.isArray = true;
      value.type = reader.read<std::uint32_t>();
      value.count = reader.read<std::uint64_t>();
    }
    value.bytes = reader.values(value.type, value.count);
    if (!values.emplace(key, value).second)
      throw Failure("the key " + quote(key) + " appears twice");
  }

  std::vector<TensorEntry> entries;
  for (std::uint64_t i = 0; i < entryCount; ++i)
    entries.push_back(readTensorEntry(reader));

  std::uint64_t alignment = integer("general.alignment").value_or(32);
  if (!std::has_single_bit(alignment))
    throw Failure("general.alignment is not a power of two");
  std::uint64_t padding = -(bytes.size() - reader.rest.size()) % alignment;
  std::string_view data = reader.rest.substr(std::min<std::uint64_t>(padding, reader.rest.size()));

  for (auto &[name, tensor, offset] : entries) {
    if (tensor.format) {
      if (tensor.columns % tensor.format->blockValues != 0)
        throw Failure("the rows of tensor " + quote(name) + " are not whole blocks");
      if (offset > data.size() || tensor.bytes() > data.size() - offset)
        throw Failure("the file is truncated: tensor " + quote(name) + " lies past its end");
      tensor.data = data.substr(offset, tensor.bytes());
    }
    if (!tensorsByName.emplace(name, tensor).second)
      throw Failure("tensor " + quote(name) + " appears twice");
  }
}

const Gguf::Value *Gguf::find(const std::string &key, bool isArray, bool isString) const {
  auto found = values.find(key);
  if (found == values.end())
    return nullptr;
  const Value &value = found->second;
  if (value.isArray != isArray || (value.type == String) != isString || value.type == Array)
    throw Failure("the key " + quote(key) + " has the wrong type");
  return &value;
}

std::vector<std::string_view> Gguf::keysUnder(std::string_view prefix) const {
  std::vector<std::string_view> keys;
  for (const auto &[key, value] : values)
    if (key.starts_with(prefix))
      keys.push_back(key.substr(prefix.size()));
  return keys;
}

std::optional<std::string_view> Gguf::string(const std::string &key) const {
  const Value *value = find(key, false, true);
  return value ? std::optional(Reader(value->bytes).string()) : std::nullopt;
}

std::optional<double> Gguf::number(const std::string &key) const {
  const Value *value = find(key, false, false);
  return value ? std::optional(Reader(value->bytes).number(value->type)) : std::nullopt;
}

std::optional<std::uint64_t> Gguf::integer(const std::string &key) const {
  std::optional<double> value = number(key);
  if (!value)
    return std::nullopt;
  if (*value != std::floor(*value) || *value < 0 || *value > 0x1p53)
    throw Failure("the key " + quote(key) + " is not a count");
  return static_cast<std::uint64_t>(*value);
}

std::vector<std::string_view> Gguf::strings(const std::string &key) const {
  std::vector<std::string_view> result;
  if (const Value *value = find(key, true, true))
    for (Reader reader(value->bytes); result.size() < value->count;)
      result.push_back(reader.string());
  return result;
}

std::vector<double> Gguf::numbers(const std::string &key) const {
  std::vector<double> result;
  if (const Value *value = find(key, true, false))
    for (Reader reader(value->bytes); result.size() < value->count;)
      result.push_back(reader.number(value->type));
  return result;
}

const std::map<std::string_view, Tensor> &Gguf::tensors() const {
  for (const auto &[name, tensor] : tensorsByName)
    if (!tensor.format)
      throw Failure(describeUnsupported(name, tensor));
  return tensorsByName;
}

void Gguf::addPart(const Gguf &part, std::string_view path) {
  for (const auto &[key, value] : part.values) {
    auto own = values.find(key);
    bool isPerFile = key.starts_with("split.") || key == "general.alignment";
    if (!isPerFile && own != values.end() && own->second != value)
      throw Failure("it belongs to another model: its key " + quote(key) +
                    " differs from the first part's");
  }
  for (auto [name, tensor] : part.tensorsByName) {
    tensor.part = path;
    if (auto [other, isNew] = tensorsByName.emplace(name, tensor); !isNew)
      throw Failure(
          "tensor " + quote(name) + " is also in " +
          std::string(other->second.part.empty() ? "the first part" : other->second.part));
  }
}

} // namespace kernelc::llm
