// What is particular to WebAssembly in the translation to LLVM IR.

#include "WasmTranslator.h"

#include "llvm/IR/IntrinsicsWebAssembly.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

struct DirectInstruction {
  kc::MathKind kind;
  unsigned laneBits;
  Intrinsic::ID intrinsic;
};

constexpr DirectInstruction kDirectInstructions[] = {
#define SECTION(title)
#define PATTERN(name, result, operands, expression)
#define DIRECT(name, result, operands, expression, kind, bits, intrinsic)                          \
  {kc::MathKind::kind, bits, Intrinsic::intrinsic},
#include "Instructions.def"
#undef SECTION
#undef PATTERN
#undef DIRECT
};

class WasmTranslator final : public SerialTranslator {
public:
  using SerialTranslator::SerialTranslator;

private:
  /// Null if the table has no instruction for `kind` on these lanes.
  Value *direct(kc::MathKind kind, ArrayRef<Value *> inputs) {
    const unsigned bits = laneBitsOf(inputs[0]);
    const auto *found = find_if(kDirectInstructions, [&](const DirectInstruction &instruction) {
      return instruction.kind == kind && instruction.laneBits == bits;
    });
    if (found == std::end(kDirectInstructions))
      return nullptr;
    // LLVM splits its own intrinsics into registers, and optimises them better whole.
    if (!Intrinsic::isTargetIntrinsic(found->intrinsic))
      return b.CreateIntrinsic(found->intrinsic, inputs[0]->getType(), inputs);

    const bool readsHalves = is_contained(
        {kc::MathKind::add_pairs_s, kc::MathKind::add_pairs_u, kc::MathKind::dot2_s}, kind);
    return inPieces(b, inputs, kWasmRegisterBits / bits, [&](ArrayRef<Value *> pieces) {
      ValueList operands;
      for (Value *piece : pieces)
        operands.push_back(readsHalves ? asLanes(b, piece, bits / 2) : piece);
      return b.CreateIntrinsic(pieces[0]->getType(), found->intrinsic, operands);
    });
  }

  Value *multiplyHalves(Value *x, Value *y) override {
    return direct(kc::MathKind::dot2_s, {x, y});
  }

  Value *pickBytes(Value *bytes, Value *indices) override {
    return b.CreateIntrinsic(Intrinsic::wasm_swizzle, {bytes, indices});
  }

  Value *math(kc::MathOp op, ArrayRef<Value *> inputs) override {
    const kc::MathKind kind = op.getKind();
    if (hasSimd() && inputs[0]->getType()->isVectorTy())
      if (Value *result = direct(kind, inputs))
        return result;
    return SerialTranslator::math(op, inputs);
  }
};

} // namespace

std::unique_ptr<Translator> createWasmTranslator(mlir::ModuleOp source,
                                                 const Capabilities &capabilities, Module &module) {
  return std::make_unique<WasmTranslator>(source, capabilities, module);
}

} // namespace kernelc::codegen
