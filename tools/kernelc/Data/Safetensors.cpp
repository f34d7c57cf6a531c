#include "Safetensors.h"

#include "Failure.h"
#include "Text.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>

namespace kernelc::cli {
namespace {

using Json = nlohmann::json;

struct TensorType {
  std::string_view code;
  std::string_view name;
};

constexpr TensorType kTensorTypes[] = {
    {"BOOL", "bool"},      {"I8", "i8"},     {"U8", "u8"},          {"I16", "i16"},
    {"U16", "u16"},        {"I32", "i32"},   {"U32", "u32"},        {"I64", "i64"},
    {"U64", "u64"},        {"F4", "f4e2m1"}, {"F8_E8M0", "f8e8m0"}, {"F8_E4M3", "f8e4m3"},
    {"F8_E5M2", "f8e5m2"}, {"F16", "f16"},   {"BF16", "bf16"},      {"F32", "f32"},
    {"F64", "f64"},
};

constexpr const char *kMetadata = "__metadata__";

/// Parses the header, and leaves `file` holding what follows it.
Json takeHeader(std::string_view &file) {
  if (file.starts_with("version https://git-lfs"))
    throw Failure("this is a Git LFS pointer, not the data; run 'git lfs pull'");
  std::uint64_t size = file.size() < 8 ? 0 : loadBits(file, 0, findType("u64"));
  if (file.size() < 8 || size > file.size() - 8)
    throw Failure("the file ends inside its header, or is no .safetensors file");
  Json header = Json::parse(file.substr(8, size), nullptr, /*allow_exceptions=*/false);
  if (!header.is_object())
    throw Failure("the header is not a JSON object, so this is no .safetensors file");
  file.remove_prefix(8 + size);
  return header;
}

bool nestsWithin(const Json &json, unsigned levels) {
  auto fits = [&](const Json &member) { return levels > 0 && nestsWithin(member, levels - 1); };
  return !json.is_structured() || std::all_of(json.begin(), json.end(), fits);
}

std::vector<std::string> namesIn(const Json &header) {
  std::vector<std::string> names;
  for (const auto &item : header.items())
    if (item.key() != kMetadata)
      names.push_back(item.key());
  return names;
}

Shape naturalsAt(const Json &tensor, const char *key) {
  auto list = tensor.find(key);
  if (list == tensor.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(),
                   [](const Json &n) { return n.is_number_unsigned(); }))
    throw Failure("the tensor's " + quote(key) + " is not a list of natural numbers");
  return list->get<Shape>();
}

/// `data` is all that follows the header.
std::string_view bytesIn(std::string_view data, const Json &tensor) {
  Shape range = naturalsAt(tensor, "data_offsets");
  if (range.size() != 2 || range[0] > range[1])
    throw Failure("the tensor's 'data_offsets' are not a start and an end");
  if (range[1] > data.size())
    throw Failure("the file is cut short: the tensor ends at byte " + std::to_string(range[1]) +
                  " of " + std::to_string(data.size()));
  return data.substr(range[0], range[1] - range[0]);
}

const kc_type *typeOf(const Json &tensor) {
  auto code = tensor.find("dtype");
  if (code == tensor.end() || !code->is_string())
    throw Failure("the tensor has no 'dtype'");
  const auto &text = code->get_ref<const std::string &>();
  const auto *known = std::ranges::find(kTensorTypes, text, &TensorType::code);
  if (known == std::end(kTensorTypes))
    throw Failure("the tensor has type " + quote(text) + ", which no kernel can take");
  return findType(std::string(known->name));
}

std::string_view codeOf(const kc_type *type) {
  const kc_type *lane = laneOf(type);
  for (const TensorType &known : kTensorTypes)
    if (lane && known.name == kc_type_name(lane))
      return known.code;
  throw Failure(".safetensors has no type for " + nameOf(type) + "; save it as .npy or .bin");
}

} // namespace

Location splitTensorName(const std::string &text) {
  for (auto colon = text.find(':'); colon != text.npos; colon = text.find(':', colon + 1))
    if (extensionOf(text.substr(0, colon)) == ".safetensors")
      return {text.substr(0, colon), text.substr(colon + 1)};
  return {text, ""};
}

std::vector<std::string> listTensors(std::string_view file) { return namesIn(takeHeader(file)); }

StoredArray readTensor(const Bytes &contents, const std::string &name) {
  std::string_view file = contents;
  Json header = takeHeader(file);
  header.erase(kMetadata);
  auto tensor = header.find(name);
  if (tensor == header.end()) {
    constexpr std::size_t kListed = 20;
    std::vector<std::string> names = namesIn(header);
    if (names.size() > kListed) {
      names.resize(kListed);
      names.push_back("and " + std::to_string(header.size() - kListed) + " more");
    }
    throw Failure("there is no tensor " + quote(name) + "; the file has " +
                  (names.empty() ? "none" : join(names)));
  }

  const kc_type *type = typeOf(*tensor);
  Shape shape = naturalsAt(*tensor, "shape");
  std::string_view data = bytesIn(file, *tensor);
  std::uint64_t bytes = bytesOf(type, countOf(shape)), bits = kc_type_bits(type);
  if (data.size() != bytes)
    throw Failure("the tensor's 'data_offsets' do not span the " + std::to_string(bytes) +
                  " bytes of its shape");
  return {{{type, 0, bits}}, {}, bits, nameOf(type), shape, contents.narrowedTo(data)};
}

SafetensorsWriter::SafetensorsWriter(const Bytes &old) {
  std::string_view file = old;
  Json header = file.empty() ? Json::object() : takeHeader(file);
  // Printing JSON recurses.
  if (!nestsWithin(header, 64))
    throw Failure("the header nests too deeply, so this is no .safetensors file");
  for (const auto &[name, entry] : header.items()) {
    if (name == kMetadata) {
      metadata = entry.dump();
      continue;
    }
    std::string_view data = bytesIn(file, entry);
    tensors.push_back({name, entry.dump(), data.size(), old.narrowedTo(data)});
  }
}

void SafetensorsWriter::set(const std::string &name, const Array &array,
                            std::function<void()> writeBytes) {
  Json entry = {{"dtype", codeOf(array.type)}, {"shape", laneShapeOf(array).value_or(Shape())}};
  if (array.length() * kc_type_bits(array.type) % 8 != 0)
    throw Failure(".safetensors cannot hold an odd number of 4-bit values; save them as .npy");
  if (name == kMetadata)
    throw Failure("no tensor can be named " + quote(name));
  std::erase_if(tensors, [&](const Tensor &tensor) { return tensor.name == name; });
  tensors.push_back(
      {name, entry.dump(), bytesOf(array.type, array.length()), {}, std::move(writeBytes)});
}

void SafetensorsWriter::writeTo(const Write &write) {
  // The format allows no gaps. A tensor's size is a multiple of its alignment, so each is aligned
  // if the sizes that are multiples of 8 come first, then those of 4, and so on.
  auto order = [](const Tensor &tensor) {
    return std::pair(-std::countr_zero(tensor.size | 8), tensor.name);
  };
  std::ranges::sort(tensors, {}, order);
  Json table = Json::object();
  if (!metadata.empty())
    table[kMetadata] = Json::parse(metadata);
  std::uint64_t end = 0;
  for (const Tensor &tensor : tensors) {
    Json &entry = table[tensor.name] = Json::parse(tensor.entry);
    entry["data_offsets"] = Shape{end, end + tensor.size};
    end += tensor.size;
  }
  std::string header = table.dump(-1, ' ', false, Json::error_handler_t::replace);
  header.append((8 - header.size() % 8) % 8, ' ');

  std::string size(8, '\0');
  storeBits(size, 0, findType("u64"), header.size());
  write(size + header);
  for (const Tensor &tensor : tensors) {
    if (tensor.writeBytes)
      tensor.writeBytes();
    else
      tensor.kept.forEachPiece(1, write);
  }
}

} // namespace kernelc::cli
