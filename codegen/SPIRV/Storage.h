// Declares a module's memories, words and built-in inputs, and spells the accesses to them.

#pragma once

#include "Common/Resources.h"
#include "ModuleWriter.h"

namespace kernelc::shader {

class Storage {
public:
  /// Declares everything but local memory.
  Storage(ModuleWriter &writer, const Resources &resources);

  /// Declares a function's local memory, which must be the first thing in it.
  void declareLocals(mlir::Block &body);

  Id word(unsigned index);
  Id builtin(spv::BuiltIn builtin, unsigned dim = 0);

  /// The memory operands of a load or store, which only the Vulkan memory model has.
  Words coherence(kc::AccessOpInterface access, bool isStore);
  Id address(kc::AddressOp op, Id index) { return pointer(op, op.getPointee(), index); }
  Id load(kc::LoadOp op, Id index);
  void store(kc::StoreOp op, Id index, Id value);
  Id atomic(kc::AtomicOp op, Id index, llvm::ArrayRef<Id> inputs);

private:
  void declareBuffer(mlir::Value value, const Memory &memory);
  void declareWords();
  Id arrayType(const Memory &memory);
  Id tableContents(const Memory &memory);

  /// The type that an access of `type` really has.
  static mlir::Type declaredType(const Memory &memory, mlir::Type type);
  /// A pointer to entry `index` of the memory, seen as an array of `type`.
  Id pointer(kc::AccessOpInterface access, mlir::Type type, Id index);
  /// For a pair within a wider element, which no pointer reaches: the indices of its two words.
  Words wordsOfPair(kc::AccessOpInterface access, Id index);
  Id loadFrom(kc::LoadOp op, mlir::Type type, Id index);
  void storeTo(kc::StoreOp op, mlir::Type type, Id index, Id value);
  Id reinterpret(Id value, mlir::Type from, mlir::Type to);

  ModuleWriter &writer;
  const Resources &resources;
  mlir::Type i32;
  Id u32Type;
  /// A buffer has a variable for each type that it is accessed as; other memory, for its element.
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, Id> variables;
  std::map<spv::BuiltIn, Id> builtins;
  Id words = 0;
  spv::StorageClass wordStorage = spv::StorageClassPushConstant;
};

} // namespace kernelc::shader
