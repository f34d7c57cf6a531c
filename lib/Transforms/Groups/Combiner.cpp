#include "Combiner.h"

#include "kernelc/IR/Tiles.h"

using namespace mlir;

namespace kernelc {

using Kind = kc::CollectiveKind;

Value Combiner::apply(Builder &b, Value x, Value y) const {
  return combineValues(b, kind, x, y, mode);
}

Value Combiner::identity(Builder &b, Type type) const {
  uint64_t sign = uint64_t(1) << (laneBits(type) - 1);
  if (kind == Kind::min || kind == Kind::max)
    return b.constant(type, laneBits(type) == 32 ? 0x7fc00000 : 0x7ff8000000000000);
  if (kind == Kind::max_s || isa<FloatType>(getElementTypeOrSelf(type)))
    return b.constant(type, sign);
  if (kind == Kind::min_s)
    return b.constant(type, sign - 1);
  return b.constant(type, kind == Kind::min_u ? UINT64_MAX : 0);
}

Value Combiner::reduceRuns(Builder &b, Value vector, unsigned length) const {
  for (auto half = int32_t(length / 2); half > 0; half /= 2) {
    std::array<SmallVector<int32_t>, 2> halves;
    for (int32_t lane : llvm::seq<int32_t>(laneCount(vector.getType())))
      halves[lane / half % 2].push_back(lane);
    Value low = b.shuffle(vector, vector, halves[0]);
    vector = apply(b, low, b.shuffle(vector, vector, halves[1]));
  }
  return vector;
}

Value shiftRuns(Builder &b, Value vector, Value filler, unsigned length, unsigned distance) {
  unsigned count = laneCount(vector.getType());
  return b.shuffle(vector, filler, llvm::map_to_vector(llvm::seq(count), [&](unsigned lane) {
                     return int32_t(lane % length < distance ? count + lane : lane - distance);
                   }));
}

Value Combiner::scanRuns(Builder &b, Value vector, unsigned length) const {
  for (unsigned distance = 1; distance < length; distance *= 2)
    vector =
        apply(b, shiftRuns(b, vector, identity(b, vector.getType()), length, distance), vector);
  return vector;
}

} // namespace kernelc
