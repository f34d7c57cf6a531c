// An scf.if whose results are not known until both arms have been generated: they are the variables
// that the arms assign.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

class Branch {
public:
  /// `condition` is no constant.
  Branch(Emitter &e, const Operand &condition);

  /// Adds to the end of an arm.
  void extend(bool arm, llvm::function_ref<void()> body);
  bool alwaysExits(bool arm) { return valueIn(arm, e.frame->isLive).truth() == false; }

  /// Gives each variable that an arm changed its value after the branch.
  void finish();
  /// Instead of that, for a branch with one arm: if it only computes variable `index`, and cheaply,
  /// this runs it unconditionally and gives that value.
  std::optional<Operand> speculate(bool arm, unsigned index);

private:
  mlir::Block *blockOf(bool arm) { return arm ? op.thenBlock() : op.elseBlock(); }
  Variables::Changes &changesOf(bool arm) { return changes[arm ? 1 : 0]; }
  Operand valueIn(bool arm, unsigned index);
  /// The value of two Numbers after the branch, if that needs no result of it.
  std::optional<Operand> mergeDirectly(const Operand &first, const Operand &second);

  Emitter &e;
  Operand condition;
  mlir::scf::IfOp op;
  std::array<Variables::Changes, 2> changes;
};

} // namespace kernelc::irgen
