// Appends registers and instructions to a program.

#pragma once

#include "Code.h"

#include <map>

namespace kernelc::interpreter {

using Registers = llvm::SmallVector<Register, 4>;

class Assembler {
public:
  explicit Assembler(Code &code);

  /// Consecutive new registers.
  Registers allocate(unsigned count);
  Register constant(uint64_t bits);

  /// The number that the next instruction gets.
  uint32_t here() const { return code.instructions.size(); }
  /// Returns the instruction's number.
  uint32_t emit(const Instruction &instruction);
  /// Makes an earlier jump go to the next instruction.
  void land(uint32_t jump) { code.instructions[jump].result = here(); }
  /// Emits the instruction with a new register as its result.
  Register compute(Instruction instruction);

  /// Copies all at once, as a swap carried round a loop needs.
  void move(llvm::ArrayRef<Register> to, Registers from);
  /// The first of some consecutive registers that hold `lanes`.
  Register gather(const Registers &lanes);
  Register field(Register from, unsigned first, unsigned bits);
  /// Joins `parts` of `bits` bits each, the first lowest.
  Register join(llvm::ArrayRef<Register> parts, unsigned bits);

protected:
  Code &code;

private:
  std::map<uint64_t, Register> constants;
};

} // namespace kernelc::interpreter
