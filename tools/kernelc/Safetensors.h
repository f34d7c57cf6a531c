// The .safetensors format: a JSON table of named tensors, then their bytes.

#pragma once

#include "Array.h"

#include <utility>

namespace kernelc::cli {

/// Splits "model.safetensors:tensor". Anything else is a path, with no tensor's name.
std::pair<std::string, std::string> splitTensorName(const std::string &text);

std::vector<std::string> listTensors(std::string_view file);
StoredArray readTensor(std::string_view file, const std::string &name);

/// Fails if the format cannot hold `length` elements of `type`.
void checkSafetensorsCanHold(const kc_type *type, std::uint64_t length);
std::string writeSafetensors(std::vector<std::pair<std::string, const Array *>> tensors);

} // namespace kernelc::cli
