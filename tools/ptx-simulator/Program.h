// A PTX module with one kernel and no other function, as LLVM prints it.

#pragma once

#include "Numbers.h"

#include <stdexcept>
#include <string>
#include <vector>

namespace simulator {

/// What the simulator lacks, or what the kernel does wrong.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The registers that every program starts with.
enum Register : unsigned {
  kZero,
  kSink,
  kThread,
  kLane,
  kBlock,
  kBlockY,
  kBlockZ,
  kBlocks,
  kClusterSize,
  kFirstFree
};

/// A register plus a constant. Names of memory and labels are constants.
struct Operand {
  unsigned reg = kZero;
  std::uint64_t constant = 0;
};

struct Instruction {
  unsigned line = 0;
  std::string opcode;
  /// The opcode's parts, such as "ld", "shared" and "b32", and the types among them.
  std::vector<std::string> parts;
  std::vector<Type> types;
  /// Lists and brackets are flattened.
  std::vector<Operand> operands;
  /// How many of those the first operand gave.
  unsigned firstCount = 0;
  /// It runs unless this register equals `skipsAt`.
  unsigned guard = kZero;
  std::uint64_t skipsAt = 1;

  const std::string &name() const { return parts.front(); }
  bool has(std::string_view part) const;
};

struct Program {
  explicit Program(std::string_view text);

  struct Parameter {
    unsigned offset, bytes;
  };
  std::vector<Parameter> parameters;
  std::vector<Instruction> instructions;
  unsigned registers = kFirstFree;
  unsigned parameterBytes = 0, localBytes = 0;
  /// Dynamic shared memory comes after these.
  unsigned sharedBytes = 0;
};

} // namespace simulator
