// `cvt` gives 0x7fff for a NaN. As a signed integer that is above our canonical NaN, which in turn
// is above every other result. So a minimum does what `isnan(x) ? canonical : cvt(x)` does.

#include "PairedNaNs.h"

#include "PTXTranslator.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace kernelc::codegen {

void canonicalizeNaNsInPairs(Function &function, const NarrowedPairs &pairs) {
  DenseMap<Value *, Value *> minima;
  for (Instruction &choice : instructions(function)) {
    Value *input = nullptr, *half = nullptr;
    uint64_t canonical = 0;
    if (!match(&choice,
               m_Select(m_SpecificFCmp(FCmpInst::FCMP_UNO, m_Value(input), m_Deferred(input)),
                        m_ConstantInt(canonical), m_ZExt(m_Trunc(m_Value(half))))))
      continue;
    Value *whole = half;
    const bool isHigh = match(half, m_LShr(m_Value(whole), m_SpecificInt(16)));
    auto *pair = dyn_cast<CallInst>(whole);
    auto known = pairs.find(whole);
    if (known == pairs.end() || known->second != canonical ||
        pair->getArgOperand(isHigh ? 0 : 1) != input)
      continue;
    IRBuilder<> b(pair->getNextNode());
    Value *&minimum = minima[pair];
    if (!minimum)
      minimum = createInstruction(b, "min.s16x2", pair->getType(),
                                  {pair, b.getInt32(canonical << 16 | canonical)});
    b.SetInsertPoint(&choice);
    choice.replaceAllUsesWith(isHigh ? b.CreateLShr(minimum, 16) : b.CreateAnd(minimum, 0xffff));
  }
}

} // namespace kernelc::codegen
