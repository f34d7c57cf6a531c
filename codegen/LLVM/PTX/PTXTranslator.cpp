// What is particular to NVIDIA in the translation to LLVM IR.

#include "PTXTranslator.h"

#include "Common/LaunchComment.h"
#include "MatrixInstructions.h"
#include "PairedNaNs.h"
#include "kernelc/IR/Hardware.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicsNVPTX.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
constexpr unsigned kAlignment = 16;
constexpr unsigned kWarpSize = 32;
constexpr unsigned kTensorMapBytes = 128;
constexpr unsigned kTensorMapAlignment = 64;

/// Moves the pure instructions that compute `value` above `point`, which comes earlier in the same
/// block, if they are few.
bool hoistAbove(Value *value, Instruction *point) {
  constexpr size_t kMaxMoved = 48;
  SmallVector<Instruction *> moved;
  SmallVector<Value *> pending{value};
  while (!pending.empty()) {
    auto *instruction = dyn_cast<Instruction>(pending.pop_back_val());
    if (!instruction || instruction->getParent() != point->getParent() ||
        instruction->comesBefore(point) || is_contained(moved, instruction))
      continue;
    if (instruction == point || instruction->mayReadOrWriteMemory() ||
        instruction->mayHaveSideEffects() || moved.size() == kMaxMoved)
      return false;
    moved.push_back(instruction);
    append_range(pending, instruction->operand_values());
  }
  sort(moved, [](Instruction *x, Instruction *y) { return x->comesBefore(y); });
  for (Instruction *instruction : moved)
    instruction->moveBefore(point->getIterator());
  return true;
}

class PTXTranslator final : public Translator {
public:
  PTXTranslator(mlir::ModuleOp source, const Capabilities &capabilities,
                const Architecture &architecture, Module &module)
      : Translator(source, capabilities, module), architecture(architecture) {}

private:
  void translateKernel(kc::KernelOp kernel) override {
    SmallVector<Type *> parameters(kernel.getBody()->getNumArguments(), b.getPtrTy(kGlobalSpace));
    parameters.append(layout.words.size(), b.getInt32Ty());
    const size_t firstTensor = parameters.size();
    parameters.append(layout.tensors.size(), b.getPtrTy());
    Function *function = createFunction(FunctionType::get(b.getVoidTy(), parameters, false), entry);
    function->setCallingConv(CallingConv::PTX_Kernel);
    function->setConvergent();
    function->addFnAttr("nvvm.reqntid", std::to_string(layout.threads) + ",1,1");

    const std::vector<std::string> names = wordNames(kernel);
    for (Argument &argument : function->args()) {
      argument.addAttr(Attribute::NoUndef);
      if (argument.getArgNo() >= firstTensor) {
        // Without grid_constant, taking its address would copy it out of the copy engine's reach.
        AttrBuilder attributes(b.getContext());
        attributes.addByValAttr(ArrayType::get(b.getInt8Ty(), kTensorMapBytes))
            .addAlignmentAttr(kTensorMapAlignment)
            .addAttribute("nvvm.grid_constant");
        argument.addAttrs(attributes);
        tensors.push_back(&argument);
      } else if (argument.getType()->isPointerTy()) {
        argument.addAttr(Attribute::getWithAlignment(b.getContext(), Align(kAlignment)));
        bind(kernel.getBody()->getArgument(argument.getArgNo()), &argument);
      } else {
        argument.setName(names[words.size()]);
        words.push_back(&argument);
      }
    }

    // What needs more alignment goes first, so that nothing needs padding.
    for (const bool isFirst : {true, false})
      for (kc::AllocOp op : kernel.getBody()->getOps<kc::AllocOp>())
        if (op.getType().getSpace() == kc::Space::shared && op->hasAttr(kAlignAttr) == isFirst) {
          sharedOffsets[op] = sharedSize;
          sharedSize += alignTo(op.getBytes(), kAlignment);
          if (auto alignment = op->getAttrOfType<mlir::IntegerAttr>(kAlignAttr))
            sharedAlignment = std::max<uint64_t>(sharedAlignment, alignment.getInt());
        }
    const auto group = signatureOf(kernel).group.value_or(std::array<uint32_t, 3>{});
    workItems = group[0] * group[1] * group[2];

    b.SetInsertPoint(&function->getEntryBlock());
    translateBlock(*kernel.getBody());
    b.CreateRetVoid();
    if (hasPairedMinimum(architecture, capabilities))
      canonicalizeNaNsInPairs(*function, narrowedPairs);
  }

  Value *id(kc::IdOp op) override {
    static constexpr Intrinsic::ID kGroupIds[] = {Intrinsic::nvvm_read_ptx_sreg_ctaid_x,
                                                  Intrinsic::nvvm_read_ptx_sreg_ctaid_y,
                                                  Intrinsic::nvvm_read_ptx_sreg_ctaid_z};
    if (op.getKind() == kc::IdKind::hw_group)
      return b.CreateIntrinsic(kGroupIds[op.getDim()], {});
    CallInst *thread = b.CreateIntrinsic(Intrinsic::nvvm_read_ptx_sreg_tid_x, {});
    thread->addRangeRetAttr(ConstantRange(APInt(32, 0), APInt(32, layout.threads)));
    switch (op.getKind()) {
    case kc::IdKind::hw_thread:
      return thread;
    case kc::IdKind::hw_lane:
      return b.CreateURem(thread, like(thread, kWarpSize));
    case kc::IdKind::hw_subgroup:
      return b.CreateUDiv(thread, like(thread, kWarpSize));
    default:
      return nullptr;
    }
  }

  //===----------------------------------------------------------------------------------------===//
  // Memory and cooperation
  //===----------------------------------------------------------------------------------------===//

  GlobalVariable *sharedArray(uint64_t bytes, const Twine &name) {
    Type *type = ArrayType::get(b.getInt8Ty(), bytes);
    const bool isDynamic = bytes == 0;
    auto *array =
        new GlobalVariable(module, type, /*isConstant=*/false,
                           isDynamic ? GlobalValue::ExternalLinkage : GlobalValue::InternalLinkage,
                           isDynamic ? nullptr : UndefValue::get(type), name, nullptr,
                           GlobalValue::NotThreadLocal, kSharedSpace);
    array->setAlignment(Align(sharedAlignment));
    return array;
  }

  Value *allocate(kc::AllocOp op) override {
    if (op.getType().getSpace() != kc::Space::shared)
      return Translator::allocate(op);
    const uint64_t bytes = alignTo(op.getBytes(), kAlignment);
    const bool isStatic = sharedSize <= kStaticSharedBytes;
    if (isStatic && sharedAlignment == kAlignment)
      return sharedArray(std::max<uint64_t>(bytes, 1), "shared_" + identifier(nameOf(op)));
    if (!allShared)
      allShared = sharedArray(isStatic ? sharedSize : 0, entry + "_shared");
    return b.CreateConstGEP1_64(b.getInt8Ty(), allShared, sharedOffsets.at(op));
  }

  /// The constant bank would serialise a warp whose threads read different entries.
  unsigned tableAddressSpace() const override { return kGlobalSpace; }

  SyncScope::ID scopeOf(kc::Space space) override {
    return b.getContext().getOrInsertSyncScopeID(space == kc::Space::shared ? "block" : "device");
  }

  Value *collective(kc::CollectiveOp op) {
    Value *everyLane = b.getInt32(~0U);
    Value *input = valueOf(op.getInput());
    if (op.getKind() == kc::CollectiveKind::ballot)
      return b.CreateIntrinsic(Intrinsic::nvvm_vote_ballot_sync, {everyLane, input});
    const bool isXor = op.getKind() == kc::CollectiveKind::shuffle_xor;
    if ((!isXor && op.getKind() != kc::CollectiveKind::shuffle) || !op.getType().isInteger(32))
      return nullptr;
    return b.CreateIntrinsic(isXor ? Intrinsic::nvvm_shfl_sync_bfly_i32
                                   : Intrinsic::nvvm_shfl_sync_idx_i32,
                             {everyLane, input, valueOf(op.getLane()), b.getInt32(kWarpSize - 1)});
  }

  mlir::LogicalResult hardware(mlir::Operation *op) {
    // Registers can be traded only if their number at the start is fixed.
    if (auto trade = dyn_cast<kc::SetRegistersOp>(op))
      b.GetInsertBlock()->getParent()->addFnAttr("nvvm.maxnreg",
                                                 std::to_string(trade.getAtEntry()));
    const auto results = spellMatrixInstruction(
        b, op, map_to_vector(op->getOperands(), [&](mlir::Value input) { return valueOf(input); }),
        tensors);
    for (auto [result, value] : zip(op->getResults(), results.value_or(SmallVector<Value *>())))
      bind(result, value);
    return results;
  }

  void translateSpecial(mlir::Operation *op) override {
    if (isa<kc::BarrierOp>(op)) {
      if (workItems == layout.threads)
        b.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_all, {b.getInt32(0)});
      else
        b.CreateIntrinsic(Intrinsic::nvvm_barrier_cta_sync_aligned_count,
                          {b.getInt32(0), b.getInt32(workItems)});
      return;
    }
    if (hardwareFamilyOf(op) && succeeded(hardware(op)))
      return;
    if (auto exchange = dyn_cast<kc::CollectiveOp>(op);
        exchange && exchange.getScope() == kc::Scope::subgroup) {
      if (Value *result = collective(exchange)) {
        bind(exchange, result);
        return;
      }
    }
    Translator::translateSpecial(op);
  }

  //===----------------------------------------------------------------------------------------===//
  // Arithmetic
  //===----------------------------------------------------------------------------------------===//

  /// LLVM would rewrite its own intrinsics for some of these into operations with other corner
  /// cases.
  CallInst *instruction(StringRef name, Type *result, ArrayRef<Value *> operands) {
    return createInstruction(b, name, result, operands);
  }

  Value *math(kc::MathOp op, ArrayRef<Value *> inputs) override {
    const kc::MathKind kind = op.getKind();
    Type *type = inputs[0]->getType();
    if (kind == kc::MathKind::dot4_s || kind == kc::MathKind::dot4_u)
      return b.CreateIntrinsic(kind == kc::MathKind::dot4_s ? Intrinsic::nvvm_idp4a_s_s
                                                            : Intrinsic::nvvm_idp4a_u_u,
                               {inputs[0], inputs[1], b.getInt32(0)});
    if (type->isFloatTy()) {
      for (const Approximation &approximation : kApproximations)
        if (approximation.kind == kind && op.getRaw())
          return instruction(approximation.instruction, type, inputs);
      // div.approx gives 0 or NaN for a huge divisor. A constant one becomes a multiplication.
      if (op.getMode() == kc::Mode::fast && kind == kc::MathKind::div && !isa<Constant>(inputs[1]))
        return PatternMatch::match(inputs[0], PatternMatch::m_FPOne())
                   ? instruction("rcp.approx.ftz.f32", type, inputs[1])
                   : b.CreateIntrinsic(Intrinsic::nvvm_div_full_ftz, inputs);
      if (op.getMode() == kc::Mode::fast && kind == kc::MathKind::sqrt)
        return instruction("sqrt.approx.ftz.f32", type, inputs);
    }
    return Translator::math(op, inputs);
  }

  /// `cvt` clamps, but gives 0 for NaN only from f32 to 32 bits.
  Value *floatToInteger(Value *input, Type *type, bool isSigned) override {
    if (input->getType()->isFloatTy() && type->isIntegerTy(32))
      return instruction(isSigned ? "cvt.rzi.s32.f32" : "cvt.rzi.u32.f32", type, input);
    return Translator::floatToInteger(input, type, isSigned);
  }

  Value *convert(kc::ConvertOp op, Value *input) override {
    const Scalar from = scalarOf(op.getInput().getType(), false);
    const Scalar to = scalarOf(op.getType(), false);
    Type *type = typeOf(op.getType());
    // LLVM would convert a small integer from 16 bits, in a unit with a quarter of the throughput.
    if (input->getType()->isIntegerTy(32) && type->isFloatTy() && !isa<Constant>(input)) {
      const bool isSigned = op.getFromSigned();
      CallInst *result =
          createInstruction(b, isSigned ? "cvt.rn.f32.s32" : "cvt.rn.f32.u32", type, input);
      const FPClassTest possible = fcPosZero | (isSigned ? fcNormal : fcPosNormal);
      result->addRetAttr(Attribute::getWithNoFPClass(b.getContext(), ~possible));
      return result;
    }
    // Later entries are better.
    for (const NativeConversion &native : reverse(kNativeConversions)) {
      if (!op.getRaw() || from != native.from || to != native.to ||
          architecture.number < native.firstArchitecture)
        continue;
      if (native.single)
        return instruction(native.single, type, input);
      Value *half = convertInPair(native, input, type);
      return type->isFloatTy() ? instruction("cvt.f32.f16", type, half) : half;
    }
    return Translator::convert(op, input);
  }

  /// Converts in the free half of an earlier instruction if there is one, else in a new one.
  Value *convertInPair(const NativeConversion &native, Value *input, Type *type) {
    const bool encodes = input->getType()->isFloatTy();
    const unsigned bits = encodes ? type->getScalarSizeInBits() : 16;
    CallInst *&open = halfUsed[&native];

    if (open && open->getParent() == b.GetInsertBlock() && hoistAbove(input, open)) {
      CallInst *pair = std::exchange(open, nullptr);
      if (encodes) {
        pair->setArgOperand(0, input);
      } else {
        const IRBuilderBase::InsertPointGuard guard(b);
        b.SetInsertPoint(pair);
        Value *high = b.CreateShl(b.CreateZExt(input, b.getInt16Ty()), 8);
        pair->setArgOperand(0, b.CreateOr(pair->getArgOperand(0), high));
      }
      return b.CreateTrunc(b.CreateLShr(pair, bits), b.getIntNTy(bits));
    }

    // The first operand goes to the high half.
    const ValueList operands = encodes ? ValueList{ConstantFP::getZero(input->getType()), input}
                                       : ValueList{b.CreateZExt(input, b.getInt16Ty())};
    open = instruction(native.pair, b.getIntNTy(2 * bits), operands);
    if (encodes && bits == 16)
      narrowedPairs[open] = native.to == Scalar::BF16 ? 0x7fc0 : 0x7e00;
    return b.CreateTrunc(open, b.getIntNTy(bits));
  }

  const Architecture &architecture;
  ValueList tensors;
  /// Of a group kernel. The threads after these only load tiles.
  unsigned workItems = 0;
  /// Shared memory as one array, where it is dynamic or specially aligned.
  GlobalVariable *allShared = nullptr;
  DenseMap<kc::AllocOp, uint64_t> sharedOffsets;
  uint64_t sharedAlignment = kAlignment;
  DenseMap<const NativeConversion *, CallInst *> halfUsed;
  NarrowedPairs narrowedPairs;
};

} // namespace

CallInst *createInstruction(IRBuilderBase &b, StringRef name, Type *result,
                            ArrayRef<Value *> operands, StringRef immediate) {
  auto constraint = [](Type *type) {
    if (type->isFloatingPointTy())
      return type->isFloatTy() ? 'f' : 'd';
    if (type->isIntegerTy(64))
      return 'l';
    return type->isIntegerTy(16) ? 'h' : 'r';
  };
  std::string text = name.str() + " \t$0";
  std::string constraints = {'=', constraint(result)};
  SmallVector<Type *> types;
  for (Value *operand : operands) {
    types.push_back(operand->getType());
    text += ", $" + std::to_string(types.size());
    constraints += {',', constraint(operand->getType())};
  }
  if (!immediate.empty())
    text += ", " + immediate.str();
  CallInst *call = b.CreateCall(InlineAsm::get(FunctionType::get(result, types, false), text + ";",
                                               constraints, /*hasSideEffects=*/false),
                                operands);
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  call->addFnAttr(Attribute::WillReturn);
  return call;
}

std::unique_ptr<Translator> createPTXTranslator(mlir::ModuleOp source,
                                                const Capabilities &capabilities,
                                                const Architecture &architecture, Module &module) {
  return std::make_unique<PTXTranslator>(source, capabilities, architecture, module);
}

} // namespace kernelc::codegen
