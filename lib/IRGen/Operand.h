// What an expression stands for while its IR is being generated. Only a Number exists at run time;
// the other kinds are records that the front end resolves completely.

#pragma once

#include "Types.h"
#include "kernelc/IR/Builder.h"

#include <functional>

namespace kernelc::frontend {

using mlir::Value;

struct Builtin;
struct Function;
struct List;
struct Literal;
struct Place;

struct Operand {
  enum class Kind : std::uint8_t {
    Nothing,  ///< What a function without a result gives.
    Number,   ///< A scalar or vector: `constant`, or else `value`.
    Literal,  ///< A scalar that has no type yet.
    List,     ///< An array or struct, part by part. An array literal may have no type yet.
    Place,    ///< Memory that has not been read.
    View,     ///< A buffer or a part of one, of `value` elements.
    Matrix,   ///< A tile or an accumulator, which is passed by reference: `value`.
    Type,     ///< `type` itself.
    Function, ///< Something to call.
  };

  Kind kind = Kind::Nothing;
  /// It comes from a float literal that lost digits in becoming an `f32`, which nobody asked for.
  bool hasLostDigits = false;
  /// Where an error about this operand points.
  Position position;
  Type type = nullptr;
  Value value;
  mlir::TypedAttr constant;
  Literal *literal = nullptr;
  List *list = nullptr;
  const Place *place = nullptr;
  const Function *function = nullptr;

  static Operand ofType(Type type) { return {.kind = Kind::Type, .type = type}; }

  bool is(Kind other) const { return kind == other; }
  /// Whether this is data of a known type, in memory or not.
  bool hasType() const { return type && kind != Kind::Type && kind != Kind::Matrix; }
  /// Whether it is known while compiling, and so belongs to no block of the IR.
  bool isConstant() const;
  /// Of a constant bool.
  std::optional<bool> truth() const;
  /// Of a constant integer scalar.
  std::optional<__int128> integer() const;
  /// "'f32'", "an integer literal", "the type 'f32'" and so on.
  std::string describe() const;
};

using Operands = SmallVector<Operand, 2>;

/// Arithmetic on literals waits until the context has supplied a type, and then happens in that
/// type like any other. So `(1 << n) - 1` is as wide as what it meets.
struct Literal {
  bool isFloat = false;
  /// False if it involves a run-time shift count or condition.
  bool isConstant = true;
  /// A single number, perhaps negated.
  bool isPlain = false;
  /// The range of the integers in it, which must all fit the type.
  __int128 lowest = 0;
  __int128 highest = 0;
  /// Whether a float in it is too large for f32.
  bool needsF64 = false;
  /// Where a division of integers in it drops a remainder.
  std::optional<Position> truncation;
  /// A plain float, rounded from its digits to each type.
  float asF32 = 0;
  double asF64 = 0;
  /// Unless it is plain.
  std::function<Value(Type)> evaluate;
  /// Constants may share their parts, and would otherwise take exponential time.
  std::map<Type, mlir::TypedAttr> results;
};

struct List {
  std::vector<Operand> parts;
  bool isConstant = true;
  /// The kc.table that holds a constant, in the routine with this number.
  Value table;
  unsigned tableRoutine = 0;
};

struct Place {
  Address address;
  bool isWritable = false;
  /// Nothing can change it while its name is in scope, so it may be read later instead of copied.
  bool isStable = false;
};

struct Function {
  StringRef name;
  /// One of these three.
  const Decl *decl = nullptr;
  const Builtin *builtin = nullptr;
  const Function *wrapped = nullptr;
  /// The generic arguments that were written out.
  Operands generics;
  /// The signature through which a generic parameter calls `wrapped`.
  SmallVector<Type> parameters;
  Type result = nullptr;
};

std::string toString(__int128 value);

} // namespace kernelc::frontend
