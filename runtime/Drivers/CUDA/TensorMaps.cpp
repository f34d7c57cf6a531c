#include "TensorMaps.h"

#include <algorithm>
#include <bit>

namespace kernelc::cuda {
namespace {

/// Of a tensor map, the fastest first. The first has no stride.
struct Dimensions {
  void add(std::uint64_t size, std::uint64_t strideBytes) {
    sizes[rank] = size;
    strides[rank - 1] = strideBytes;
    ++rank;
  }

  /// Adds the dimension of a copy's shift, and two that lead from the base to `start`.
  ///
  /// A load faults if the map's base is in no allocation, even when its box is far from there, so a
  /// negative start cannot be added to the base. Strides are unsigned, but addresses wrap at 2^64.
  /// At its coordinate of 2^30, the fourth dimension therefore goes back a few laps of 2^34 bytes.
  /// The fifth, at 1, goes forward from there.
  void makeMovable(std::int64_t start) {
    constexpr std::uint64_t kLap = std::uint64_t{1} << 34;
    const std::uint64_t laps = (start < 0 ? -std::uint64_t(start) / kLap : 0) + 1;
    add(std::uint64_t{1} << 31, 16);
    add((1 << 30) + 1, kLap - 16 * laps);
    add(2, laps * kLap + start);
  }

  std::uint32_t rank = 1;
  std::uint64_t sizes[5];
  std::uint64_t strides[4] = {};
};

} // namespace

TensorMaps::TensorMaps(const Layout &layout)
    : encoded(layout.tensors.size()), words(layout.words.size()) {
  for (const TensorMap &map : layout.tensors)
    entries.push_back(
        {map,
         std::size_t(std::ranges::find(layout.bindings, map.parameter) - layout.bindings.begin()),
         TensorExpressions(map, layout)});
}

Result TensorMaps::encode(const Api &api, const Dispatch &dispatch) {
  constexpr std::uint64_t kMaxSide = 1 << 30;
  for (std::size_t i = 0; i < words.size(); ++i)
    words[i].value = dispatch.words[i];

  for (std::size_t i = 0; i < entries.size(); ++i) {
    const auto &[map, binding, expressions] = entries[i];
    auto evaluate = [&](const Expression &expression) {
      return static_cast<std::uint64_t>(expression.evaluate(words.data()));
    };
    const __int128_t startBit = expressions.start.evaluate(words.data());
    const std::uint64_t rows = evaluate(expressions.rows);
    const std::uint64_t columns = evaluate(expressions.columns);
    const std::uint64_t stride = evaluate(expressions.stride);
    const std::uint64_t strideBytes = stride * map.elementBytes;
    if (rows - 1 >= kMaxSide || columns - 1 >= kMaxSide || stride < columns ||
        strideBytes % 16 != 0 || startBit % 128 != 0)
      continue;

    const auto start = static_cast<std::int64_t>(startBit >> 3);
    const Binding &buffer = dispatch.bindings[binding];
    Pointer base = buffer.memory->address + buffer.offset;
    Dimensions dimensions{.sizes = {columns}};
    dimensions.add(rows, strideBytes);
    if (map.isMovable)
      dimensions.makeMovable(start);
    else
      base += start;

    const std::uint32_t box[] = {map.box[1], map.box[0], 1, 1, 1};
    const std::uint32_t steps[] = {1, 1, 1, 1, 1};
    // The types of 1, 2 and 4 bytes count from 0, and the swizzles of 32, 64 and 128 bytes from 1.
    int type = std::countr_zero(map.elementBytes);
    int swizzle = std::countr_zero(box[0] * map.elementBytes / 16);
    if (Result result = api.cuTensorMapEncodeTiled(&encoded[i], type, dimensions.rank, base,
                                                   dimensions.sizes, dimensions.strides, box, steps,
                                                   0, swizzle, kPromote256Bytes, 0))
      return result;
  }
  return kSuccess;
}

} // namespace kernelc::cuda
