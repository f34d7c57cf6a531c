#include "Weights.h"

#include "Failure.h"
#include "Sources.h"

#include <cmath>
#include <cstring>

namespace kernelc::llm {
namespace {

constexpr std::uint64_t kGathered = 8, kVectorBytes = 16, kScaleBytes = 2;

std::uint64_t roundUp(std::uint64_t n, std::uint64_t unit) { return (n + unit - 1) / unit * unit; }

/// Copies a block of a scale and some 16-byte runs to its `slot` among `eight`.
void gatherRuns(const char *block, std::uint64_t blockBytes, std::uint8_t *eight,
                std::uint64_t slot) {
  const std::uint64_t runs = blockBytes / kVectorBytes;
  for (std::uint64_t run = 0; run < runs; ++run)
    std::memcpy(eight + (run * kGathered + slot) * kVectorBytes,
                block + kScaleBytes + run * kVectorBytes, kVectorBytes);
  std::memcpy(eight + runs * kGathered * kVectorBytes + slot * kScaleBytes, block, kScaleBytes);
}

/// The same for Q6_K, whose bits it also sorts by unit. A word holds a byte for each of 8 values.
void gatherQ6K(const char *block, std::uint8_t *eight, std::uint64_t slot) {
  constexpr std::uint64_t kUnits = 8, kEachByte = 0x0101010101010101;
  struct {
    std::uint64_t low[16], high[8];
  } from;
  std::memcpy(&from, block, sizeof from);
  std::uint64_t nibbles[kUnits][2] = {}, high[kUnits] = {};
  for (unsigned unit = 0; unit < kUnits; ++unit) {
    const std::uint64_t *lower = &from.low[unit / 4 * 8 + unit % 2 * 4];
    const std::uint64_t *upper = &from.high[unit / 4 * 4];
    for (unsigned word = 0; word < 4; ++word) {
      nibbles[unit][word % 2] |= (lower[word] >> (unit & 2) * 2 & 15 * kEachByte) << word / 2 * 4;
      high[unit] |= (upper[word] >> unit % 4 * 2 & 3 * kEachByte) << word * 2;
    }
  }
  auto addField = [&](const void *field, std::uint64_t bytes) {
    std::memcpy(eight + slot * bytes, field, bytes);
    eight += kGathered * bytes;
  };
  addField(nibbles, sizeof nibbles);
  addField(high, sizeof high);
  addField(block + sizeof from, 2 * kUnits);
  addField(block + sizeof from + 2 * kUnits, kScaleBytes);
}

} // namespace

Uploader::Uploader(Device device, bool gathers, std::function<void(std::uint64_t)> onProgress)
    : device(std::move(device)), gathers(gathers),
      usesHostMemory(!gathers && std::string_view(this->device.info().target) == "cpu"),
      onProgress(std::move(onProgress)) {}

std::vector<Matrix> Uploader::uploadRows(const std::vector<Tensor> &tensors) {
  std::vector<Matrix> matrices;
  std::vector<Tensor> run;
  for (const Tensor &tensor : tensors) {
    if (!run.empty() && (usesHostMemory || run[0].format != tensor.format))
      matrices.push_back(stack(std::exchange(run, {})));
    run.push_back(tensor);
  }
  matrices.push_back(stack(run));
  return matrices;
}

Matrix Uploader::stack(const std::vector<Tensor> &tensors) {
  Tensor whole = tensors[0];
  for (std::size_t i = 1; i < tensors.size(); ++i)
    whole.rows += tensors[i].rows;
  const Format &format = *whole.format;
  bool isGathered = gathers && format.gatheredType;
  const kc_type *type = parseType(isGathered ? format.gatheredType : format.type);
  std::uint64_t size = roundUp(whole.blocks(), isGathered ? kGathered : 1) * format.blockBytes;
  if (size > device.info().max_view_bytes)
    throw Failure("the model is too big for " + std::string(device.info().name) +
                  ": it has a matrix of " + std::to_string(size >> 20) +
                  " MiB, and the device allows " +
                  std::to_string(device.info().max_view_bytes >> 20));

  // The kernels only read weights, so the file's read-only pages will do.
  auto *mapped = reinterpret_cast<std::uint8_t *>(const_cast<char *>(whole.data.data()));
  bool isBorrowed =
      usesHostMemory && mapped && reinterpret_cast<std::uintptr_t>(mapped) % kVectorBytes == 0;
  auto bytes = isBorrowed ? device.borrow(mapped, size)
                          : device.allocate<std::uint8_t>(roundUp(size, kVectorBytes));
  Matrix matrix{bytes.slice(0, size).view(type), static_cast<std::uint32_t>(whole.rows),
                static_cast<std::uint32_t>(whole.columns),
                static_cast<std::uint32_t>(unitsIn(format.blockValues))};
  if (!mapped) {
    randomize(bytes, matrix, format);
  } else if (isGathered) {
    writeGathered(bytes, tensors);
  } else if (!isBorrowed) {
    std::uint64_t at = 0;
    for (const Tensor &tensor : tensors) {
      bytes.slice(at, at + tensor.bytes()).writeBytes(tensor.data.data(), tensor.bytes());
      at += tensor.bytes();
    }
  }
  onProgress(done += whole.bytes());
  return matrix;
}

// Lays out blocks as the x8 formats of std/formats.kc do.
void Uploader::writeGathered(const Buffer<std::uint8_t> &bytes,
                             const std::vector<Tensor> &tensors) const {
  constexpr std::uint64_t kStagedBlocks = 1 << 18;
  const std::uint64_t blockBytes = tensors[0].format->blockBytes;
  const bool isQ6K = tensors[0].format->name == "Q6_K";
  std::vector<std::uint8_t> staging(std::min(kStagedBlocks * blockBytes, bytes.size()));
  std::uint64_t staged = 0, written = 0;
  auto flush = [&] {
    std::uint64_t size = roundUp(std::exchange(staged, 0), kGathered) * blockBytes;
    bytes.slice(written, written + size).writeBytes(staging.data(), size);
    written += size;
  };
  for (const Tensor &tensor : tensors) {
    for (std::size_t at = 0; at < tensor.data.size(); at += blockBytes) {
      if (staged == kStagedBlocks)
        flush();
      const char *block = &tensor.data[at];
      std::uint64_t slot = staged++ % kGathered;
      std::uint8_t *eight = &staging[(staged - 1 - slot) * blockBytes];
      if (isQ6K)
        gatherQ6K(block, eight, slot);
      else
        gatherRuns(block, blockBytes, eight, slot);
    }
  }
  flush();
}

void Uploader::randomize(const Buffer<std::uint8_t> &bytes, const Matrix &matrix,
                         const Format &format) {
  if (!randomKernels)
    randomKernels = Module::fromSource(kRandomWeightsSource, {}, "random-weights.kc");
  // A product then keeps its input's variance.
  double deviation = (format.name == "Q8_0" ? 256 : 16) / std::sqrt(12.0);
  randomKernels.kernel("random_quants")(bytes.view<Vec<std::uint32_t, 4>>(), ++seed);
  randomKernels.kernel("set_scales")(matrix.buffer, 1 / (deviation * std::sqrt(matrix.columns)));
}

} // namespace kernelc::llm
