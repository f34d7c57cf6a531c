// What a node has come to in the IR. Only a Number exists at run time; the other kinds are records
// that IRGen resolves completely.

#pragma once

#include "kernelc/IR/Builder.h"
#include "kernelc/Sema/Checker.h"

namespace kernelc::irgen {

using namespace sema;
using mlir::Value;

struct List;
struct Place;
struct Tensor;

struct Operand {
  enum class Kind : std::uint8_t {
    Nothing,
    Number,   ///< A scalar, a vector or an enum: `constant`, or else `value`.
    List,     ///< An array, a struct or a vector of three lanes, part by part.
    Place,    ///< Memory that has not been read.
    View,     ///< A buffer or a part of one, of `value` elements; or a `tensor`.
    Matrix,   ///< A tile or an accumulator, which is passed by reference: `value`.
    Variable, ///< Number `variable` of the Variables, unread; or its lane with the index `lane`.
  };

  Kind kind = Kind::Nothing;
  unsigned variable = 0;
  Type type = nullptr;
  Value value;
  mlir::TypedAttr constant;
  List *list = nullptr;
  const Place *place = nullptr;
  const Tensor *tensor = nullptr;
  const Operand *lane = nullptr;

  bool is(Kind other) const { return kind == other; }
  /// Whether it is known while compiling, and so belongs to no block of the IR.
  bool isConstant() const;

  /// Of a constant bool.
  std::optional<bool> truth() const {
    auto flag = llvm::dyn_cast_if_present<mlir::BoolAttr>(constant);
    return flag ? std::optional(flag.getValue()) : std::nullopt;
  }

  /// Of a constant integer scalar.
  std::optional<__int128> integer() const {
    auto bits = llvm::dyn_cast_if_present<mlir::IntegerAttr>(constant);
    if (!bits || !type->isInteger())
      return std::nullopt;
    return type->isSigned() ? __int128(bits.getValue().getSExtValue())
                            : __int128(bits.getValue().getZExtValue());
  }
};

using Operands = SmallVector<Operand, 3>;

struct List {
  std::vector<Operand> parts;
  bool isConstant = true;
  /// The kc.table that holds a constant, in the routine with this number.
  Value table;
  unsigned tableRoutine = 0;
};

struct Place {
  Address address;
  /// Nothing can change it while its name is in scope, so it may be read later instead of copied.
  bool isStable = false;
};

/// A view of a kernel's tensor. Slices have no step, so a view has the parameter's strides.
struct Tensor {
  struct Axis {
    /// Which of the parameter's dimensions it runs along.
    unsigned dimension = 0;
    Value size;
  };

  /// The parameter's coordinates of the view's first element.
  Values first;
  SmallVector<Axis, 2> axes;
};

inline bool Operand::isConstant() const { return list ? list->isConstant : bool(constant); }

} // namespace kernelc::irgen
