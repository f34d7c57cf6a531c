#include "Safetensors.h"

#include "Api.h"
#include "Files.h"

#include <nlohmann/json.hpp>

#include <algorithm>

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
  header.erase("__metadata__");
  file.remove_prefix(8 + size);
  return header;
}

std::vector<std::string> namesIn(const Json &header) {
  std::vector<std::string> names;
  for (const auto &item : header.items())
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

std::pair<std::string, std::string> splitTensorName(const std::string &text) {
  for (auto colon = text.find(':'); colon != text.npos; colon = text.find(':', colon + 1))
    if (extensionOf(text.substr(0, colon)) == ".safetensors")
      return {text.substr(0, colon), text.substr(colon + 1)};
  return {text, ""};
}

std::vector<std::string> listTensors(std::string_view file) { return namesIn(takeHeader(file)); }

StoredArray readTensor(std::string_view file, const std::string &name) {
  Json header = takeHeader(file);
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
  Shape shape = naturalsAt(*tensor, "shape"), range = naturalsAt(*tensor, "data_offsets");
  std::uint64_t bytes = bytesOf(type, countOf(shape)), bits = kc_type_bits(type);
  if (range.size() != 2 || range[0] > range[1] || range[1] - range[0] != bytes)
    throw Failure("the tensor's 'data_offsets' do not span the " + std::to_string(bytes) +
                  " bytes of its shape");
  if (range[1] > file.size())
    throw Failure("the file is cut short: the tensor ends at byte " + std::to_string(range[1]) +
                  " of " + std::to_string(file.size()));
  return {{{type, 0, bits}}, bits, nameOf(type), shape, std::string(file.substr(range[0], bytes))};
}

void checkSafetensorsCanHold(const kc_type *type, std::uint64_t length) {
  codeOf(type);
  if (length * kc_type_bits(type) % 8 != 0)
    throw Failure(".safetensors cannot hold an odd number of 4-bit values; save them as .npy");
}

std::string writeSafetensors(std::vector<std::pair<std::string, const Array *>> tensors) {
  // The format allows no gaps, so only the widest types first keeps every tensor aligned.
  std::ranges::sort(tensors, std::greater(),
                    [](const auto &tensor) { return kc_type_bits(laneOf(tensor.second->type)); });
  Json table = Json::object();
  std::uint64_t end = 0;
  for (const auto &[name, array] : tensors) {
    Json &entry = table[name];
    entry["dtype"] = codeOf(array->type);
    entry["shape"] = laneShapeOf(*array).value_or(Shape());
    entry["data_offsets"] = Shape{end, end + array->bytes.size()};
    end += array->bytes.size();
  }
  std::string header = table.dump(-1, ' ', false, Json::error_handler_t::replace);
  header.append((8 - header.size() % 8) % 8, ' ');

  std::string file(8, '\0');
  file.reserve(8 + header.size() + end);
  storeBits(file, 0, findType("u64"), header.size());
  file += header;
  for (const auto &tensor : tensors)
    file += tensor.second->bytes;
  return file;
}

} // namespace kernelc::cli
