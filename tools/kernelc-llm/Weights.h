// Puts a model's matrices on a device, still quantised.

#ifndef KERNELC_LLM_WEIGHTS_H
#define KERNELC_LLM_WEIGHTS_H

#include "Gguf.h"
#include "kernelc/kernelc.hpp"

#include <functional>

namespace kernelc::llm {

/// A unit is 32 values.
inline std::uint64_t unitsIn(std::uint64_t columns) { return (columns + 31) / 32; }

struct Matrix {
  AnyBuffer buffer;
  std::uint32_t rows = 0, columns = 0;
  /// The units that share a block, or 1.
  std::uint32_t blockUnits = 1;
  const Format *format = nullptr;
};

class Uploader {
public:
  /// `onProgress` is given the bytes done so far. `gathers` picks the GPU's layout of blocks.
  Uploader(Device device, bool gathers, std::function<void(std::uint64_t)> onProgress);

  Matrix upload(const Tensor &tensor) { return stack({tensor}); }
  /// The rows of all of `tensors`, in as few matrices as can be had without a second copy.
  std::vector<Matrix> uploadRows(const std::vector<Tensor> &tensors);

private:
  Matrix stack(const std::vector<Tensor> &tensors);
  void writeGathered(const Buffer<std::uint8_t> &bytes, const std::vector<Tensor> &tensors) const;
  void randomize(const Buffer<std::uint8_t> &bytes, const Matrix &matrix, const Format &format);

  Device device;
  bool gathers, usesHostMemory;
  std::function<void(std::uint64_t)> onProgress;
  std::uint64_t done = 0;
  Module randomKernels;
  std::uint32_t seed = 0;
};

} // namespace kernelc::llm

#endif
