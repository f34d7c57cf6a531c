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

// A block of a K format is eight units. To sort its bits by unit, these take 8 bytes at a time.
constexpr unsigned kBlockUnits = 8;
constexpr std::uint64_t kEachByte = 0x0101010101010101;

/// The `bits` bits from `shift` up of each of the bytes of word number `word`.
std::uint64_t fieldsAt(const char *bytes, unsigned word, unsigned shift, unsigned bits) {
  std::uint64_t all = 0;
  std::memcpy(&all, bytes + word * sizeof all, sizeof all);
  return all >> shift & ((1U << bits) - 1) * kEachByte;
}

/// Copies a field to its `slot` in the array at `array`, and returns where the next array starts.
std::uint8_t *putField(std::uint8_t *array, std::uint64_t slot, const void *field,
                       std::uint64_t bytes) {
  std::memcpy(array + slot * bytes, field, bytes);
  return array + kGathered * bytes;
}

/// Also for Q5_K, which has its fifth bits between the head and the nibbles.
void gatherQ4K(const char *block, std::uint64_t blockBytes, std::uint8_t *eight,
               std::uint64_t slot) {
  std::uint64_t nibbles[kBlockUnits][2] = {};
  std::uint32_t high[kBlockUnits] = {};
  const char *upper = block + kVectorBytes, *lower = block + blockBytes - sizeof nibbles;
  const bool hasHigh = upper != lower;
  for (unsigned unit = 0; unit < kBlockUnits; ++unit) {
    for (unsigned word = 0; word < 4; ++word) {
      nibbles[unit][word % 2] |= fieldsAt(lower, unit / 2 * 4 + word, unit % 2 * 4, 4)
                                 << word / 2 * 4;
      const std::uint64_t fifth = hasHigh ? fieldsAt(upper, word, unit, 1) : 0;
      high[unit] |= static_cast<std::uint32_t>(fifth | fifth >> 31) << word * 2;
    }
  }
  eight = putField(eight, slot, nibbles, sizeof nibbles);
  if (hasHigh)
    eight = putField(eight, slot, high, sizeof high);
  putField(eight, slot, block, kVectorBytes);
}

void gatherQ6K(const char *block, std::uint64_t blockBytes, std::uint8_t *eight,
               std::uint64_t slot) {
  std::uint64_t nibbles[kBlockUnits][2] = {}, high[kBlockUnits] = {};
  const char *upper = block + sizeof nibbles;
  for (unsigned unit = 0; unit < kBlockUnits; ++unit) {
    for (unsigned word = 0; word < 4; ++word) {
      nibbles[unit][word % 2] |=
          fieldsAt(block, unit / 4 * 8 + unit % 2 * 4 + word, (unit & 2) * 2, 4) << word / 2 * 4;
      high[unit] |= fieldsAt(upper, unit / 4 * 4 + word, unit % 4 * 2, 2) << word * 2;
    }
  }
  eight = putField(eight, slot, nibbles, sizeof nibbles);
  eight = putField(eight, slot, high, sizeof high);
  eight = putField(eight, slot, upper + sizeof high, kVectorBytes);
  putField(eight, slot, block + blockBytes - kScaleBytes, kScaleBytes);
}

auto gathererOf(const Format &format) {
  if (format.name == "Q4_K" || format.name == "Q5_K")
    return &gatherQ4K;
  return format.name == "Q6_K" ? &gatherQ6K : &gatherRuns;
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
                static_cast<std::uint32_t>(unitsIn(format.blockValues)), &format};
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
  const auto gather = gathererOf(*tensors[0].format);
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
      gather(block, blockBytes, eight, slot);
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
