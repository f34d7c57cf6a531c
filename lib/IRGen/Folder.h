// Sema's evaluator. It generates a node's IR in scratch space, where the IR's own folders reduce
// it, and reads the constant back. So the language has no second arithmetic.

#pragma once

#include "Emitter.h"
#include "MathFunctions.h"

namespace kernelc::irgen {

class Folder final : public Evaluator {
public:
  /// The prelude, which `isLibrary`, cannot use the math functions that it defines.
  Folder(Emitter &emitter, bool isLibrary);

  const Node *evaluate(const Node &node, FloatMode mode) override;
  std::optional<Intrinsic> findIntrinsic(StringRef name) const override;

private:
  const Node *toNode(const Operand &constant);

  Emitter &e;
  mlir::OwningOpRef<kc::FuncOp> scratch;
  Routine routine;
  MathFunctions mathFunctions;
  /// Constants may share their parts.
  llvm::DenseMap<const List *, const Node *> aggregates;
};

} // namespace kernelc::irgen
