#include "TensorMaps.h"

#include <algorithm>
#include <bit>

namespace kernelc::cuda {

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
    std::uint64_t startBit = evaluate(expressions.start);
    std::uint64_t stride = evaluate(expressions.stride);
    // The fastest dimension comes first.
    const std::uint64_t sizes[] = {evaluate(expressions.columns), evaluate(expressions.rows)};
    const std::uint32_t box[] = {map.box[1], map.box[0]};
    const std::uint32_t steps[] = {1, 1};
    std::uint64_t strideBytes = stride * map.elementBytes;
    if (sizes[0] - 1 >= kMaxSide || sizes[1] - 1 >= kMaxSide || stride < sizes[0] ||
        strideBytes % 16 != 0 || startBit % 128 != 0)
      continue;

    // The types of 1, 2 and 4 bytes count from 0, and the swizzles of 32, 64 and 128 bytes from 1.
    int type = std::countr_zero(map.elementBytes);
    int swizzle = std::countr_zero(box[0] * map.elementBytes / 16);
    const Binding &buffer = dispatch.bindings[binding];
    if (Result result = api.cuTensorMapEncodeTiled(
            &encoded[i], type, 2, buffer.memory->address + buffer.offset + startBit / 8, sizes,
            &strideBytes, box, steps, 0, swizzle, kPromote256Bytes, 0))
      return result;
  }
  return kSuccess;
}

} // namespace kernelc::cuda
