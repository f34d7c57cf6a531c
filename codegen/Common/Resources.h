// What a lowered module uses: its memories and how each is accessed, and device features.
// A shader declares all of these before its first statement.

#pragma once

#include "kernelc/IR/ModuleInfo.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

namespace kernelc::shader {

struct Memory {
  /// The user's name, until a generator replaces it with a legal one.
  std::string name;
  kc::Space space = kc::Space::global;
  /// For a buffer.
  unsigned binding = 0;
  /// 0 for a buffer.
  uint64_t bytes = 0;
  /// For a table.
  llvm::ArrayRef<int32_t> words;

  llvm::SmallVector<kc::AccessOpInterface> accesses;
  /// The types of the accesses, narrowest first.
  llvm::SmallVector<mlir::Type, 2> types;
  llvm::SmallSetVector<kc::AtomicKind, 4> atomics;
  bool isWritten = false;

  bool isBuffer() const { return space == kc::Space::input || space == kc::Space::global; }
  /// The element type, where the memory is declared only once: that of its atomics, if it has any,
  /// else that of its widest access.
  mlir::Type element;
  /// How many of `element` hold `bytes`.
  uint64_t length() const;
  /// Whether to declare atomic integers signed, in a language where the declaration decides how
  /// the minimum and maximum compare.
  bool hasSignedAtomics() const;
  /// Whether that declaration is the wrong one for this kind of atomic.
  bool comparesWithWrongSign(kc::AtomicKind kind) const {
    return hasSignedAtomics() && (kind == kc::AtomicKind::min_u || kind == kc::AtomicKind::max_u);
  }
  /// A table's contents in pieces of 8, 16 or 32 bits, padded to a multiple of 16 bytes.
  std::vector<uint32_t> contents(unsigned bits) const;
};

struct Resources {
  explicit Resources(mlir::ModuleOp module);

  kc::KernelOp kernel;
  Layout layout;
  /// The functions that the kernel reaches, each before its callers.
  llvm::SmallVector<kc::FuncOp> functions;
  /// The bindings in order, and then other memory that is accessed.
  llvm::MapVector<mlir::Value, Memory> memories;
  llvm::SmallSetVector<kc::IdKind, 4> ids;
  /// The device features that some operation needs.
  CapabilitySet features;
  uint32_t sharedBytes = 0;
  bool hasFence = false;
  /// Threads pass data to each other through buffers, by a barrier or a fence.
  bool ordersBuffers = false;
  bool hasF32Math = false;
  bool hasStrictMath = false;
  bool hasExactMath = false;

  bool needs(Feature feature) const { return features.contains(feature); }
  /// Refuses a local array of more than `elements`, which is the limit of `owner`.
  mlir::LogicalResult limitLocalArrays(uint64_t elements, llvm::StringRef owner) const;
  const Memory &memoryOf(kc::AccessOpInterface access) const {
    return memories.find(access.getMemory())->second;
  }
};

/// The bits of each lane of a constant.
llvm::SmallVector<uint64_t, 4> laneValues(mlir::arith::ConstantOp constant);

/// Whether this is float arithmetic that the driver must neither fuse nor reassociate.
bool isStrictArithmetic(mlir::Operation *op);

} // namespace kernelc::shader
