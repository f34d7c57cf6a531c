// The syntax tree. Nodes live in an arena, and their strings point into the source text.
//
// Types are expressions too, since only name lookup can tell what `N` is in `f<N>(x)`.

#pragma once

#include "kernelc/Syntax/Diagnostic.h"

#include "llvm/Support/Allocator.h"

namespace kernelc {
enum class FloatMode : std::uint8_t;
} // namespace kernelc

namespace kernelc::syntax {

// clang-format off
enum class Operator : std::uint8_t {
  None, Add, Sub, Mul, Div, Rem, Shl, Shr, And, Or, Xor, Eq, Ne, Lt, Le, Gt, Ge,
  LogicalAnd, LogicalOr, Negate, Not, Complement,
};
// clang-format on

StringRef spellingOf(Operator op);
inline bool isComparison(Operator op) { return op >= Operator::Eq && op <= Operator::Ge; }
inline bool isLogical(Operator op) {
  return op == Operator::LogicalAnd || op == Operator::LogicalOr;
}
inline bool isShift(Operator op) { return op == Operator::Shl || op == Operator::Shr; }

struct Expr {
  /// Each comment lists the operands.
  enum class Kind : std::uint8_t {
    Integer,
    Float,
    Bool,
    String,
    Name,              ///< Its generic arguments.
    Unary,             ///< The operand.
    Binary,            ///< Left, right.
    Call,              ///< The callee's Name, then the arguments.
    Index,             ///< Base, index.
    Slice,             ///< Base, begin, end. A bound that is left out is null.
    Subscripts,        ///< Base, then two or more indices and Ranges.
    Range,             ///< Begin, end. A bound that is left out is null.
    Tuple,             ///< Two or more values, or types.
    Member,            ///< Base.
    If,                ///< The condition, then the two values.
    ArrayLiteral,      ///< The elements.
    StructLiteral,     ///< The type's Name, then a FieldValue for each field.
    FieldValue,        ///< The value.
    ArrayType,         ///< Count, element.
    BufferType,        ///< Element.
    MutableBufferType, ///< Element.
    TensorType,        ///< The sizes, then the element. `[n]T` is parsed as an ArrayType.
    MutableTensorType, ///< The same.
    FunctionType,      ///< The result or null, then the parameters.
  };

  Kind kind;
  Operator op = Operator::None;
  /// Counts from 0 in its arena, so that later stages can keep tables beside the tree.
  std::uint32_t id = 0;
  Range range;
  /// The whole expression as written.
  StringRef text;
  /// A name, a field, a number's digits without underscores, or a string's contents. A name from a
  /// file that is imported `as dense` is one Name, "dense.matmul".
  StringRef name;
  ArrayRef<const Expr *> operands;

  const Expr &operator[](size_t index) const { return *operands[index]; }
  bool isPlainName() const { return kind == Kind::Name && operands.empty(); }
};

/// The text of `expr` without comments or line breaks.
std::string oneLine(const Expr &expr);

/// A parameter, a field, an enum's case, or a generic parameter, which has no type if it stands for
/// one.
struct Binding {
  Range range;
  StringRef name;
  const Expr *type = nullptr;
  const Expr *defaultValue = nullptr;
  bool isInOut = false;
};

struct Stmt;
using Statements = ArrayRef<const Stmt *>;

/// An arm of a `match`.
struct Arm {
  Range range;
  /// None for `_`.
  ArrayRef<const Expr *> values;
  Statements body;
};

struct Stmt {
  // clang-format off
  enum class Kind : std::uint8_t {
    Let, Var, Shared, Const, Alias, Assign, Call, Block, If, ConstIf, Match, While, For,
    ForElements, Break, Continue, Return,
  };
  // clang-format on

  Kind kind;
  /// Of a compound assignment.
  Operator op = Operator::None;
  bool isUnrolled = false;
  /// `for i in group(a..b)`.
  bool isOfGroup = false;
  /// Whether a loop has a `break` of its own, and a `return` anywhere inside.
  bool hasBreak = false;
  bool hasReturn = false;
  std::uint32_t id = 0;
  Range range;
  /// The first such `break` or `return`.
  Range exit;
  /// What a declaration or a `for` declares.
  StringRef name;
  /// What `let (a, b)` or `var (a, b)` declares instead.
  ArrayRef<Binding> parts;
  const Expr *type = nullptr;
  const Expr *target = nullptr;
  /// The initial, assigned or returned value; the condition; what is matched; where a `for` begins,
  /// or its accumulator.
  const Expr *value = nullptr;
  const Expr *end = nullptr;
  const Expr *step = nullptr;
  const Expr *stages = nullptr;
  Statements body;
  Statements otherwise;
  ArrayRef<Arm> arms;
};

struct Decl {
  enum class Kind : std::uint8_t { Kernel, Function, Struct, Enum, Const, Alias };

  Kind kind;
  /// It has a syntax error, so nothing but its name and kind can be relied on.
  bool isBroken = false;
  /// Only its own file can name it.
  bool isPrivate = false;
  /// Of the name.
  Range range;
  /// Of all of it, with its attributes.
  Range extent;
  StringRef name;
  ArrayRef<Binding> generics;
  /// Or a struct's fields, or an enum's cases.
  ArrayRef<Binding> parameters;
  /// A function's result, a constant's declared type, or what an alias stands for.
  const Expr *type = nullptr;
  const Expr *value = nullptr;
  Statements body;
  /// Of the closing brace.
  Range end;

  std::optional<FloatMode> mode;
  bool isNoInline = false;
  bool isUnchecked = false;
  /// A kernel whose body launches others.
  bool isRecipe = false;
  /// A kernel that only recipes launch.
  bool isInternal = false;
  ArrayRef<const Expr *> group;
  ArrayRef<const Expr *> grid;
  ArrayRef<const Expr *> requirements;
};

class Arena {
public:
  template <typename T>
  T *make(T node) {
    static_assert(std::is_trivially_destructible_v<T>);
    return new (allocator) T(node);
  }
  template <typename Range>
  auto copy(const Range &range) {
    return ArrayRef(range).copy(allocator);
  }
  StringRef save(StringRef text) { return text.copy(allocator); }

  /// The next ids.
  std::uint32_t expressionCount = 0;
  std::uint32_t statementCount = 0;

private:
  llvm::BumpPtrAllocator allocator;
};

struct Import {
  Range range;
  StringRef path;
  /// What follows `as`; empty for a plain import.
  StringRef name;
  /// The file that was read, if one was.
  std::uint32_t file = Range::kNoFile;
};

struct Comment {
  Range range;
  /// With its `//`, or its `/*` and `*/`.
  StringRef text;
};

struct FileSyntax {
  std::vector<Import> imports;
  std::vector<const Decl *> declarations;
  /// Top-level calls of `static_assert`.
  std::vector<const Expr *> assertions;
  std::vector<Comment> comments;
  /// An error hid a declaration's name or an import, so a name may seem unknown that is not.
  bool isIncomplete = false;
};

} // namespace kernelc::syntax
