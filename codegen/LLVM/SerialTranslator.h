// What CPU and Wasm share: one thread runs a row of hardware groups, with work-items as SIMD lanes.

#pragma once

#include "Translator.h"
#include "kernelc/CodeGen/Target.h"

namespace kernelc::codegen {

/// The entry point's arguments, as in docs/internals/abi.md.
enum EntryArgument : uint8_t { Bindings, Words, BeginX, EndX, GroupY, GroupZ, Scratch };

/// Adds the traits and instructions of every target that SerialTranslator serves.
void completeSerial(Capabilities &capabilities);

/// Says how to call `code`, in lines that start with `marker`.
std::string serialLaunchComment(mlir::ModuleOp module, const GeneratedCode &code,
                                llvm::StringRef marker);

class SerialTranslator : public Translator {
public:
  using Translator::Translator;

protected:
  /// The sum of the products of the two signed 16-bit halves of each 32-bit lane.
  virtual Value *multiplyHalves(Value *x, Value *y) = 0;
  /// Picks among 16 bytes by 16 indices. An index past 15 gives zero.
  virtual Value *pickBytes(Value *bytes, Value *indices) = 0;
  /// Whether one instruction makes a masked access to lanes of this width, which are consecutive
  /// or `scattered`.
  virtual bool hasMaskedAccess(unsigned laneBits, bool scattered) const { return false; }

  void translateKernel(kc::KernelOp kernel) override;
  void translateSpecial(mlir::Operation *op) override;
  Value *hiddenArgument() override;
  Value *id(kc::IdOp op) override;
  Value *math(kc::MathOp op, llvm::ArrayRef<Value *> inputs) override;
  Value *divide(llvm::Instruction::BinaryOps opcode, Value *dividend, Value *divisor) override;
  Value *allocate(kc::AllocOp op) override;

  // LaneAccess.cpp.
  Value *load(kc::LoadOp op) override;
  void store(kc::StoreOp op) override;

  bool hasSimd() const { return capabilities.has(Feature::Simd); }

private:
  /// Lane i is at `base + indices[i] * stride` bytes, or without indices at `base + i * stride`.
  struct Lanes {
    kc::AccessOpInterface access;
    llvm::FixedVectorType *type;
    Value *base;
    Value *indices;
    uint64_t stride;
    llvm::Align alignment;
  };

  Lanes locateLanes(kc::AccessOpInterface access);
  Value *laneAddress(const Lanes &lanes, Value *index);
  Value *loadAllLanes(const Lanes &lanes);
  void storeAllLanes(const Lanes &lanes, Value *value);
  /// Copies the lanes that `mask` enables between memory and the vector at `buffer`.
  void copyLiveLanes(const Lanes &lanes, Value *mask, Value *buffer, bool isLoad);
  /// Room for one vector, reused by every access in the function.
  Value *laneBuffer(llvm::AllocaInst *&slot, llvm::Type *type);

  void placeInScratch();
  Value *swizzle(Value *vector, Value *indices);
  Value *multiplyBytes(Value *x, Value *y, bool isSigned);

  std::array<Value *, 3> groupId{};
  llvm::DenseMap<kc::AllocOp, uint64_t> scratchOffsets;
  bool functionsUseScratch = false;
  llvm::AllocaInst *valueBuffer = nullptr;
  llvm::AllocaInst *indexBuffer = nullptr;
};

} // namespace kernelc::codegen
