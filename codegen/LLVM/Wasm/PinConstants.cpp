// Makes vector constants once, on entry, by storing each one and loading it back.
// V8 builds a `v128.const` from two 64-bit immediates at the latest point that it can, which under
// any branch means on every trip of the loop. A load stays where it is.
// Needs: to run last, since it hides the constants from LLVM too.

#include "PinConstants.h"

#include "WasmTranslator.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

/// Each costs a few cycles on every call, whether or not its code runs.
constexpr size_t kMaxConstants = 48;

bool takesRegisters(const Instruction &instruction) {
  if (isa<BinaryOperator>(instruction))
    return !instruction.isShift() && !instruction.isIntDivRem();
  return isa<CmpInst, SelectInst, MinMaxIntrinsic, SaturatingInst>(instruction);
}

/// Zeros and ones take one instruction, and LLVM needs to see them.
bool isCostly(const Constant *constant) {
  return bitsOf(constant) >= kWasmRegisterBits && laneBitsOf(constant) >= 8 &&
         isPowerOf2_32(laneBitsOf(constant)) && !constant->isNullValue() &&
         !constant->isAllOnesValue() && !constant->containsUndefOrPoisonElement();
}

} // namespace

void pinConstants(Function &function, Value *slot) {
  IRBuilder<> onEntry(function.getEntryBlock().getTerminator());
  IRBuilder<> b(function.getContext());
  DenseMap<Value *, Value *> pinned;
  auto pin = [&](ArrayRef<Value *> piece) {
    if (!pinned.contains(piece[0]) && pinned.size() == kMaxConstants)
      return piece[0];
    Value *&loaded = pinned[piece[0]];
    if (!loaded) {
      onEntry.CreateStore(piece[0], slot, /*isVolatile=*/true);
      loaded = onEntry.CreateLoad(piece[0]->getType(), slot, /*isVolatile=*/true);
    }
    return loaded;
  };

  for (Instruction &instruction : instructions(function)) {
    if (instruction.getParent()->isEntryBlock() || !takesRegisters(instruction))
      continue;
    b.SetInsertPoint(&instruction);
    for (Use &operand : instruction.operands())
      if (auto *constant = dyn_cast<Constant>(operand); constant && isCostly(constant))
        operand = inPieces(b, constant, kWasmRegisterBits / laneBitsOf(constant), pin);
  }
}

} // namespace kernelc::codegen
