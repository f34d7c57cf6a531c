#include "Assembler.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/Sequence.h"

namespace kernelc::interpreter {

Assembler::Assembler(Code &code) : code(code) {
  code.frame.resize(kFirstFreeRegister);
  code.frame[kOne] = 1;
}

Registers Assembler::allocate(unsigned count) {
  const auto first = static_cast<Register>(code.frame.size());
  code.frame.resize(first + count);
  return llvm::to_vector<4>(llvm::seq(first, first + count));
}

Register Assembler::constant(uint64_t bits) {
  auto [entry, isNew] = constants.try_emplace(bits, code.frame.size());
  if (isNew)
    code.frame.push_back(bits);
  return entry->second;
}

uint32_t Assembler::emit(const Instruction &instruction) {
  code.instructions.push_back(instruction);
  return here() - 1;
}

Register Assembler::compute(Instruction instruction) {
  instruction.result = allocate(1)[0];
  emit(instruction);
  return instruction.result;
}

void Assembler::move(llvm::ArrayRef<Register> to, Registers from) {
  const llvm::SmallDenseSet<Register, 16> overwritten(to.begin(), to.end());
  for (auto [destination, source] : llvm::zip_equal(to, from))
    if (source != destination && overwritten.contains(source))
      source = compute({.opcode = Opcode::Move, .a = source});
  for (auto [destination, source] : llvm::zip_equal(to, from))
    if (source != destination)
      emit({.opcode = Opcode::Move, .result = destination, .a = source});
}

Register Assembler::gather(const Registers &lanes) {
  if (lanes.empty())
    return kZero;
  if (llvm::equal(lanes, llvm::seq<Register>(lanes[0], lanes[0] + lanes.size())))
    return lanes[0];
  const Registers copy = allocate(lanes.size());
  move(copy, lanes);
  return copy[0];
}

Register Assembler::field(Register from, unsigned first, unsigned bits) {
  return compute({Opcode::GetField, uint8_t(bits), uint16_t(first), 0, from});
}

Register Assembler::join(llvm::ArrayRef<Register> parts, unsigned bits) {
  Register whole = parts[0];
  for (unsigned part = 1; part < parts.size(); ++part)
    whole = compute({Opcode::PutField, 0, uint16_t(part * bits), 0, whole, parts[part]});
  return whole;
}

} // namespace kernelc::interpreter
