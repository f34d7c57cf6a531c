// The register program that the interpreter runs. It refers to nothing in an MLIR context.
//
// A work-item has a frame of 64-bit registers, each holding one scalar, zero-extended. A vector is
// one register and one instruction per lane. There is no recursion, so functions share the frame.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc::interpreter {

using Register = uint32_t;

/// Registers that are set before a work-item starts.
constexpr Register kZero = 0;
constexpr Register kOne = 1;
/// Then come three for each of these, one for each dimension.
constexpr std::array kIds = {kc::IdKind::global_id,   kc::IdKind::global_size,
                             kc::IdKind::local_id,    kc::IdKind::group_id,
                             kc::IdKind::group_count, kc::IdKind::local_index,
                             kc::IdKind::lane_id,     kc::IdKind::subgroup_id};
constexpr Register idRegister(kc::IdKind kind, unsigned dim) {
  return 2 + (3 * Register(std::ranges::find(kIds, kind) - kIds.begin())) + dim;
}
constexpr Register kFirstFreeRegister = 2 + (3 * kIds.size());

/// `a`, `b` and `c` are registers, and `bits` the width of the operands, unless said otherwise.
enum class Opcode : uint8_t {
  Move,
  Add,
  Sub,
  Mul,
  And,
  Or,
  Xor,
  Equal,
  NotEqual,
  LessUnsigned,
  LessEqualUnsigned,
  LessSigned,
  LessEqualSigned,
  Select,
  SignExtend,  ///< To `kind` bits.
  GetField,    ///< The `bits` bits of `a` from bit `kind`.
  PutField,    ///< `a | b << kind`.
  Pick,        ///< Register `a + b`, or zero unless `b` is below the number `kind`.
  InBounds,    ///< `kind` says whether the index is signed.
  IntegerMath, ///< `kind` is a kc::MathKind, here and in the next two.
  F32Math,
  F64Math,
  Convert, ///< From Scalar `bits` to Scalar `kind`; saturating if the number `b` is 1.

  // For these, `result` is the number of an instruction.
  Jump,
  JumpIfZero,
  Call,   ///< Leaves the return address in `a`.
  Return, ///< To the address in `a`.

  // For these, the number `c` picks an entry of one of Code's tables.
  Load,       ///< `accesses`; into consecutive registers.
  Store,      ///< `accesses`; from consecutive registers at `a`.
  Atomic,     ///< `accesses`; `kind` is a kc::AtomicKind.
  CheckIndex, ///< `bounds`; only the checker looks at it.
  Report,     ///< `messages`; its values are in consecutive registers at `a`.
  // `places`. `kind` is a kc::CollectiveKind, and `bits` the Scalar of the input.
  Barrier,
  GroupCollective,
  SubgroupCollective,

  Fence,
  End,
  SetGrid, ///< Ends the run that only finds the grid.
};

struct Instruction {
  Opcode opcode = Opcode::End;
  uint8_t bits = 0;
  uint16_t kind = 0;
  Register result = 0;
  Register a = 0;
  Register b = 0;
  Register c = 0;
};

/// Entries `begin` to `end` of a table.
struct Range {
  uint32_t begin = 0;
  uint32_t end = 0;
};

struct Term {
  int64_t stride = 0;
  uint64_t index = 0;
};

/// A `kc.in_bounds`.
struct Bound {
  Register holds = 0;
  Register index = 0;
  Register length = 0;
  uint32_t place = 0;
  uint16_t bits = 0;
  uint16_t isSigned = 0;
};

struct Access {
  int64_t offset = 0;
  uint32_t memory = 0;
  uint32_t place = 0;
  Range terms;
  /// The bounds checks that the guard is made of.
  Range bounds;
  Register guard = kOne;
  uint16_t lanes = 1;
  uint8_t laneBits = 0;
  Scalar scalar = Scalar::U8;
};

struct Memory {
  kc::Space space = kc::Space::global;
  /// The parameter that a buffer or an argument is.
  uint32_t parameter = 0;
  /// Where any other memory starts, in bytes, within all the memory of its space.
  uint64_t start = 0;
  /// The size of a buffer's element, or of the whole of any other memory.
  uint64_t bits = 0;
  /// Every access starts and ends at a multiple of this many bits; 0 if there is none.
  uint64_t granule = 0;
};

/// One register that the launch fills in from a parameter.
struct Input {
  Register destination = 0;
  uint32_t parameter = 0;
  uint32_t offset = 0;
  /// 0 asks for the length of a buffer, or for word `offset - 1` of a tensor's shape.
  uint32_t bits = 0;
};

struct Code {
  std::vector<Instruction> instructions;
  /// A new frame: zero but for the constants.
  std::vector<uint64_t> frame;
  std::vector<Input> inputs;
  std::vector<Memory> memories;
  std::vector<Access> accesses;
  std::vector<Term> terms;
  std::vector<Bound> bounds;
  std::vector<uint8_t> tables;
  /// One for each of `memories`.
  std::vector<std::string> memoryNames;
  /// "file:line:col", and for each the source line with a caret under it, if known.
  std::vector<std::string> places;
  std::vector<std::string> excerpts;

  struct Shape {
    uint64_t sharedBytes = 0;
    uint64_t localBytes = 0;
    /// A free kernel runs as groups of one.
    std::array<uint32_t, 3> group = {1, 1, 1};
    uint32_t isGroupKernel = 0;
  } shape;

  std::string serialize() const;
  /// Fails on code that another version wrote.
  static std::optional<Code> deserialize(std::string_view bytes);
};

} // namespace kernelc::interpreter
