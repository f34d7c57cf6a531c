// What Sema makes of one instance of a kernel or function. Every name has become the node that it
// stands for, every value has a type, and every conversion is written out.
//
// Statements are a tree. An expression is a list of nodes in the order that they run, each naming
// earlier ones as its operands, so that order is decided once, and a long sum needs no recursion:
//
//   y[i] += 1;   =>   %1 = Index y, i   %2 = Load %1   %3 = Binary + %2, u32 1   Store %1, %3

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/Sema/Builtins.h"
#include "kernelc/Sema/Types.h"

namespace kernelc::sema {

struct Instance;
struct Node;

using Code = ArrayRef<const Node *>;

struct Node {
  /// Each comment lists the operands.
  enum class Kind : std::uint8_t {
    Constant,  ///< None; it has `lanes`.
    Aggregate, ///< The elements or fields.
    Input,     ///< None: a parameter, what a loop counts with, or a result of an If.

    /// The first value of a scalar, a vector or an enum that can be assigned to. It is a place like
    /// those in memory, for Index, Load and Store, but never needs an address.
    Variable,
    Name, ///< A value that the user calls `name`.

    // Scalars and vectors. A scalar operand of a conversion is copied to each lane.
    Convert,
    Saturate,
    RawConvert,
    Bitcast,
    Unary,
    Binary,   ///< Two of one type.
    Logical,  ///< Left, and right, which `code` computes if it is needed.
    Select,   ///< A condition, then two of one type, which may be an aggregate.
    Vector,   ///< The lanes.
    Shuffle,  ///< Two vectors, then a constant for each lane.
    Lanewise, ///< The arguments of `builtin`; likewise the next one.
    AcrossLanes,
    Intrinsic, ///< The inputs of the IR's operation `number`; likewise the next one.
    RawIntrinsic,
    /// A condition, which decides whether `code` or `otherwise` runs. Then three for each result:
    /// the node that stands for it afterwards, and its value on each side, or null for zero.
    If,
    /// Two results, and then values. If inlining makes all of those constants, `code` computes the
    /// first result; if not, `otherwise` computes the second.
    IfConstant,
    /// An integer that, once calls are inlined, must be a constant from 0 to `number`. `name` says
    /// what it is for.
    RequireConstant,

    // Memory. An element or field stays unread until it is loaded.
    Local, ///< None: a new variable, tile or accumulator; likewise the next one.
    Shared,
    Part,        ///< An aggregate, whose field or element `number` this is.
    Index,       ///< A view, an array or a vector, and an integer.
    View,        ///< An array.
    Slice,       ///< A view, its begin or null, its end or null.
    Reinterpret, ///< A view.
    Length,      ///< A view.
    Load,        ///< The place of a scalar, a vector or an enum.
    Store,       ///< The place, the value.
    Zero,        ///< The place.
    Snapshot,    ///< An aggregate, which is copied if it is in memory that may change.
    Hold,        ///< The same, and one with an array is put in memory, to be indexed.
    Element,     ///< A tile or an accumulator, and the position of a loop over elements.
    TileElement, ///< A tile, a row and a column. It is read at once.

    // Tensors, of which `number` is a dimension. A flat view serves as a tensor that has one.
    Size,       ///< A tensor.
    Fix,        ///< A tensor and an index. Gives the other dimensions, or else the element.
    Narrow,     ///< A tensor, its begin or null, its end or null.
    Transposed, ///< A tensor or a tile.
    Position,   ///< None.
    LoadOr,     ///< A tensor or a view, an index for each dimension, and the other value.

    // Other work-items. The operands are the arguments of `builtin`.
    Id,
    Synchronize,
    Atomic,
    Reduce,
    Vote,
    Exchange,
    /// For a load or store: the matrix, a view, then rows, columns, row, column and stride. A
    /// store or a product has a `type` if the accumulator that it reads must first be converted.
    Tile,

    Call,  ///< The arguments of `callee`, with a place for one that is `inout`.
    Print, ///< The scalars for the format `name`; likewise the next one.
    Fail,
    Assert,   ///< The condition. `code` runs if it is false.
    Diagnose, ///< None: `diagnostic` is reported if this code turns out to be reachable.
  };

  Kind kind;
  /// Null if it gives nothing.
  Type type = nullptr;
  ArrayRef<const Node *> operands;
  Operator op = Operator::None;
  BuiltinId builtin = {};
  std::uint32_t number = 0;
  StringRef name;
  /// The bits of each lane.
  ArrayRef<std::uint64_t> lanes;
  Code code;
  Code otherwise;
  const Instance *callee = nullptr;
  const Diagnostic *diagnostic = nullptr;
  Range range;
  /// Counts from 0 in its arena.
  std::uint32_t id = 0;
  /// A Constant, or an Aggregate of constants. It is in no Code.
  bool isConstant = false;
};

struct Statement;
using Block = ArrayRef<const Statement *>;

struct Statement {
  enum class Kind : std::uint8_t {
    Evaluate,
    Declare, ///< The same, but later statements use its nodes.
    Nested,  ///< A block, or the arm that a constant condition chose.
    If,
    While,
    For,
    ForElements,
    Break,
    Continue,
    Return,
  };

  Kind kind;
  const Stmt *syntax = nullptr;
  /// Computes the nodes below. A `while` runs it before each iteration.
  Code code;
  /// The condition, the result, the matrix, or where a `for` begins.
  const Node *value = nullptr;
  const Node *end = nullptr;
  const Node *step = nullptr;
  const Node *counter = nullptr;
  /// 0 without `@stages`.
  unsigned stages = 0;
  Block body;
  Block otherwise;
  /// The Variables and `inout` parameters from outside that a loop may set.
  ArrayRef<const Node *> assigned;
};

/// A name in the parameters' types, and the first place where it stands.
struct NamedDimension {
  const Node *input = nullptr;
  unsigned parameter = 0;
  unsigned dimension = 0;
};

/// A kernel or function, checked for one list of generic arguments.
struct Instance {
  const Decl *decl = nullptr;
  /// "quantize<f32,bf16>", or "" if it is not generic. It is for people: two may read alike.
  std::string name;
  /// Set if it is called, and not inlined. Each instance has its own.
  std::string symbol;
  FloatMode mode = FloatMode::Precise;
  SmallVector<const Node *> parameters;
  SmallVector<NamedDimension, 0> dimensions;
  /// The sizes of a grid that is read from a buffer, and what computes them.
  SmallVector<const Node *, 0> grid;
  Code gridCode;
  Type result = nullptr;
  Block body;
  /// Set if some path has no `return`. That is an error unless the arguments rule the path out.
  const Diagnostic *missingReturn = nullptr;
};

// The rules that take both stages: Sema sees the plain cases, and IRGen those that show only once
// calls are inlined.
constexpr llvm::StringLiteral kNotConstant =
    "this is not a constant: it cannot be computed while compiling";
constexpr llvm::StringLiteral kViewOfRunTimeCondition =
    "which view a function returns cannot depend on a run-time condition";
constexpr llvm::StringLiteral kIndexOfAccumulator =
    "an accumulator's index is the variable of a loop over its elements, as in 'for at in sums { "
    "sums[at] *= scales[at]; }', even for a vector";
constexpr llvm::StringLiteral kIndexOfTile =
    "a tile's elements are reached in a loop over elements: as 't[at]', or to read any of them, as "
    "'t[row, column]'";
inline std::string whyNotAssignableInElementLoop(StringRef name) {
  return "a loop over elements cannot assign to '" + name.str() +
         "', which is declared outside it; use an accumulator or an atomic";
}

/// Owns the nodes and statements of one compilation.
class NodeArena {
public:
  /// Copies the operands too.
  const Node *add(Node node);
  /// `lanes` has the bits of each lane, or of one that they all share.
  const Node *constant(Type type, ArrayRef<std::uint64_t> lanes);
  const Statement *add(const Statement &statement) { return arena.make(statement); }
  const Diagnostic *keep(Diagnostic diagnostic) {
    return &diagnostics.emplace_back(std::move(diagnostic));
  }
  template <typename Container>
  auto copy(const Container &container) {
    return arena.copy(container);
  }
  StringRef save(StringRef text) { return arena.save(text); }

  std::uint32_t size() const { return count; }

private:
  Arena arena;
  std::deque<Diagnostic> diagnostics;
  std::uint32_t count = 0;
};

} // namespace kernelc::sema
