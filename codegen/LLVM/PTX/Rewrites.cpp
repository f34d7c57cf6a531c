// Rewrites the LLVM IR for which NVPTX or ptxas would choose a slower instruction, or a wrong one.
// Needs: to run after the optimiser, which would undo it.

#include "Rewrites.h"

#include "PTXTranslator.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/KnownBits.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace kernelc::codegen {
namespace {

/// `dp4a(a, b, 0) + c` becomes `dp4a(a, b, c)`.
void accumulateDotProducts(Function &function) {
  auto plainDot =
      m_CombineOr(m_Intrinsic<Intrinsic::nvvm_idp4a_s_s>(m_Value(), m_Value(), m_Zero()),
                  m_Intrinsic<Intrinsic::nvvm_idp4a_u_u>(m_Value(), m_Value(), m_Zero()));
  for (Instruction &sum : instructions(function)) {
    Instruction *dot = nullptr;
    Value *addend = nullptr;
    if (!match(&sum,
               m_c_Add(m_OneUse(m_CombineAnd(m_Instruction(dot), plainDot)), m_Value(addend))) ||
        dot->getParent() != sum.getParent())
      continue;
    dot->moveBefore(sum.getIterator());
    dot->setOperand(2, addend);
    sum.replaceAllUsesWith(dot);
  }
}

/// PTX's `neg` and `abs` may return any NaN, but ours change only the sign bit. So they stay only
/// where arithmetic is all that reads them. LLVM would turn plain bit operations back into them.
void keepNaNBits(Function &function) {
  auto ignoresNaNBits = [](const User *user) {
    return isa<BinaryOperator, FCmpInst>(user) || match(user, m_Intrinsic<Intrinsic::fma>());
  };
  for (Instruction &instruction : instructions(function)) {
    Value *input = nullptr;
    const bool negates = match(&instruction, m_UnOp(m_Value(input)));
    if ((!negates && !match(&instruction, m_FAbs(m_Value(input)))) ||
        all_of(instruction.users(), ignoresNaNBits))
      continue;
    IRBuilder<> b(&instruction);
    const unsigned bits = laneBitsOf(input);
    const APInt mask = negates ? APInt::getSignMask(bits) : APInt::getSignedMaxValue(bits);
    const std::string name = (negates ? "xor.b" : "and.b") + std::to_string(bits);
    Value *exact = createInstruction(b, name, input->getType(), {input, b.getInt(mask)});
    instruction.replaceUsesWithIf(exact, [&](Use &use) { return !ignoresNaNBits(use.getUser()); });
  }
}

/// A narrow store may name a wider register, and should then take its low bits. But if a float
/// instruction wrote that register, ptxas 13.0 converts the value instead. So the bits go through
/// a register of 16.
void truncateBeforeStores(Function &function) {
  for (Instruction &instruction : instructions(function)) {
    Value *wide = nullptr;
    if (!match(&instruction, m_Trunc(m_Value(wide))) ||
        (!instruction.getType()->isIntegerTy(8) && !instruction.getType()->isIntegerTy(16)) ||
        laneBitsOf(wide) < 32 || match(wide, m_Shr(m_Value(), m_Constant())) ||
        none_of(instruction.users(), IsaPred<StoreInst>))
      continue;
    IRBuilder<> b(&instruction);
    Value *low = createInstruction(b, "cvt.u16.u" + std::to_string(laneBitsOf(wide)),
                                   b.getInt16Ty(), {wide});
    instruction.replaceAllUsesWith(b.CreateTrunc(low, instruction.getType()));
  }
}

/// ptxas 13.0 takes the high word of a `mul.lo.s64` for a plain product, and in a loop moves a
/// later factor inside it. It does not do that to a `mul.wide`, of which the GPU makes the product
/// anyway.
void multiplyByWords(Function &function) {
  const DataLayout &layout = function.getDataLayout();
  auto readsHighWord = [](User *user) {
    return match(user, m_Shr(m_Value(), m_ConstantInt())) || isa<BitCastInst, FreezeInst>(user);
  };
  for (Instruction &product : instructions(function)) {
    Value *x = nullptr, *y = nullptr;
    if (!product.getType()->isIntegerTy(64) || !match(&product, m_Mul(m_Value(x), m_Value(y))) ||
        none_of(product.users(), readsHighWord))
      continue;
    auto showsWord = [&](Value *factor) {
      auto *constant = dyn_cast<ConstantInt>(factor);
      return constant ? constant->getValue().isIntN(32)
                      : match(factor, m_ZExt(m_Value())) &&
                            cast<Instruction>(factor)->getParent() == product.getParent();
    };
    // Then LLVM picks `mul.wide` or `mul.hi` by itself.
    if (showsWord(x) && showsWord(y))
      continue;
    IRBuilder<> b(&product);
    auto low = [&](Value *value) { return b.CreateTrunc(value, b.getInt32Ty()); };
    auto hasHighWord = [&](Value *value) {
      return computeKnownBits(value, layout).countMaxActiveBits() > 32;
    };
    const bool isSigned =
        ComputeMaxSignificantBits(x, layout) <= 32 && ComputeMaxSignificantBits(y, layout) <= 32;
    Value *result = createInstruction(b, isSigned ? "mul.wide.s32" : "mul.wide.u32",
                                      product.getType(), {low(x), low(y)});
    for (auto [wide, other] : {std::pair(x, y), std::pair(y, x)})
      if (!isSigned && hasHighWord(wide)) {
        Value *term = b.CreateMul(low(b.CreateLShr(wide, 32)), low(other));
        result = b.CreateAdd(result, b.CreateShl(b.CreateZExt(term, product.getType()), 32));
      }
    product.replaceAllUsesWith(result);
  }
}

/// `x & mask | bits` puts a field into a float. An instruction has room for one constant, so ptxas
/// makes two of it, unless it is spelled as one. Then it keeps the other constant in a register.
void insertFieldsAtOnce(Function &function) {
  constexpr StringLiteral kAndThenOr = "0xea";
  auto isPickedBytes = [](Value *value) {
    auto *call = dyn_cast<CallInst>(value);
    auto *code = call ? dyn_cast<InlineAsm>(call->getCalledOperand()) : nullptr;
    return code && code->getAsmString().starts_with("prmt");
  };
  for (Instruction &instruction : instructions(function)) {
    Value *input = nullptr;
    Constant *mask = nullptr, *bits = nullptr;
    if (!instruction.getType()->isIntegerTy(32) ||
        !match(&instruction,
               m_Or(m_OneUse(m_And(m_Value(input), m_ImmConstant(mask))), m_ImmConstant(bits))) ||
        !(all_of(instruction.users(), IsaPred<BitCastInst>) || isPickedBytes(input)))
      continue;
    IRBuilder<> b(&instruction);
    instruction.replaceAllUsesWith(
        createInstruction(b, "lop3.b32", b.getInt32Ty(), {input, mask, bits}, kAndThenOr));
  }
}

} // namespace

void rewriteForPTX(Function &function) {
  accumulateDotProducts(function);
  keepNaNBits(function);
  truncateBeforeStores(function);
  multiplyByWords(function);
  insertFieldsAtOnce(function);
}

} // namespace kernelc::codegen
