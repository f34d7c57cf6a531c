// The .safetensors format: a JSON table of named tensors, then their bytes.

#pragma once

#include "Array.h"
#include "Files.h"

namespace kernelc::cli {

/// Splits "model.safetensors:tensor". Anything else is a path, with no tensor's name.
Location splitTensorName(const std::string &text);

std::vector<std::string> listTensors(std::string_view file);
StoredArray readTensor(const Bytes &contents, const std::string &name);

/// Makes a new file from an old one, whose metadata and other tensors stay, whatever their types.
class SafetensorsWriter {
public:
  /// `old` may be empty. Fails if its tensors cannot all be found.
  explicit SafetensorsWriter(const Bytes &old);

  /// Adds or replaces a tensor with the type and shape of `array`, or fails if the format cannot
  /// hold that. writeTo() calls `writeBytes` when their turn comes.
  void set(const std::string &name, const Array &array, std::function<void()> writeBytes);

  void writeTo(const Write &write);

private:
  struct Tensor {
    std::string name;
    /// The header's JSON for it.
    std::string entry;
    std::uint64_t size;
    /// One of these two.
    Bytes kept;
    std::function<void()> writeBytes;
  };

  std::vector<Tensor> tensors;
  /// JSON, or empty.
  std::string metadata;
};

} // namespace kernelc::cli
