// Decides which values can be written in place of their one use, and which can share a variable.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::shader {

class Liveness {
public:
  explicit Liveness(mlir::Operation *function);

  /// Whether `op` has one use, which can evaluate it instead: nothing between the two assigns a
  /// variable or, if the expression `readsMemory`, may write memory.
  bool canMoveToUse(mlir::Operation *op, bool readsMemory) const;

  /// Whether nothing reads `value` once `op` has run, even on a later trip round a loop.
  static bool diesIn(mlir::Value value, mlir::Operation *op);

private:
  /// Counts of what came earlier in an operation's block.
  struct Position {
    unsigned regions = 0;
    unsigned effects = 0;
  };
  llvm::DenseMap<mlir::Operation *, Position> positions;
};

/// Whether `op` does more than read memory and give a value.
bool hasEffect(mlir::Operation *op);

} // namespace kernelc::shader
