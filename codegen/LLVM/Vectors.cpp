#include "Vectors.h"

#include <numeric>

using namespace llvm;

namespace kernelc::codegen {

unsigned lanesOf(const Type *type) {
  const auto *vector = dyn_cast<FixedVectorType>(type);
  return vector ? vector->getNumElements() : 1;
}

Constant *like(const Value *other, uint64_t bits) {
  return ConstantInt::get(other->getType(), APInt(64, bits).zextOrTrunc(laneBitsOf(other)));
}

Value *asLanes(IRBuilderBase &b, Value *vector, unsigned laneBits) {
  return b.CreateBitCast(vector,
                         FixedVectorType::get(b.getIntNTy(laneBits), bitsOf(vector) / laneBits));
}

Value *slice(IRBuilderBase &b, Value *vector, unsigned first, unsigned count) {
  const unsigned lanes = lanesOf(vector);
  if (first == 0 && count == lanes)
    return vector;
  SmallVector<int> picks;
  for (unsigned lane = first; lane < first + count; ++lane)
    picks.push_back(static_cast<int>(lane < lanes ? lane : lanes + lane % lanes));
  if (first + count <= lanes)
    return b.CreateShuffleVector(vector, picks);
  return b.CreateShuffleVector(vector, Constant::getNullValue(vector->getType()), picks);
}

Value *concatenate(IRBuilderBase &b, ArrayRef<Value *> parts) {
  if (parts.size() == 1)
    return parts.front();
  Value *low = concatenate(b, parts.take_front(parts.size() / 2));
  Value *high = concatenate(b, parts.drop_front(parts.size() / 2));
  SmallVector<int> picks(size_t{2} * lanesOf(low));
  std::iota(picks.begin(), picks.end(), 0);
  return b.CreateShuffleVector(low, high, picks);
}

Value *inPieces(IRBuilderBase &b, ArrayRef<Value *> operands, unsigned lanes,
                function_ref<Value *(ArrayRef<Value *>)> apply) {
  const unsigned total = lanesOf(operands.front());
  ValueList results;
  for (unsigned first = 0; first < total; first += lanes) {
    ValueList pieces;
    for (Value *operand : operands)
      pieces.push_back(slice(b, operand, first, lanes));
    results.push_back(apply(pieces));
  }
  Value *joined = concatenate(b, results);
  return total < lanes ? slice(b, joined, 0, lanesOf(joined) * total / lanes) : joined;
}

} // namespace kernelc::codegen
