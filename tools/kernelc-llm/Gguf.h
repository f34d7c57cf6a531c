// Reads GGUF files, versions 2 and 3. Nothing is copied: the results point into the file's bytes.

#ifndef KERNELC_LLM_GGUF_H
#define KERNELC_LLM_GGUF_H

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kernelc::llm {

/// A tensor format that the kernels can read.
struct Format {
  std::uint32_t id;
  std::string_view name;
  std::uint32_t blockValues, blockBytes;
  /// Its element type in std/formats.kc.
  const char *type;
  /// The type that gathers eight blocks for a GPU, if there is one.
  const char *gatheredType = nullptr;

  bool isQuantized() const { return blockValues > 1; }
};

/// Null if there is none.
const Format *findFormat(std::string_view name);

struct Tensor {
  const Format *format = nullptr;
  /// The length of a row, and the product of the other dimensions.
  std::uint64_t columns = 0, rows = 0;
  std::string_view data;
  /// The file's number for the format, which is all there is of one that is not supported.
  std::uint32_t formatId = 0;
  /// The path of its file, if that is a later part of a split model.
  std::string_view part = {};

  std::uint64_t blocks() const { return columns / format->blockValues * rows; }
  std::uint64_t bytes() const { return blocks() * format->blockBytes; }
};

/// How a message names a tensor.
std::string describeTensor(std::string_view name, const Tensor &tensor);

/// Every method throws a Failure if the file is malformed, or a key has the wrong type.
class Gguf {
public:
  explicit Gguf(std::string_view bytes);

  /// The rest of each key that starts with `prefix`.
  std::vector<std::string_view> keysUnder(std::string_view prefix) const;
  std::optional<std::string_view> string(const std::string &key) const;
  /// Of any integer type or bool, and not negative.
  std::optional<std::uint64_t> integer(const std::string &key) const;
  std::optional<double> number(const std::string &key) const;
  /// Empty if the key is absent.
  std::vector<std::string_view> strings(const std::string &key) const;
  std::vector<double> numbers(const std::string &key) const;

  /// Fails if a tensor has a format that is not supported. That is left until now, so that a wrong
  /// architecture is reported first, and a vocabulary can be used whatever its model.
  const std::map<std::string_view, Tensor> &tensors() const;
  std::size_t tensorCount() const { return tensorsByName.size(); }

  /// Takes in the tensors of a later part of a split model. Its bytes and `path` must outlive them.
  void addPart(const Gguf &part, std::string_view path);

private:
  struct Value {
    std::uint32_t type;
    bool isArray;
    std::uint64_t count;
    std::string_view bytes;

    bool operator==(const Value &) const = default;
  };

  const Value *find(const std::string &key, bool isArray, bool isString) const;

  std::map<std::string_view, Value> values;
  std::map<std::string_view, Tensor> tensorsByName;
};

} // namespace kernelc::llm

#endif
