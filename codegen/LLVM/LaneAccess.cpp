// Loads and stores with a mask, or with an address for each lane.
//
// Where the processor has such an instruction we ask for it. Otherwise LLVM would make a branch per
// lane, which is slow to compile and to run. Instead, one test picks between the unmasked access
// and a small loop over the live lanes.

#include "SerialTranslator.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

bool hasVectorIndex(kc::AccessOpInterface access) {
  return any_of(access.getIndices().getTypes(), IsaPred<mlir::VectorType>);
}

bool hasVectorGuard(kc::AccessOpInterface access) {
  return access.getGuard() && isa<mlir::VectorType>(access.getGuard().getType());
}

bool isLaneWise(kc::AccessOpInterface access) {
  return access.getGuard() ? hasVectorGuard(access) : hasVectorIndex(access);
}

Value *maskBits(IRBuilderBase &b, Value *mask) {
  return b.CreateBitCast(mask, b.getIntNTy(lanesOf(mask)));
}

Value *allLanes(IRBuilderBase &b, Value *mask) {
  Value *bits = maskBits(b, mask);
  return b.CreateICmpEQ(bits, Constant::getAllOnesValue(bits->getType()));
}

} // namespace

SerialTranslator::Lanes SerialTranslator::locateLanes(kc::AccessOpInterface access) {
  auto *type = cast<FixedVectorType>(typeOf(access.getAccessType()));
  Lanes lanes{access,
              type,
              addressOf(access),
              nullptr,
              type->getScalarSizeInBits() / 8,
              alignmentOf(access)};

  SmallVector<std::pair<Value *, uint64_t>> terms;
  for (auto [index, stride] : zip_equal(access.getIndices(), access.getStrides()))
    if (isa<mlir::VectorType>(index.getType()))
      terms.emplace_back(valueOf(index), stride / 8);
  if (terms.size() == 1) {
    std::tie(lanes.indices, lanes.stride) = terms.front();
  } else if (terms.size() > 1) {
    Type *offsets = type->getWithNewType(module.getDataLayout().getIndexType(b.getPtrTy()));
    lanes.indices = Constant::getNullValue(offsets);
    lanes.stride = 1;
    for (auto [index, stride] : terms) {
      Value *wide = b.CreateZExt(index, offsets);
      lanes.indices = b.CreateAdd(b.CreateMul(wide, like(wide, stride)), lanes.indices);
    }
  }
  return lanes;
}

Value *SerialTranslator::laneAddress(const Lanes &lanes, Value *index) {
  Type *offset =
      index->getType()->getWithNewType(module.getDataLayout().getIndexType(b.getPtrTy()));
  return b.CreateGEP(ArrayType::get(b.getInt8Ty(), lanes.stride), lanes.base,
                     b.CreateZExtOrTrunc(index, offset));
}

Value *SerialTranslator::laneBuffer(AllocaInst *&slot, Type *type) {
  const uint64_t bytes = module.getDataLayout().getTypeStoreSize(type);
  if (!slot || slot->getFunction() != b.GetInsertBlock()->getParent())
    slot = stackSlot(bytes, "lanes");
  else if (slot->getAllocatedType()->getArrayNumElements() < bytes)
    slot->setAllocatedType(ArrayType::get(b.getInt8Ty(), bytes));
  return slot;
}

Value *SerialTranslator::loadAllLanes(const Lanes &lanes) {
  if (!lanes.indices)
    return describe(b.CreateAlignedLoad(lanes.type, lanes.base, lanes.alignment), lanes.access);
  Value *result = PoisonValue::get(lanes.type);
  for (unsigned lane = 0; lane < lanes.type->getNumElements(); ++lane) {
    Value *address = laneAddress(lanes, b.CreateExtractElement(lanes.indices, lane));
    Instruction *value = b.CreateAlignedLoad(lanes.type->getScalarType(), address, lanes.alignment);
    result = b.CreateInsertElement(result, describe(value, lanes.access), lane);
  }
  return result;
}

void SerialTranslator::storeAllLanes(const Lanes &lanes, Value *value) {
  if (!lanes.indices) {
    describe(b.CreateAlignedStore(value, lanes.base, lanes.alignment), lanes.access);
    return;
  }
  for (unsigned lane = 0; lane < lanes.type->getNumElements(); ++lane) {
    Value *address = laneAddress(lanes, b.CreateExtractElement(lanes.indices, lane));
    describe(b.CreateAlignedStore(b.CreateExtractElement(value, lane), address, lanes.alignment),
             lanes.access);
  }
}

void SerialTranslator::copyLiveLanes(const Lanes &lanes, Value *mask, Value *buffer, bool isLoad) {
  Value *indices = nullptr;
  if (lanes.indices) {
    indices = laneBuffer(indexBuffer, lanes.indices->getType());
    b.CreateAlignedStore(lanes.indices, indices, indexBuffer->getAlign());
  }
  Value *live = b.CreateZExt(maskBits(b, mask), b.getIntNTy(std::max(32U, lanesOf(mask))));
  BasicBlock *before = b.GetInsertBlock();
  BasicBlock *after = createBlock("endlanes");
  BasicBlock *loop = createBlock("lane");
  b.CreateCondBr(b.CreateIsNull(live), after, loop);

  b.SetInsertPoint(loop);
  PHINode *remaining = b.CreatePHI(live->getType(), 2);
  Value *lane = b.CreateBinaryIntrinsic(Intrinsic::cttz, remaining, b.getTrue());
  Value *index = lane;
  if (indices) {
    Type *indexType = lanes.indices->getType()->getScalarType();
    index = b.CreateLoad(indexType, b.CreateInBoundsGEP(indexType, indices, lane));
  }
  Type *type = lanes.type->getScalarType();
  Value *inMemory = laneAddress(lanes, index);
  Value *inBuffer = b.CreateInBoundsGEP(type, buffer, lane);
  if (isLoad)
    b.CreateStore(describe(b.CreateAlignedLoad(type, inMemory, Align(1)), lanes.access), inBuffer);
  else
    describe(b.CreateAlignedStore(b.CreateLoad(type, inBuffer), inMemory, Align(1)), lanes.access);
  Value *rest = b.CreateAnd(remaining, b.CreateSub(remaining, like(remaining, 1)));
  remaining->addIncoming(live, before);
  remaining->addIncoming(rest, loop);
  b.CreateCondBr(b.CreateIsNull(rest), after, loop);
  b.SetInsertPoint(after);
}

Value *SerialTranslator::load(kc::LoadOp op) {
  if (!isLaneWise(op))
    return Translator::load(op);
  const Lanes lanes = locateLanes(op);
  Value *mask = op.getGuard() ? valueOf(op.getGuard()) : nullptr;
  Constant *zero = Constant::getNullValue(lanes.type);

  if (hasMaskedAccess(lanes.type->getScalarSizeInBits(), lanes.indices != nullptr))
    return describe(lanes.indices
                        ? b.CreateMaskedGather(lanes.type, laneAddress(lanes, lanes.indices),
                                               lanes.alignment, mask, zero)
                        : b.CreateMaskedLoad(lanes.type, lanes.base, lanes.alignment, mask, zero),
                    op);
  if (!mask)
    return loadAllLanes(lanes);

  auto someLanes = [&]() -> ValueList {
    Value *buffer = laneBuffer(valueBuffer, lanes.type);
    b.CreateAlignedStore(zero, buffer, valueBuffer->getAlign());
    copyLiveLanes(lanes, mask, buffer, /*isLoad=*/true);
    return {b.CreateAlignedLoad(lanes.type, buffer, valueBuffer->getAlign())};
  };
  return branch(allLanes(b, mask), [&] { return ValueList{loadAllLanes(lanes)}; }, someLanes)[0];
}

void SerialTranslator::store(kc::StoreOp op) {
  if (!isLaneWise(op)) {
    Translator::store(op);
    return;
  }
  const Lanes lanes = locateLanes(op);
  Value *mask = op.getGuard() ? valueOf(op.getGuard()) : nullptr;
  Value *value = valueOf(op.getValue());

  if (hasMaskedAccess(lanes.type->getScalarSizeInBits(), lanes.indices != nullptr)) {
    describe(lanes.indices ? b.CreateMaskedScatter(value, laneAddress(lanes, lanes.indices),
                                                   lanes.alignment, mask)
                           : b.CreateMaskedStore(value, lanes.base, lanes.alignment, mask),
             op);
    return;
  }
  if (!mask) {
    storeAllLanes(lanes, value);
    return;
  }

  auto everyLane = [&] {
    storeAllLanes(lanes, value);
    return ValueList();
  };
  auto someLanes = [&] {
    Value *buffer = laneBuffer(valueBuffer, lanes.type);
    b.CreateAlignedStore(value, buffer, valueBuffer->getAlign());
    copyLiveLanes(lanes, mask, buffer, /*isLoad=*/false);
    return ValueList();
  };
  branch(allLanes(b, mask), everyLane, someLanes);
}

} // namespace kernelc::codegen
