// Trades LLVM's canonical vector code for what SIMD units do in fewer instructions.
//   (bits & 0x7fffffff) > infinity   =>   x is unordered
//   a <u b, neither negative         =>   a <s b
//   trunc((a | sign) >> 16)          =>   trunc(a >> 16) | sign', in half as many registers
// Needs: to run after the optimiser, which would undo it.

#include "TuneLanes.h"

#include "Vectors.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace kernelc::codegen {
namespace {

constexpr unsigned kMaxDepth = 6;

Value *tuneCompare(IRBuilderBase &b, ICmpInst &compare) {
  Value *x = compare.getOperand(0);
  Value *y = compare.getOperand(1);
  Value *number = nullptr;
  if (ICmpInst::isGT(compare.getPredicate()) && laneBitsOf(x) == 32 &&
      match(y, m_SpecificInt(0x7f800000)) &&
      (match(x, m_And(m_Value(number), m_MaxSignedValue())) ||
       match(x, m_ElementWiseBitCast(m_FAbs(m_Value(number)))))) {
    number = b.CreateBitCast(number, x->getType()->getWithNewType(b.getFloatTy()));
    return b.CreateFCmpUNO(number, number);
  }
  // Before AVX-512, x86 makes an unsigned comparison of several instructions, also under Wasm.
  const DataLayout &layout = compare.getDataLayout();
  if (compare.isUnsigned() && isKnownNonNegative(x, layout) && isKnownNonNegative(y, layout))
    return b.CreateICmp(compare.getSignedPredicate(), x, y);
  return nullptr;
}

/// Whether the high half of each lane comes from narrow values, with no wide work.
bool isHighHalfFree(Value *value, unsigned depth = 0) {
  Value *x = nullptr;
  Value *y = nullptr;
  if (match(value, m_BitwiseLogic(m_Value(x), m_Value(y))))
    return depth < kMaxDepth && isHighHalfFree(x, depth + 1) && isHighHalfFree(y, depth + 1);
  return isa<Constant>(value) ||
         (match(value, m_SExt(m_Value(x))) && 2 * laneBitsOf(x) <= laneBitsOf(value));
}

/// Leaves at most one wide value to be narrowed, as there was before.
Value *highHalf(IRBuilderBase &b, Value *value, unsigned depth = 0) {
  const unsigned half = laneBitsOf(value) / 2;
  Type *type = value->getType()->getWithNewBitWidth(half);
  Value *x = nullptr;
  Value *y = nullptr;
  if (match(value, m_SExt(m_Value(x))) && laneBitsOf(x) <= half)
    return b.CreateAShr(b.CreateSExt(x, type), half - 1);

  Value *condition = nullptr;
  Value *compared = nullptr;
  const bool isNarrowChoice =
      match(value, m_Select(m_Value(condition, m_ICmp(m_Value(compared), m_Value())), m_Value(x),
                            m_Value(y))) &&
      laneBitsOf(compared) <= half;
  if (depth < kMaxDepth && value->hasOneUse() &&
      (isNarrowChoice || match(value, m_BitwiseLogic(m_Value(x), m_Value(y)))) &&
      (isHighHalfFree(x) || isHighHalfFree(y))) {
    x = highHalf(b, x, depth + 1);
    y = highHalf(b, y, depth + 1);
    return isNarrowChoice ? b.CreateSelect(condition, x, y)
                          : b.CreateBinOp(cast<BinaryOperator>(value)->getOpcode(), x, y);
  }
  return b.CreateTrunc(b.CreateLShr(value, half), type);
}

} // namespace

void tuneLanes(Function &function) {
  IRBuilder<> b(function.getContext());
  for (Instruction &instruction : make_early_inc_range(instructions(function))) {
    if (!instruction.getType()->isVectorTy() || !isa<ICmpInst, TruncInst>(instruction))
      continue;
    b.SetInsertPoint(&instruction);
    const unsigned bits = laneBitsOf(&instruction);
    Value *replacement = nullptr;
    Value *wide = nullptr;
    if (auto *compare = dyn_cast<ICmpInst>(&instruction))
      replacement = tuneCompare(b, *compare);
    else if (match(instruction.getOperand(0),
                   m_OneUse(m_LShr(m_Value(wide), m_SpecificInt(bits)))) &&
             laneBitsOf(wide) == 2 * bits)
      replacement = highHalf(b, wide);
    if (replacement) {
      instruction.replaceAllUsesWith(replacement);
      instruction.eraseFromParent();
    }
  }
}

} // namespace kernelc::codegen
