#include "SerialTranslator.h"

#include "Common/LaunchComment.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

constexpr uint64_t kScratchAlignment = 64;
/// The local arrays that live on the stack, in all. The rest are in the worker's scratch.
constexpr uint64_t kStackBytes = uint64_t{32} * 1024;
constexpr unsigned kTableBytes = 16;

} // namespace

void completeSerial(Capabilities &capabilities) {
  capabilities.features.insert({Feature::Serial, Feature::Pointers, Feature::Fence});
  addCommonInstructions(capabilities, {Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64},
                        /*vectors=*/true);
  if (!capabilities.has(Feature::Simd))
    return;
  using enum MathOperation;
  for (const MathOperation dot : {dot2_s, dot4_s, dot4_u})
    capabilities.features.insert(MathInstruction{dot, Scalar::I32, /*isVector=*/true});
  capabilities.features.insert(MathInstruction{q15_mul, Scalar::I16, /*isVector=*/true});
}

std::string serialLaunchComment(mlir::ModuleOp module, const GeneratedCode &code,
                                StringRef marker) {
  const LaunchStyle style{
      .bindings = "the array of pointers `bindings`",
      .words = "the array `words`",
      .notes = {code.entry +
                    "(bindings, words, x_begin, x_end, y, z, scratch) runs a row of groups.",
                "`scratch` is " + std::to_string(code.sharedBytes) +
                    " bytes for the calling thread alone, aligned to 64."}};
  return launchComment(kernelOf(module), style, marker) + "\n";
}

void SerialTranslator::placeInScratch() {
  uint64_t onStack = 0;
  uint64_t inScratch = 0;
  source.walk([&](kc::AllocOp op) {
    if (op.getType().getSpace() == kc::Space::local && onStack + op.getBytes() <= kStackBytes) {
      onStack += op.getBytes();
      return;
    }
    // Functions never recurse, so theirs have fixed places too.
    functionsUseScratch |= isa<kc::FuncOp>(op->getParentOp());
    scratchOffsets[op] = inScratch;
    inScratch += alignTo(op.getBytes(), kScratchAlignment);
    if (inScratch > UINT32_MAX)
      Translator::translateSpecial(op);
  });
  sharedSize = static_cast<uint32_t>(inScratch);
}

void SerialTranslator::translateKernel(kc::KernelOp kernel) {
  placeInScratch();
  Type *pointer = b.getPtrTy();
  Type *word = b.getInt32Ty();
  Function *function = createFunction(
      FunctionType::get(b.getVoidTy(), {pointer, pointer, word, word, word, word, pointer}, false),
      entry);
  static constexpr std::array kNames = {"bindings", "words", "x_begin", "x_end",
                                        "y",        "z",     "scratch"};
  for (auto [argument, name] : zip_equal(function->args(), kNames)) {
    argument.setName(name);
    argument.addAttr(Attribute::NoUndef);
  }
  function->addParamAttr(Scratch,
                         Attribute::getWithAlignment(b.getContext(), Align(kScratchAlignment)));

  b.SetInsertPoint(&function->getEntryBlock());
  auto read = [&](Type *type, EntryArgument array, unsigned index) {
    LoadInst *value =
        b.CreateLoad(type, b.CreateConstInBoundsGEP1_32(type, function->getArg(array), index));
    value->setMetadata(LLVMContext::MD_noundef, MDNode::get(b.getContext(), {}));
    return value;
  };
  for (mlir::BlockArgument binding : kernel.getBody()->getArguments())
    bind(binding, read(pointer, Bindings, binding.getArgNumber()));
  for (unsigned index = 0; index < layout.words.size(); ++index)
    words.push_back(read(word, Words, index));

  countedLoop(function->getArg(BeginX), function->getArg(EndX), {},
              [&](Value *x, ArrayRef<Value *>) {
                groupId = {x, function->getArg(GroupY), function->getArg(GroupZ)};
                return translateBlock(*kernel.getBody());
              });
  b.CreateRetVoid();
}

Value *SerialTranslator::hiddenArgument() {
  return functionsUseScratch ? std::prev(b.GetInsertBlock()->getParent()->arg_end()) : nullptr;
}

Value *SerialTranslator::allocate(kc::AllocOp op) {
  auto found = scratchOffsets.find(op);
  if (found == scratchOffsets.end())
    return Translator::allocate(op);
  Value *scratch = std::prev(b.GetInsertBlock()->getParent()->arg_end());
  return b.CreateConstInBoundsGEP1_64(b.getInt8Ty(), scratch, found->second);
}

Value *SerialTranslator::id(kc::IdOp op) {
  if (op.getKind() == kc::IdKind::hw_group)
    return groupId[op.getDim()];
  return op.getKind() == kc::IdKind::hw_thread ? b.getInt32(0) : nullptr;
}

void SerialTranslator::translateSpecial(mlir::Operation *op) {
  if (auto pick = dyn_cast<kc::SwizzleOp>(op))
    bind(pick, swizzle(valueOf(pick.getVector()), valueOf(pick.getIndices())));
  else
    Translator::translateSpecial(op);
}

Value *SerialTranslator::swizzle(Value *vector, Value *indices) {
  const unsigned lanes = lanesOf(vector);
  const unsigned laneBytes = laneBitsOf(vector) / 8;
  const unsigned bytes = lanes * laneBytes;
  // Byte indices must leave a value over for "none".
  if (!hasSimd() || laneBytes == 0 || bytes > 128) {
    Value *result = Constant::getNullValue(vector->getType());
    for (unsigned lane = 0; lane < lanes; ++lane)
      result =
          b.CreateSelect(b.CreateICmpEQ(indices, like(indices, lane)),
                         b.CreateVectorSplat(lanes, b.CreateExtractElement(vector, lane)), result);
    return result;
  }

  if (laneBitsOf(indices) > 8 || laneBytes > 1) {
    // Lane i becomes the bytes i * laneBytes + 0, 1, …; one out of range stays just out of range.
    indices = b.CreateBinaryIntrinsic(Intrinsic::umin, indices, like(indices, lanes));
    indices = b.CreateZExtOrTrunc(indices, FixedVectorType::get(b.getIntNTy(8 * laneBytes), lanes));
    SmallVector<int> lowBytes;
    SmallVector<uint8_t> steps;
    for (unsigned byte = 0; byte < bytes; ++byte) {
      lowBytes.push_back(static_cast<int>(byte - byte % laneBytes));
      steps.push_back(byte % laneBytes);
    }
    Value *first = asLanes(b, b.CreateShl(indices, Log2_32(laneBytes)), 8);
    indices = b.CreateOr(b.CreateShuffleVector(first, lowBytes),
                         ConstantDataVector::get(b.getContext(), steps));
  }

  Value *table = asLanes(b, vector, 8);
  Value *result = inPieces(b, indices, kTableBytes, [&](ArrayRef<Value *> piece) {
    Value *picked = Constant::getNullValue(piece[0]->getType());
    for (unsigned first = 0; first < bytes; first += kTableBytes) {
      Value *relative = b.CreateSub(piece[0], like(piece[0], first));
      picked = b.CreateOr(pickBytes(slice(b, table, first, kTableBytes), relative), picked);
    }
    return picked;
  });
  return b.CreateBitCast(result, vector->getType());
}

/// Extends the even bytes and then the odd ones to 16 bits in place, so that no lane moves.
Value *SerialTranslator::multiplyBytes(Value *x, Value *y, bool isSigned) {
  auto widen = [&](Value *packed, bool odd) {
    Value *halves = asLanes(b, packed, 16);
    if (!odd)
      halves = b.CreateShl(halves, 8);
    halves = isSigned ? b.CreateAShr(halves, 8) : b.CreateLShr(halves, 8);
    return b.CreateBitCast(halves, packed->getType());
  };
  auto products = [&](bool odd) {
    Value *left = widen(x, odd);
    return multiplyHalves(left, widen(y, odd));
  };
  Value *even = products(false);
  return b.CreateAdd(even, products(true));
}

Value *SerialTranslator::math(kc::MathOp op, ArrayRef<Value *> inputs) {
  if (hasSimd() && inputs[0]->getType()->isVectorTy()) {
    if (op.getKind() == kc::MathKind::dot2_s)
      return multiplyHalves(inputs[0], inputs[1]);
    if (op.getKind() == kc::MathKind::dot4_s || op.getKind() == kc::MathKind::dot4_u)
      return multiplyBytes(inputs[0], inputs[1], op.getKind() == kc::MathKind::dot4_s);
  }
  return Translator::math(op, inputs);
}

/// No SIMD unit divides integers. A float quotient truncates to the right one, provided that the
/// float has more digits than the integer.
Value *SerialTranslator::divide(Instruction::BinaryOps opcode, Value *dividend, Value *divisor) {
  const unsigned bits = laneBitsOf(dividend);
  if (!hasSimd() || lanesOf(dividend) == 1 || bits > 32 || isa<Constant>(divisor))
    return Translator::divide(opcode, dividend, divisor);

  const bool isSigned = opcode == Instruction::SDiv || opcode == Instruction::SRem;
  Type *words = dividend->getType()->getWithNewBitWidth(32);
  Type *floats = words->getWithNewType(bits == 32 ? b.getDoubleTy() : b.getFloatTy());
  const bool fitsSigned = isSigned || bits < 32;
  auto toFloat = [&](Value *value) {
    value = b.CreateIntCast(value, words, isSigned);
    return fitsSigned ? b.CreateSIToFP(value, floats) : b.CreateUIToFP(value, floats);
  };
  Value *numerator = toFloat(dividend);
  Value *ratio = b.CreateFDiv(numerator, toFloat(divisor));
  Value *quotient =
      b.CreateTrunc(fitsSigned ? b.CreateFPToSI(ratio, words) : b.CreateFPToUI(ratio, words),
                    dividend->getType());
  if (opcode == Instruction::SDiv || opcode == Instruction::UDiv)
    return quotient;
  return b.CreateSub(dividend, b.CreateMul(quotient, divisor));
}

} // namespace kernelc::codegen
