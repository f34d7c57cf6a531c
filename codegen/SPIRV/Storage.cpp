#include "Storage.h"

#include "Common/Vulkan.h"
#include "kernelc/IR/Builder.h"

using namespace mlir;

namespace kernelc::shader {
namespace {

spv::Op opcodeOf(kc::AtomicKind kind) {
  using enum kc::AtomicKind;
  // clang-format off
  switch (kind) {
  case load:     return spv::OpAtomicLoad;
  case store:    return spv::OpAtomicStore;
  case exchange: return spv::OpAtomicExchange;
  case cas:      return spv::OpAtomicCompareExchange;
  case add:      return spv::OpAtomicIAdd;
  case sub:      return spv::OpAtomicISub;
  case min_s:    return spv::OpAtomicSMin;
  case min_u:    return spv::OpAtomicUMin;
  case max_s:    return spv::OpAtomicSMax;
  case max_u:    return spv::OpAtomicUMax;
  case bit_and:  return spv::OpAtomicAnd;
  case bit_or:   return spv::OpAtomicOr;
  case bit_xor:  return spv::OpAtomicXor;
  case addf:     return spv::OpAtomicFAddEXT;
  case min:
  case max:      break;
  }
  // clang-format on
  llvm_unreachable("expand-atomics makes a loop of it");
}

spv::StorageClass storageOf(const Memory &memory) {
  if (memory.isBuffer())
    return spv::StorageClassStorageBuffer;
  if (memory.space == kc::Space::shared)
    return spv::StorageClassWorkgroup;
  return memory.space == kc::Space::table ? spv::StorageClassPrivate : spv::StorageClassFunction;
}

} // namespace

Storage::Storage(ModuleWriter &writer, const Resources &resources)
    : writer(writer), resources(resources),
      i32(IntegerType::get(resources.kernel->getContext(), 32)), u32Type(writer.valueType(i32)) {
  for (const auto &[value, memory] : resources.memories) {
    if (memory.isBuffer()) {
      declareBuffer(value, memory);
    } else if (memory.space != kc::Space::local) {
      Id contents = memory.space == kc::Space::table ? tableContents(memory) : 0;
      Id variable = writer.globalVariable(arrayType(memory), storageOf(memory), contents);
      writer.name(variable, memory.name);
      variables[{value, memory.element}] = variable;
    }
  }
  declareWords();
}

void Storage::declareBuffer(Value value, const Memory &memory) {
  for (Type type : memory.types.empty() ? ArrayRef(i32) : ArrayRef(memory.types)) {
    Id array = writer.distinctType(spv::OpTypeRuntimeArray, writer.storedType(type));
    writer.decorate(array, spv::DecorationArrayStride, bitWidth(type) / 8);
    Id block = writer.distinctType(spv::OpTypeStruct, array);
    writer.decorate(block, spv::DecorationBlock);
    writer.decorateMember(block, 0, spv::DecorationOffset, {0});
    if (!memory.isWritten)
      writer.decorateMember(block, 0, spv::DecorationNonWritable);
    // In the GLSL450 memory model, no barrier shows other threads a write that is not coherent.
    if (memory.isWritten && resources.ordersBuffers && !writer.hasVulkanMemoryModel())
      writer.decorateMember(block, 0, spv::DecorationCoherent);

    Id variable = writer.globalVariable(block, spv::StorageClassStorageBuffer);
    writer.name(variable, memory.name);
    writer.decorate(variable, spv::DecorationDescriptorSet, {0});
    writer.decorate(variable, spv::DecorationBinding, memory.binding);
    bool isAliased = memory.isWritten && memory.types.size() > 1;
    writer.decorate(variable, isAliased ? spv::DecorationAliased : spv::DecorationRestrict);
    variables[{value, type}] = variable;
  }
}

void Storage::declareWords() {
  std::vector<std::string> names = wordNames(resources.kernel);
  if (names.empty())
    return;
  if (names.size() > kMostPushedWords)
    wordStorage = spv::StorageClassStorageBuffer;
  Id block = writer.distinctType(spv::OpTypeStruct, Words(names.size(), u32Type));
  writer.decorate(block, spv::DecorationBlock);
  for (uint32_t index = 0; index < names.size(); ++index) {
    writer.nameMember(block, index, names[index]);
    writer.decorateMember(block, index, spv::DecorationOffset, index * 4);
    if (wordStorage == spv::StorageClassStorageBuffer)
      writer.decorateMember(block, index, spv::DecorationNonWritable);
  }
  words = writer.globalVariable(block, wordStorage);
  writer.name(words, "args");
  if (wordStorage == spv::StorageClassStorageBuffer) {
    writer.decorate(words, spv::DecorationDescriptorSet, {0});
    writer.decorate(words, spv::DecorationBinding, uint32_t(resources.layout.bindings.size()));
  }
}

void Storage::declareLocals(Block &body) {
  for (const auto &[value, memory] : resources.memories) {
    if (memory.space != kc::Space::local || Value(value).getParentBlock() != &body)
      continue;
    Id type = writer.pointerTo(arrayType(memory), spv::StorageClassFunction);
    Id variable = writer.emitValue(spv::OpVariable, type, {spv::StorageClassFunction});
    writer.name(variable, memory.name);
    variables[{value, memory.element}] = variable;
  }
}

Id Storage::arrayType(const Memory &memory) {
  return writer.type(spv::OpTypeArray,
                     {writer.storedType(memory.element), writer.u32(memory.length())});
}

Id Storage::tableContents(const Memory &memory) {
  std::vector<uint32_t> contents = memory.contents(32);
  unsigned lanes = laneCount(memory.element);
  Words elements;
  for (size_t index = 0; index < memory.length(); ++index) {
    Words parts;
    for (uint32_t bits : ArrayRef(contents).slice(index * lanes, lanes))
      parts.push_back(writer.constant(getElementTypeOrSelf(memory.element), bits));
    elements.push_back(lanes == 1 ? parts.front()
                                  : writer.composite(writer.valueType(memory.element), parts));
  }
  return writer.composite(arrayType(memory), elements);
}

Id Storage::word(unsigned index) {
  Id address = writer.emitValue(spv::OpAccessChain, writer.pointerTo(u32Type, wordStorage),
                                {words, writer.u32(index)});
  return writer.emitValue(spv::OpLoad, u32Type, address);
}

Id Storage::builtin(spv::BuiltIn builtin, unsigned dim) {
  bool isVector = builtin == spv::BuiltInWorkgroupId || builtin == spv::BuiltInLocalInvocationId;
  Id type = isVector ? writer.type(spv::OpTypeVector, {u32Type, 3}) : u32Type;
  Id &variable = builtins[builtin];
  if (variable == 0) {
    variable = writer.globalVariable(type, spv::StorageClassInput);
    writer.decorate(variable, spv::DecorationBuiltIn, {builtin});
  }
  Id value = writer.emitValue(spv::OpLoad, type, variable);
  return isVector ? writer.emitValue(spv::OpCompositeExtract, u32Type, {value, dim}) : value;
}

Type Storage::declaredType(const Memory &memory, Type type) {
  return !memory.isBuffer() && bitWidth(type) == bitWidth(memory.element) ? memory.element : type;
}

Id Storage::pointer(kc::AccessOpInterface access, Type type, Id index) {
  const Memory &memory = resources.memoryOf(access);
  Words chain = {variables.at({access.getMemory(), memory.isBuffer() ? type : memory.element})};
  unsigned parts = bitWidth(memory.element) / bitWidth(type);
  if (memory.isBuffer())
    chain.append({writer.u32(0), index});
  else if (parts == 1)
    chain.push_back(index);
  else
    chain.append({writer.emitValue(spv::OpUDiv, u32Type, {index, writer.u32(parts)}),
                  writer.emitValue(spv::OpUMod, u32Type, {index, writer.u32(parts)})});
  return writer.emitValue(spv::OpAccessChain,
                          writer.pointerTo(writer.storedType(type), storageOf(memory)), chain);
}

Words Storage::wordsOfPair(kc::AccessOpInterface access, Id index) {
  const Memory &memory = resources.memoryOf(access);
  if (memory.isBuffer() || laneCount(access.getAccessType()) != 2 || laneCount(memory.element) != 4)
    return {};
  Id low = writer.emitValue(spv::OpIMul, u32Type, {index, writer.u32(2)});
  return {low, writer.emitValue(spv::OpIAdd, u32Type, {low, writer.u32(1)})};
}

Id Storage::reinterpret(Id value, Type from, Type to) {
  return from == to ? value : writer.emitValue(spv::OpBitcast, writer.valueType(to), value);
}

Words Storage::coherence(kc::AccessOpInterface access, bool isStore) {
  const Memory &memory = resources.memoryOf(access);
  bool isShared = memory.space == kc::Space::shared;
  if (!writer.hasVulkanMemoryModel() ||
      (!isShared && !(memory.isBuffer() && memory.isWritten && resources.ordersBuffers)))
    return {};
  return {uint32_t{spv::MemoryAccessNonPrivatePointerMask} |
              (isStore ? spv::MemoryAccessMakePointerAvailableMask
                       : spv::MemoryAccessMakePointerVisibleMask),
          writer.u32(isShared ? spv::ScopeWorkgroup : spv::ScopeDevice)};
}

Id Storage::loadFrom(kc::LoadOp op, Type type, Id index) {
  Words operands = {pointer(op, type, index)};
  operands.append(coherence(op, /*isStore=*/false));
  return writer.emitValue(spv::OpLoad, writer.storedType(type), operands);
}

void Storage::storeTo(kc::StoreOp op, Type type, Id index, Id value) {
  Words operands = {pointer(op, type, index), value};
  operands.append(coherence(op, /*isStore=*/true));
  writer.emit(spv::OpStore, operands);
}

Id Storage::load(kc::LoadOp op, Id index) {
  if (Words parts = wordsOfPair(op, index); !parts.empty()) {
    for (Id &part : parts)
      part = loadFrom(op, i32, part);
    return writer.emitValue(spv::OpCompositeConstruct, writer.valueType(op.getType()), parts);
  }
  Type type = declaredType(resources.memoryOf(op), op.getType());
  Id value = loadFrom(op, type, index);
  if (bitWidth(type) < 32)
    return writer.emitValue(spv::OpUConvert, u32Type, value);
  return reinterpret(value, type, op.getType());
}

void Storage::store(kc::StoreOp op, Id index, Id value) {
  if (Words parts = wordsOfPair(op, index); !parts.empty()) {
    for (uint32_t lane = 0; lane < 2; ++lane)
      storeTo(op, i32, parts[lane],
              writer.emitValue(spv::OpCompositeExtract, u32Type, {value, lane}));
    return;
  }
  Type type = declaredType(resources.memoryOf(op), op.getAccessType());
  value = reinterpret(value, op.getAccessType(), type);
  if (bitWidth(type) < 32)
    value = writer.emitValue(spv::OpUConvert, writer.storedType(type), value);
  storeTo(op, type, index, value);
}

Id Storage::atomic(kc::AtomicOp op, Id index, ArrayRef<Id> inputs) {
  Id scope = writer.u32(resources.memoryOf(op).isBuffer() ? spv::ScopeDevice : spv::ScopeWorkgroup);
  Id relaxed = writer.u32(spv::MemorySemanticsMaskNone);
  Words operands = {pointer(op, op.getType(), index), scope, relaxed};
  if (op.getKind() == kc::AtomicKind::cas)
    operands.append({relaxed, inputs[1], inputs[0]});
  else
    llvm::append_range(operands, inputs);
  if (op.getKind() != kc::AtomicKind::store)
    return writer.emitValue(opcodeOf(op.getKind()), writer.valueType(op.getType()), operands);
  writer.emit(spv::OpAtomicStore, operands);
  return writer.constant(op.getType(), 0);
}

} // namespace kernelc::shader
