// Runs one launch of a register program.

#pragma once

#include "Checker.h"
#include "Code.h"

namespace kernelc::interpreter {

struct Argument {
  /// A value's bytes, or a buffer's binding.
  uint8_t *data = nullptr;
  /// From `data` to a buffer's first element, in bits.
  uint64_t offset = 0;
  uint64_t length = 0;
  std::array<uint32_t, ShapeWords::kCount> shape = {};
};

struct Launch {
  std::vector<Argument> arguments;
  std::array<uint32_t, 3> grid = {};
  /// The log that docs/internals/abi.md describes, and the messages that go into it.
  std::span<uint32_t> log;
  std::span<const Message> messages;
  /// Set for a run that only finds the grid which the kernel reads from a buffer.
  std::array<uint32_t, 3> *foundGrid = nullptr;
};

/// `checker` may be null. Throws Error if a group does not reach a barrier together.
void run(const Code &code, const Launch &launch, Checker *checker);

} // namespace kernelc::interpreter
