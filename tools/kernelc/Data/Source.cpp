#include "Source.h"

#include "Failure.h"
#include "Files.h"
#include "Literals.h"
#include "Npy.h"
#include "Random.h"
#include "Safetensors.h"
#include "Text.h"

#include <algorithm>
#include <charconv>

namespace kernelc::cli {
namespace {

constexpr std::size_t kNone = std::string_view::npos;

/// Formats whose bytes are surely not the values, so that reading them raw would be a mistake.
constexpr std::string_view kNotRaw[] = {
    ".bmp", ".ckpt", ".csv", ".gguf", ".gz",   ".h5",   ".hdf5", ".jpeg",    ".jpg", ".json",
    ".kc",  ".kcb",  ".mat", ".npz",  ".onnx", ".pkl",  ".png",  ".parquet", ".pt",  ".pth",
    ".tif", ".tiff", ".tsv", ".txt",  ".wav",  ".xlsx", ".xz",   ".zip",     ".zst",
};

/// The first colon outside any braces; a struct's type has others inside.
std::size_t findPrefixEnd(std::string_view text) {
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    depth += (text[i] == '{') - (text[i] == '}');
    if (text[i] == ':' && depth == 0)
      return i;
  }
  return kNone;
}

bool isGenerator(std::string_view text) {
  std::string_view name = text.substr(0, text.find(':'));
  return name == "zeros" || name == "random" || name == "normal";
}

std::uint64_t parseNatural(std::string_view text, const std::string &what) {
  std::uint64_t value = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end())
    throw Failure("expected " + what + ", not " + quote(text));
  return value;
}

bool looksLikeShape(std::string_view text) {
  return text.find_first_of("0123456789") == 0 && text.find_first_not_of("0123456789x^") == kNone;
}

/// "1024", "2^20" or "3x2^10".
Shape parseShape(std::string_view text, const kc_parameter &parameter) {
  const std::string what = "a length such as 1000, 2^20 or 30x40";
  Shape shape;
  for (std::size_t start = 0, end = 0; end != kNone; start = end + 1) {
    end = text.find('x', start);
    std::string_view size = text.substr(start, end - start);
    if (size.starts_with("2^"))
      shape.push_back(1ULL << std::min<std::uint64_t>(parseNatural(size.substr(2), what), 63));
    else
      shape.push_back(parseNatural(size, what));
  }
  // For a flat buffer, this is more likely meant as hexadecimal.
  if (text.starts_with("0x") && !parameter.rank)
    throw Failure("expected " + what + ", not " + quote(text));
  return shape;
}

} // namespace

Source::Source(const kc_parameter &parameter, std::string_view text) {
  if (std::size_t colon = findPrefixEnd(text); colon != kNone) {
    std::string head(text.substr(0, colon));
    prefix = findType(head);
    std::string own = parameter.type ? nameOf(parameter.type) : "";
    bool namesStruct = own.starts_with(head + "{") || own.starts_with(head + "<");
    if (prefix || namesStruct)
      text.remove_prefix(colon + 1);
    else if (!isGenerator(text) && !looksLikeShape(head) && head.find_first_of("./") == kNone &&
             !pathExists(std::string(text)))
      throw Failure(quote(head) + " is not a type, a shape, or one of zeros, random and normal");
  }
  if (std::size_t colon = text.find(':'); colon != kNone && looksLikeShape(text.substr(0, colon)) &&
                                          !pathExists(splitTensorName(std::string(text)).path)) {
    shape = parseShape(text.substr(0, colon), parameter);
    text.remove_prefix(colon + 1);
  }

  if (isGenerator(text))
    data = parseGenerator(text, parameter);
  else if (startsLikeLiteral(text) && !text.ends_with(".npy") && !text.ends_with(".bin"))
    data = std::string(text);
  else if (parameter.kind == KC_PARAMETER_VALUE && !pathExists(std::string(text)) &&
           text.find(':') == kNone)
    data = std::string(text); // So that the error is about a bad number, not a missing file.
  else
    data = readFile(text, parameter.name);
}

Source::Generator Source::parseGenerator(std::string_view text, const kc_parameter &parameter) {
  std::size_t first = text.find(':');
  std::string name(text.substr(0, first));
  std::size_t second = name == "zeros" || first == kNone ? kNone : text.find(':', first + 1);
  std::string_view sizes = first == kNone ? "" : text.substr(first + 1, second - first - 1);
  if (!sizes.empty() && shape)
    throw Failure("the shape is given twice");
  if (!sizes.empty())
    shape = parseShape(sizes, parameter);
  if (!shape && !parameter.rank)
    throw Failure(quote(name) + " needs a length, as in " + name + ":1024");
  if (shape && !parameter.rank && countOf(*shape) > UINT32_MAX)
    throw Failure(std::to_string(countOf(*shape)) +
                  " elements are too many: only a tensor holds 2^32 or more");
  return {name,
          second == kNone ? 0 : parseNatural(text.substr(second + 1), "a natural number as seed")};
}

Source::File Source::readFile(std::string_view text, const std::string &parameterName) {
  auto [path, tensor] = splitTensorName(std::string(text));
  try {
    Bytes file = Bytes::ofFile(path);
    std::string extension = extensionOf(path);
    if (extension == ".safetensors") {
      if (tensor.empty()) {
        std::vector<std::string> names = listTensors(file);
        tensor = names.size() == 1 ? names[0] : parameterName;
      }
      return {{path, tensor}, readTensor(file, tensor)};
    }
    if (extension == ".npy" || isNpy(file))
      return {{path}, readNpy(std::move(file))};
    if (std::ranges::count(kNotRaw, extension))
      throw Failure("cannot read " + extension + " files; use .npy, .safetensors or raw .bin");
    return {{path}, {.bytes = std::move(file)}};
  } catch (const Failure &failure) {
    throw Failure(path + ": " + failure.what());
  }
}

const kc_type *Source::statedType() const {
  const File *file = std::get_if<File>(&data);
  return prefix || !file ? prefix : file->array.scalarType();
}

Location Source::location() const {
  const File *file = std::get_if<File>(&data);
  return file ? file->location : Location();
}

const kc_type *Source::fallbackType() const {
  const auto *literal = std::get_if<std::string>(&data);
  return literal ? defaultTypeOf(*literal) : nullptr;
}

Array Source::take(const kc_type *type) {
  if (prefix && prefix != type && prefix != laneOf(type))
    throw Failure("the argument says " + nameOf(prefix) + ", but the type must be " + nameOf(type));
  if (const auto *generator = std::get_if<Generator>(&data))
    return generate(*generator, type);
  Array array = takeUnshaped(type);
  if (shape && countOf(*shape) != array.length())
    throw Failure("the shape " + joinSizes(*shape, "x") + " has " +
                  std::to_string(countOf(*shape)) + " elements, but " +
                  std::to_string(array.length()) + " were given");
  array.shape = shape.value_or(array.shape);
  return array;
}

Array Source::takeUnshaped(const kc_type *type) {
  if (const auto *literal = std::get_if<std::string>(&data))
    return parseElements(*literal, type);
  File &file = std::get<File>(data);
  try {
    return interpretAs(std::move(file.array), type, hasPrefix());
  } catch (const Failure &failure) {
    const auto &[path, tensor] = file.location;
    throw Failure(path + (tensor.empty() ? "" : ":") + tensor + ": " + failure.what());
  }
}

Array Source::generate(const Generator &generator, const kc_type *type) const {
  Shape sizes = shape.value_or(Shape());
  std::uint64_t length = countOf(sizes);
  if (length > UINT64_MAX / 2 / kc_type_bits(type))
    throw Failure(std::to_string(length) + " elements of " + nameOf(type) + " are too many");
  if (generator.name == "zeros")
    return {type, sizes, Bytes::zeros(bytesOf(type, length))};
  if (length > UINT32_MAX)
    throw Failure(quote(generator.name) + " makes fewer than 2^32 elements; use zeros or a file");
  auto make = generator.name == "random" ? randomElements : normalElements;
  return {type, sizes, make(type, length, generator.seed)};
}

} // namespace kernelc::cli
