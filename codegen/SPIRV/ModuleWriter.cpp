#include "ModuleWriter.h"

#include "kernelc/IR/Builder.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kernelc::shader {
namespace {

/// SPIR-V 1.3, which is Vulkan 1.1's.
constexpr uint32_t kVersion = 0x10300;
constexpr size_t kLongestName = 256;

void append(std::vector<uint32_t> &section, spv::Op opcode, ArrayRef<uint32_t> head,
            ArrayRef<uint32_t> tail = {}) {
  // The length has 16 bits. A longer instruction comes out as one that validation rejects.
  size_t length = 1 + head.size() + tail.size();
  section.push_back((length > UINT16_MAX ? 0 : length << spv::WordCountShift) | opcode);
  llvm::append_range(section, head);
  llvm::append_range(section, tail);
}

Words encode(StringRef text) {
  text = text.take_front(kLongestName);
  Words words(text.size() / 4 + 1);
  for (auto [index, c] : llvm::enumerate(text))
    words[index / 4] |= uint32_t(llvm::isPrint(c) ? c : '_') << (index % 4 * 8);
  return words;
}

} // namespace

ModuleWriter::ModuleWriter(bool usesVulkanMemoryModel)
    : glsl(newId()), capabilities{spv::CapabilityShader} {
  if (!usesVulkanMemoryModel)
    return;
  require(spv::CapabilityVulkanMemoryModel, "SPV_KHR_vulkan_memory_model");
  require(spv::CapabilityVulkanMemoryModelDeviceScope);
}

void ModuleWriter::require(spv::Capability capability, StringRef extension) {
  capabilities.insert(capability);
  if (!extension.empty())
    extensions.insert(extension.str());
}

void ModuleWriter::name(Id target, StringRef text) {
  if (!text.empty())
    append(names, spv::OpName, target, encode(text));
}

void ModuleWriter::nameMember(Id structType, uint32_t member, StringRef text) {
  append(names, spv::OpMemberName, {structType, member}, encode(text));
}

void ModuleWriter::decorate(Id target, spv::Decoration decoration, ArrayRef<uint32_t> operands) {
  append(decorations, spv::OpDecorate, {target, decoration}, operands);
}

void ModuleWriter::decorateMember(Id structType, uint32_t member, spv::Decoration decoration,
                                  ArrayRef<uint32_t> operands) {
  append(decorations, spv::OpMemberDecorate, {structType, member, decoration}, operands);
}

/// `type` is 0 for a type, and a constant's type otherwise.
Id ModuleWriter::intern(spv::Op opcode, Id type, ArrayRef<uint32_t> operands) {
  Words key = {opcode, type};
  llvm::append_range(key, operands);
  Id &id = interned[key];
  if (id == 0) {
    id = newId();
    append(globals, opcode, type == 0 ? Words{id} : Words{type, id}, operands);
  }
  return id;
}

Id ModuleWriter::type(spv::Op opcode, ArrayRef<uint32_t> operands) {
  return intern(opcode, 0, operands);
}

Id ModuleWriter::distinctType(spv::Op opcode, ArrayRef<uint32_t> operands) {
  Id id = newId();
  append(globals, opcode, id, operands);
  return id;
}

Id ModuleWriter::pointerTo(Id pointee, spv::StorageClass storage) {
  return type(spv::OpTypePointer, {storage, pointee});
}

Id ModuleWriter::valueType(Type valueType) {
  if (auto vector = dyn_cast<VectorType>(valueType))
    return type(spv::OpTypeVector, {this->valueType(vector.getElementType()), laneCount(vector)});
  if (valueType.isInteger(1))
    return type(spv::OpTypeBool);
  if (valueType.isF32() || valueType.isF64())
    return type(spv::OpTypeFloat, bitWidth(valueType));
  return type(spv::OpTypeInt, {std::max(bitWidth(valueType), 32U), 0});
}

Id ModuleWriter::storedType(Type stored) {
  return bitWidth(stored) < 32 ? type(spv::OpTypeInt, {bitWidth(stored), 0}) : valueType(stored);
}

Id ModuleWriter::constant(Type type, uint64_t bits) {
  if (type.isInteger(1))
    return intern(bits != 0 ? spv::OpConstantTrue : spv::OpConstantFalse, valueType(type), {});
  Words words = {uint32_t(bits)};
  if (bitWidth(type) == 64)
    words.push_back(bits >> 32);
  return intern(spv::OpConstant, valueType(type), words);
}

Id ModuleWriter::u32(uint32_t value) {
  return intern(spv::OpConstant, type(spv::OpTypeInt, {32, 0}), value);
}

Id ModuleWriter::composite(Id type, ArrayRef<Id> parts) {
  return intern(spv::OpConstantComposite, type, parts);
}

Id ModuleWriter::globalVariable(Id pointee, spv::StorageClass storage, Id initializer) {
  Id pointer = pointerTo(pointee, storage);
  Id id = newId();
  append(globals, spv::OpVariable, {pointer, id, storage},
         initializer == 0 ? Words{} : Words{initializer});
  (storage == spv::StorageClassInput ? inputs : otherVariables).push_back(id);
  return id;
}

void ModuleWriter::emit(spv::Op opcode, ArrayRef<uint32_t> operands) {
  append(code, opcode, operands);
}

Id ModuleWriter::emitValue(spv::Op opcode, Id type, ArrayRef<uint32_t> operands) {
  Id id = newId();
  append(code, opcode, {type, id}, operands);
  return id;
}

Id ModuleWriter::emitExtended(uint32_t instruction, Id type, ArrayRef<Id> operands) {
  Id id = newId();
  append(code, spv::OpExtInst, {type, id, glsl, instruction}, operands);
  return id;
}

void ModuleWriter::startBlock(Id label) {
  emit(spv::OpLabel, label);
  block = label;
}

std::vector<uint32_t> ModuleWriter::finish(Id main, uint32_t threads,
                                           llvm::ArrayRef<FloatControl> controls) const {
  constexpr uint32_t kVersionOfMatrixElements = 0x10600;
  bool isRecent = extensions.contains(kMatrixElementsExtension.str());
  std::vector<uint32_t> words = {spv::MagicNumber, isRecent ? kVersionOfMatrixElements : kVersion,
                                 /*generator=*/0, nextId, 0};
  for (spv::Capability capability : capabilities)
    append(words, spv::OpCapability, {capability});
  for (const std::string &extension : extensions)
    append(words, spv::OpExtension, encode(extension));
  append(words, spv::OpExtInstImport, glsl, encode("GLSL.std.450"));
  append(words, spv::OpMemoryModel,
         {spv::AddressingModelLogical,
          hasVulkanMemoryModel() ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450});
  Words interface = encode("main");
  interface.append(inputs);
  // From SPIR-V 1.4 on, an entry point lists every global variable.
  if (isRecent)
    interface.append(otherVariables);
  append(words, spv::OpEntryPoint, {spv::ExecutionModelGLCompute, main}, interface);
  append(words, spv::OpExecutionMode, {main, spv::ExecutionModeLocalSize, threads, 1, 1});
  for (auto [mode, width] : controls)
    append(words, spv::OpExecutionMode, {main, mode, width});
  for (const std::vector<uint32_t> *section : {&names, &decorations, &globals, &code})
    llvm::append_range(words, *section);
  return words;
}

} // namespace kernelc::shader
