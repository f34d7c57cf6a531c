// Addresses, plain accesses and atomics.

#include "Translator.h"

#include "kernelc/IR/ModuleInfo.h"

#include "mlir/IR/Matchers.h"
#include "llvm/IR/MDBuilder.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

constexpr uint32_t kMemoryAlignment = 16;

/// Each scope lists all the others, so their cost grows with the square of this.
constexpr size_t kMaxAliasScopes = 64;

kc::Space spaceOf(kc::AccessOpInterface access) { return access.getMemory().getType().getSpace(); }

bool isBuffer(kc::Space space) { return space == kc::Space::input || space == kc::Space::global; }

std::optional<AtomicRMWInst::BinOp> updateFor(kc::AtomicKind kind) {
  using Kind = kc::AtomicKind;
  static constexpr std::pair<Kind, AtomicRMWInst::BinOp> kUpdates[] = {
      {Kind::exchange, AtomicRMWInst::Xchg}, {Kind::add, AtomicRMWInst::Add},
      {Kind::sub, AtomicRMWInst::Sub},       {Kind::min_s, AtomicRMWInst::Min},
      {Kind::min_u, AtomicRMWInst::UMin},    {Kind::max_s, AtomicRMWInst::Max},
      {Kind::max_u, AtomicRMWInst::UMax},    {Kind::bit_and, AtomicRMWInst::And},
      {Kind::bit_or, AtomicRMWInst::Or},     {Kind::bit_xor, AtomicRMWInst::Xor},
      {Kind::addf, AtomicRMWInst::FAdd},
  };
  for (auto [known, update] : kUpdates)
    if (known == kind)
      return update;
  return std::nullopt;
}

} // namespace

/// Scopes rather than `noalias` arguments, which would also let accesses cross a barrier.
void Translator::createAliasScopes(kc::KernelOp kernel) {
  SmallVector<mlir::Value> memories(kernel.getBody()->getArguments());
  for (kc::AllocOp op : kernel.getBody()->getOps<kc::AllocOp>())
    memories.push_back(op);
  memories.truncate(std::min(memories.size(), kMaxAliasScopes));

  MDBuilder metadata(b.getContext());
  MDNode *domain = metadata.createAliasScopeDomain("memory");
  SmallVector<Metadata *> scopes;
  for (size_t index = 0; index < memories.size(); ++index)
    scopes.push_back(metadata.createAliasScope(std::to_string(index), domain));
  for (auto [memory, scope] : zip_equal(memories, scopes)) {
    SmallVector<Metadata *> others = scopes;
    erase(others, scope);
    aliasScopes[memory] = {MDNode::get(b.getContext(), scope), MDNode::get(b.getContext(), others)};
  }
}

Instruction *Translator::describe(Instruction *instruction, kc::AccessOpInterface access) {
  if (auto found = aliasScopes.find(access.getMemory()); found != aliasScopes.end()) {
    instruction->setMetadata(LLVMContext::MD_alias_scope, found->second.own);
    instruction->setMetadata(LLVMContext::MD_noalias, found->second.others);
  }
  const kc::Space space = spaceOf(access);
  // In a kernel that starts early, the launch before it may still be writing the inputs.
  if (isa<LoadInst>(instruction) &&
      ((space == kc::Space::input && !layout.startsEarly) || space == kc::Space::table))
    instruction->setMetadata(LLVMContext::MD_invariant_load, MDNode::get(b.getContext(), {}));
  return instruction;
}

AllocaInst *Translator::stackSlot(uint64_t bytes, const Twine &name) {
  const IRBuilderBase::InsertPointGuard guard(b);
  BasicBlock &first = b.GetInsertBlock()->getParent()->getEntryBlock();
  b.SetInsertPoint(&first, first.begin());
  AllocaInst *slot = b.CreateAlloca(ArrayType::get(b.getInt8Ty(), bytes), nullptr, name);
  slot->setAlignment(Align(kMemoryAlignment));
  return slot;
}

Value *Translator::allocate(kc::AllocOp op) {
  if (op.getType().getSpace() != kc::Space::local)
    return nullptr;
  // A narrow value at the end may be accessed through the whole word that holds it.
  return stackSlot(alignTo(op.getBytes(), 16), "");
}

Value *Translator::table(kc::TableOp op) {
  GlobalVariable *&global = tables[op.getWordsAttr()];
  if (!global) {
    Constant *contents = ConstantDataArray::get(b.getContext(), op.getWords());
    global = new GlobalVariable(module, contents->getType(), /*isConstant=*/true,
                                GlobalValue::PrivateLinkage, contents, "table", nullptr,
                                GlobalValue::NotThreadLocal, tableAddressSpace());
    global->setAlignment(Align(kMemoryAlignment));
  }
  return global;
}

Align Translator::alignmentOf(kc::AccessOpInterface access) {
  return commonAlignment(Align(kMemoryAlignment), std::max(access.getAlign() / 8, 1U));
}

Value *Translator::addressOf(kc::AccessOpInterface access) {
  Value *pointer = valueOf(access.getMemory());
  Type *offsetType = module.getDataLayout().getIndexType(pointer->getType());
  // With a guard, the address need not lie inside the memory.
  GEPNoWrapFlags flags = access.getGuard()
                             ? GEPNoWrapFlags::none()
                             : GEPNoWrapFlags::inBounds() | GEPNoWrapFlags::noUnsignedWrap();
  const bool isSmall = !isBuffer(spaceOf(access));

  uint64_t offset = access.getOffset() / 8;
  for (auto [term, stride] : zip_equal(access.getIndices(), access.getStrides())) {
    if (isa<mlir::VectorType>(term.getType()))
      continue;
    // `i + 1` may wrap, which keeps LLVM from moving the 1 into the instruction. But an index into
    // small memory is small, so there the sum is exact if `i` is read as signed.
    auto sum = term.getDefiningOp<mlir::arith::AddIOp>();
    APInt addend;
    Value *index = nullptr;
    if (isSmall && sum && mlir::matchPattern(sum.getRhs(), mlir::m_ConstantInt(&addend)) &&
        addend.isSignedIntN(24)) {
      index = b.CreateSExt(valueOf(sum.getLhs()), offsetType);
      offset += addend.getSExtValue() * (stride / 8);
      flags = GEPNoWrapFlags::none();
    } else {
      index = b.CreateZExt(valueOf(term), offsetType);
    }
    // Where LLVM 22 moves an address to the block of its access, it keeps 32 bits of an element's
    // size.
    const uint64_t size = stride / 8;
    pointer = isUInt<32>(size)
                  ? b.CreateGEP(ArrayType::get(b.getInt8Ty(), size), pointer, index, "", flags)
                  : b.CreatePtrAdd(pointer, b.CreateMul(index, ConstantInt::get(offsetType, size)),
                                   "", flags);
  }
  if (offset == 0)
    return pointer;
  const APInt bytes = APInt(64, offset).zextOrTrunc(offsetType->getIntegerBitWidth());
  return b.CreatePtrAdd(pointer, b.getInt(bytes), "", flags);
}

Value *Translator::load(kc::LoadOp op) {
  if (op.getGuard())
    return nullptr;
  return describe(b.CreateAlignedLoad(typeOf(op.getType()), addressOf(op), alignmentOf(op)), op);
}

void Translator::store(kc::StoreOp op) {
  if (op.getGuard()) {
    translateSpecial(op);
    return;
  }
  describe(b.CreateAlignedStore(valueOf(op.getValue()), addressOf(op), alignmentOf(op)), op);
}

Value *Translator::atomic(kc::AtomicOp op) {
  Type *type = typeOf(op.getType());
  if (op.getGuard() || type->isVectorTy())
    return nullptr;
  constexpr AtomicOrdering kRelaxed = AtomicOrdering::Monotonic;
  const ValueList inputs = valuesOf(op.getInputs());
  const SyncScope::ID scope = scopeOf(spaceOf(op));
  const Align alignment(type->getScalarSizeInBits() / 8);
  Value *address = addressOf(op);

  switch (op.getKind()) {
  case kc::AtomicKind::load: {
    LoadInst *result = b.CreateAlignedLoad(type, address, alignment);
    result->setAtomic(kRelaxed, scope);
    return result;
  }
  case kc::AtomicKind::store:
    b.CreateAlignedStore(inputs[0], address, alignment)->setAtomic(kRelaxed, scope);
    return inputs[0];
  case kc::AtomicKind::cas:
    return b.CreateExtractValue(
        b.CreateAtomicCmpXchg(address, inputs[0], inputs[1], alignment, kRelaxed, kRelaxed, scope),
        0);
  default:
    if (auto update = updateFor(op.getKind()))
      return b.CreateAtomicRMW(*update, address, inputs[0], alignment, kRelaxed, scope);
    return nullptr;
  }
}

} // namespace kernelc::codegen
