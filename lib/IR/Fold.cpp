// Folds that make no new operation. Arithmetic on constants is in FoldNumbers.cpp.

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Constants.h"

using namespace mlir;
using namespace kernelc;
using namespace kernelc::kc;

OpFoldResult MathOp::fold(FoldAdaptor adaptor) {
  if (llvm::all_of(adaptor.getInputs(), [](Attribute input) { return bool(input); }))
    return foldMath(*this, adaptor.getInputs());
  if (getInputs().size() != 2)
    return {};
  Value first = getInputs()[0];
  std::optional<uint64_t> second = constantOf(getInputs()[1]);
  switch (getKind()) {
  case MathKind::shl:
  case MathKind::shr_s:
  case MathKind::shr_u:
    return second == 0 || constantOf(first) == 0 ? first : OpFoldResult();
  case MathKind::div_s:
  case MathKind::div_u:
    return second == 1 ? first : OpFoldResult();
  case MathKind::rem_s:
  case MathKind::rem_u:
    return second == 1 ? constantFromLanes(getType(), APInt(laneBits(getType()), 0))
                       : OpFoldResult();
  case MathKind::min_s:
  case MathKind::min_u:
  case MathKind::max_s:
  case MathKind::max_u:
    return first == getInputs()[1] ? first : OpFoldResult();
  default:
    return {};
  }
}

OpFoldResult ConvertOp::fold(FoldAdaptor adaptor) {
  return adaptor.getInput() ? foldConvert(*this, adaptor.getInput()) : Attribute();
}

OpFoldResult BitcastOp::fold(FoldAdaptor adaptor) {
  if (getInput().getType() == getType())
    return getInput();
  if (auto inner = getInput().getDefiningOp<BitcastOp>()) {
    if (inner.getInput().getType() == getType())
      return inner.getInput();
    getInputMutable().assign(inner.getInput());
    return getResult();
  }
  SmallVector<APInt> lanes = lanesOf(adaptor.getInput());
  if (lanes.empty())
    return {};
  APInt whole(bitWidth(getType()), 0);
  for (auto [index, lane] : llvm::enumerate(lanes))
    whole.insertBits(lane, index * lane.getBitWidth());
  lanes.clear();
  unsigned width = laneBits(getType());
  for (unsigned position = 0; position < whole.getBitWidth(); position += width)
    lanes.push_back(whole.extractBits(width, position));
  return constantFromLanes(getType(), lanes);
}

OpFoldResult SplatOp::fold(FoldAdaptor adaptor) {
  SmallVector<APInt> lane = lanesOf(adaptor.getInput());
  return lane.empty() ? OpFoldResult() : constantFromLanes(getType(), lane);
}

OpFoldResult BuildOp::fold(FoldAdaptor adaptor) {
  SmallVector<APInt> lanes;
  for (Attribute lane : adaptor.getLanes())
    lanes.append(lanesOf(lane));
  if (lanes.size() == getLanes().size())
    return constantFromLanes(getType(), lanes);

  auto first = getLanes().front().getDefiningOp<ExtractOp>();
  if (!first || first.getVector().getType() != getType())
    return {};
  for (auto [index, lane] : llvm::enumerate(getLanes())) {
    auto extract = lane.getDefiningOp<ExtractOp>();
    if (!extract || extract.getVector() != first.getVector() ||
        constantOf(extract.getIndex()) != index)
      return {};
  }
  return first.getVector();
}

OpFoldResult ExtractOp::fold(FoldAdaptor adaptor) {
  if (auto splat = getVector().getDefiningOp<SplatOp>())
    return splat.getInput();
  std::optional<uint64_t> index = constantOf(getIndex());
  if (!index)
    return {};
  unsigned count = laneCount(getVector().getType());
  unsigned lane = *index % count;
  if (SmallVector<APInt> lanes = lanesOf(adaptor.getVector()); !lanes.empty())
    return constantFromLanes(getType(), lanes[lane]);
  if (auto build = getVector().getDefiningOp<BuildOp>())
    return build.getLanes()[lane];
  if (auto insert = getVector().getDefiningOp<InsertOp>())
    if (std::optional<uint64_t> written = constantOf(insert.getIndex())) {
      if (*written % count == lane)
        return insert.getValue();
      getVectorMutable().assign(insert.getVector());
      return getResult();
    }
  return {};
}

OpFoldResult ShuffleOp::fold(FoldAdaptor adaptor) {
  auto count = int32_t(laneCount(getFirst().getType()));
  if (llvm::equal(getLanes(), llvm::seq(0, count)))
    return getFirst();
  if (llvm::equal(getLanes(), llvm::seq(count, 2 * count)))
    return getSecond();
  SmallVector<APInt> source = lanesOf(adaptor.getFirst());
  source.append(lanesOf(adaptor.getSecond()));
  if (source.size() != 2 * size_t(count))
    return {};
  return constantFromLanes(
      getType(), llvm::map_to_vector(getLanes(), [&](int32_t lane) { return source[lane]; }));
}

OpFoldResult MaskOp::fold(FoldAdaptor adaptor) {
  auto splat = getInput().getDefiningOp<SplatOp>();
  if (splat && getKind() != MaskKind::bits)
    return splat.getInput();
  SmallVector<APInt> lanes = lanesOf(adaptor.getInput());
  if (lanes.empty())
    return {};
  APInt bits(lanes.size(), 0);
  for (auto [index, lane] : llvm::enumerate(lanes))
    bits.insertBits(lane, index);
  if (getKind() == MaskKind::bits)
    return constantFromLanes(getType(), bits.zext(32));
  return BoolAttr::get(getContext(),
                       getKind() == MaskKind::any ? !bits.isZero() : bits.isAllOnes());
}
