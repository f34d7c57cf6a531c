// Checks the subject and the values of a `match`, which Statements.cpp turns into `if`s.

#pragma once

#include "Context.h"

namespace kernelc::sema {

class Match {
public:
  /// Fails unless each value of the subject has exactly one arm.
  Match(Context &c, const Stmt &stmt);

  /// The arm that runs, if the subject is a constant.
  std::optional<size_t> knownArm() const;
  /// Whether the subject has one of the values of these arms, of which none is the last.
  Operand isInArms(size_t begin, size_t end) const;

private:
  __int128 evaluate(const Expr &syntax) const;
  std::string spell(__int128 value) const;
  void requireExhaustive(const Stmt &stmt) const;

  Context &c;
  /// As the user gave it, and the integer that is compared.
  Type type = nullptr;
  Operand subject;
  /// What `type` can hold: for an enum, its cases.
  __int128 lowest = 0;
  __int128 count = 0;
  std::vector<SmallVector<__int128, 1>> valuesByArm;
  std::map<__int128, Range> seen;
};

} // namespace kernelc::sema
