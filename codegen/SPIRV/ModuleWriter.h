// A SPIR-V module under construction: its sections as words, and each type and constant made once.

#pragma once

#include "kernelc/IR/Dialect.h"

#include <map>
#include <set>
#include <spirv/unified1/spirv.hpp>

namespace kernelc::shader {

using Id = uint32_t;
using Words = llvm::SmallVector<uint32_t, 8>;

/// A module with this extension must be SPIR-V 1.6.
constexpr llvm::StringLiteral kMatrixElementsExtension = "SPV_NV_cooperative_matrix2";

/// An execution mode for the floats of one width.
struct FloatControl {
  spv::ExecutionMode mode;
  uint32_t width;
};

class ModuleWriter {
public:
  /// Cooperative matrices need the Vulkan memory model. Not every device has it, so other modules
  /// keep GLSL450's.
  explicit ModuleWriter(bool usesVulkanMemoryModel);

  bool hasVulkanMemoryModel() const {
    return capabilities.contains(spv::CapabilityVulkanMemoryModel);
  }

  Id newId() { return nextId++; }
  void require(spv::Capability capability, llvm::StringRef extension = {});
  void name(Id target, llvm::StringRef text);
  void nameMember(Id structType, uint32_t member, llvm::StringRef text);
  void decorate(Id target, spv::Decoration decoration, llvm::ArrayRef<uint32_t> operands = {});
  void decorateMember(Id structType, uint32_t member, spv::Decoration decoration,
                      llvm::ArrayRef<uint32_t> operands = {});

  /// The one type with these operands.
  Id type(spv::Op opcode, llvm::ArrayRef<uint32_t> operands = {});
  /// A new type, which can be decorated without affecting others.
  Id distinctType(spv::Op opcode, llvm::ArrayRef<uint32_t> operands);
  Id pointerTo(Id pointee, spv::StorageClass storage);
  /// How a value is held: integers are unsigned, and narrow ones are zero-extended to 32 bits.
  Id valueType(mlir::Type type);
  /// How it lies in memory.
  Id storedType(mlir::Type type);

  /// A scalar of `valueType(type)`.
  Id constant(mlir::Type type, uint64_t bits);
  Id u32(uint32_t value);
  Id composite(Id type, llvm::ArrayRef<Id> parts);
  Id globalVariable(Id pointee, spv::StorageClass storage, Id initializer = 0);

  /// These append to the functions' code.
  void emit(spv::Op opcode, llvm::ArrayRef<uint32_t> operands = {});
  Id emitValue(spv::Op opcode, Id type, llvm::ArrayRef<uint32_t> operands);
  /// An instruction of GLSL.std.450.
  Id emitExtended(uint32_t instruction, Id type, llvm::ArrayRef<Id> operands);
  void startBlock(Id label);
  Id currentBlock() const { return block; }
  /// The last word but `back`, to be filled in later by patch().
  size_t position(size_t back) const { return code.size() - 1 - back; }
  void patch(size_t position, uint32_t word) { code[position] = word; }

  /// The binary, with `main` as a compute entry point.
  std::vector<uint32_t> finish(Id main, uint32_t threads,
                               llvm::ArrayRef<FloatControl> controls) const;

private:
  Id intern(spv::Op opcode, Id type, llvm::ArrayRef<uint32_t> operands);

  Id nextId = 1;
  Id glsl;
  Id block = 0;
  std::set<spv::Capability> capabilities;
  std::set<std::string> extensions;
  std::map<Words, Id> interned;
  Words inputs, otherVariables;
  std::vector<uint32_t> names, decorations, globals, code;
};

} // namespace kernelc::shader
