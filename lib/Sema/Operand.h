// What an expression stands for while it is being checked. Only a Value or a Place has a node. The
// other kinds never reach the typed tree.

#pragma once

#include "kernelc/Sema/Tree.h"

#include "llvm/ADT/APFloat.h"

#include <functional>

namespace kernelc::sema {

struct Builtin;
struct Function;
struct List;
struct Literal;

struct Operand {
  enum class Kind : std::uint8_t {
    Nothing,  ///< What a function without a result gives, or `_`.
    Value,    ///< Data, a view, a tile or an accumulator.
    Place,    ///< A variable, data in memory, or a part of a value, that has not been read.
    Literal,  ///< A scalar that has no type yet.
    List,     ///< An array or tuple literal that has no type yet.
    Type,     ///< `type` itself.
    Function, ///< Something to call.
  };

  Kind kind = Kind::Nothing;
  bool isWritable = false;
  /// It is, or is a view of, memory that only this work-item has. A parameter may be so unawares.
  bool isLocal = false;
  /// It comes from a float literal that lost digits in becoming an `f32`, which nobody asked for.
  bool hasLostDigits = false;
  /// Where an error about this operand points.
  Range range;
  Type type = nullptr;
  const Node *node = nullptr;
  Literal *literal = nullptr;
  const List *list = nullptr;
  const Function *function = nullptr;

  static Operand ofType(Type type, Range range = {}) {
    return {.kind = Kind::Type, .range = range, .type = type};
  }

  bool is(Kind other) const { return kind == other; }
  bool isLiteral() const { return kind == Kind::Literal; }
  /// Whether this is data or a view of a known type, in memory or not.
  bool hasType() const { return type && kind != Kind::Type && !type->isMatrix(); }
  /// A scalar or vector that has been read.
  bool isNumber() const { return kind == Kind::Value && type->isNumber(); }
  bool isView() const { return kind == Kind::Value && type->isView(); }
  bool isTensor() const { return kind == Kind::Value && type->isTensor(); }
  bool isMatrix() const { return kind == Kind::Value && type->isMatrix(); }
  bool isConstant() const;
  /// Of a constant bool.
  std::optional<bool> truth() const;
  /// Of a constant integer scalar.
  std::optional<__int128> integer() const;
  /// "'f32'", "an integer literal", "the type 'f32'" and so on.
  std::string describe() const;

  Operand at(Range place) const {
    Operand moved = *this;
    moved.range = place;
    return moved;
  }
};

using Operands = SmallVector<Operand, 2>;

/// A literal has no type until it is used, so arithmetic on literals is kept as a function from a
/// type to a value. That makes `(1 << n) - 1` as wide as what it meets.
struct Literal {
  bool isFloat = false;
  /// The shift counts, exponents and conditions in it that are no constants.
  SmallVector<const Node *, 0> unknowns;
  /// A single number, perhaps negated.
  bool isPlain = false;
  /// Whether a float in it is too large for f32.
  bool needsF64 = false;
  /// The range of the integers in it, which must all fit the type.
  __int128 lowest = 0;
  __int128 highest = 0;
  /// Where a division of integers in it drops a remainder.
  std::optional<Range> truncation;
  /// A plain float, rounded from its digits to each type.
  float asF32 = 0;
  double asF64 = 0;
  /// Unless it is plain.
  std::function<Operand(Type)> evaluate;
  /// Constants may share their parts, and would otherwise take exponential time.
  std::map<Type, const Node *> results;

  bool isConstant() const { return unknowns.empty(); }
  void dependOn(const Operand &operand) {
    if (!operand.isConstant())
      unknowns.push_back(operand.node);
  }
};

struct List {
  std::vector<Operand> parts;
  bool isConstant = true;
  bool isTuple = false;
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

const llvm::fltSemantics &semanticsOf(Scalar scalar);
/// The value of a constant float scalar.
std::optional<llvm::APFloat> floatOf(const Node *node);

} // namespace kernelc::sema
