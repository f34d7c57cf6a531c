// What each kc.math operation is like.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::kc {

struct MathInfo {
  unsigned arity = 0;
  bool onFloats = false;
  /// The result is i1, lane by lane.
  bool isPredicate = false;
  /// It reads its integer operands as signed.
  bool isSigned = false;
  /// The last operand is a shift count or an exponent, and not a number like the first.
  bool takesCount = false;
  /// An integer quotient or remainder.
  bool isDivision = false;
  /// The `raw` form may trap, if its second operand is 0.
  bool mayTrap = false;
  /// Not worth running where its result may go unused: it can become a long routine that reads a
  /// table.
  bool isExpensive = false;
  /// lib/Prelude/Math defines its result.
  bool isMathFunction = false;
  /// The same operation on unsigned integers. Where there is none, the operation itself.
  MathKind unsignedTwin = {};
};

const MathInfo &infoOf(MathKind kind);

} // namespace kernelc::kc
