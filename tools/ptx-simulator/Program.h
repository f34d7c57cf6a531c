// A PTX module with one kernel, as LLVM prints it.
//
// No function is recursive, so each has registers and local memory of its own for good. A call
// becomes copies of the arguments and a branch, and the callee's `ret` becomes `return REGISTER`.

#pragma once

#include "Fault.h"
#include "Numbers.h"

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace simulator {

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

/// A number, or the name of some memory, is a register too: one that never changes.
struct Operand {
  unsigned reg = kZero;
  /// Only an address has one.
  std::int64_t offset = 0;
};

struct Instruction {
  unsigned line = 0;
  std::string opcode;
  /// The opcode's parts, such as "ld", "shared" and "b32", and the types among them.
  std::vector<std::string> parts;
  std::vector<Type> types;
  /// Lists and brackets are flattened.
  std::vector<Operand> operands;
  /// How many of those, from the first, it writes.
  unsigned resultCount = 0;
  /// The predicate, or kZero if it always runs.
  unsigned guard = kZero;
  bool isGuardNegated = false;
  /// Of a branch.
  unsigned target = 0;

  const std::string &name() const { return parts.front(); }
  bool has(std::string_view part) const;
  std::span<const Operand> results() const { return std::span(operands).first(resultCount); }
  std::span<const Operand> inputs() const { return std::span(operands).subspan(resultCount); }
};

struct Program {
  explicit Program(std::string_view text);

  struct Parameter {
    unsigned offset, bytes;
  };
  std::vector<Parameter> parameters;
  std::vector<Instruction> instructions;
  /// The kernel's first instruction.
  unsigned start = 0;
  unsigned registers = kFirstFree;
  /// The register that holds each number.
  std::map<std::uint64_t, unsigned> constants = {{0, kZero}};
  /// The module's own global memory.
  std::vector<std::shared_ptr<void>> tables;
  unsigned parameterBytes = 0, localBytes = 0;
  /// Dynamic shared memory comes after these.
  unsigned sharedBytes = 0;
};

} // namespace simulator
