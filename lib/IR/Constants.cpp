#include "kernelc/IR/Constants.h"

using namespace mlir;

namespace kernelc {

SmallVector<APInt> lanesOf(Attribute attribute) {
  if (auto integer = dyn_cast_or_null<IntegerAttr>(attribute))
    return {integer.getValue()};
  if (auto number = dyn_cast_or_null<FloatAttr>(attribute))
    return {number.getValue().bitcastToAPInt()};
  if (auto integers = dyn_cast_or_null<DenseIntElementsAttr>(attribute))
    return llvm::to_vector(integers.getValues<APInt>());
  if (auto numbers = dyn_cast_or_null<DenseFPElementsAttr>(attribute))
    return llvm::map_to_vector(numbers.getValues<APFloat>(),
                               [](const APFloat &lane) { return lane.bitcastToAPInt(); });
  return {};
}

TypedAttr constantFromLanes(Type type, ArrayRef<APInt> lanes) {
  auto vector = dyn_cast<VectorType>(type);
  auto floatType = dyn_cast<FloatType>(getElementTypeOrSelf(type));
  if (!floatType) {
    if (vector)
      return DenseElementsAttr::get(vector, lanes);
    return IntegerAttr::get(type, lanes.front());
  }
  auto numbers = llvm::map_to_vector(
      lanes, [&](const APInt &bits) { return APFloat(floatType.getFloatSemantics(), bits); });
  if (vector)
    return DenseElementsAttr::get(vector, numbers);
  return FloatAttr::get(type, numbers.front());
}

} // namespace kernelc
