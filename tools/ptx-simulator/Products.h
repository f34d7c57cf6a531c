#pragma once

#include "Program.h"

namespace simulator {

/// The operands of a wgmma.mma_async.
struct WarpgroupProduct {
  explicit WarpgroupProduct(const Instruction &instruction);

  std::span<const Operand> sums;
  /// Four registers, or one descriptor.
  std::span<const Operand> left;
  /// A descriptor, and whether to add to the sums.
  Operand right, adds;
  /// Those that the instruction lacks are kZero.
  Operand leftSign, rightSign, transposesLeft, transposesRight;

  bool hasLeftInRegisters() const { return left.size() == 4; }
  std::span<const Operand> leftRegisters() const {
    return left.first(hasLeftInRegisters() ? 4 : 0);
  }
};

} // namespace simulator
