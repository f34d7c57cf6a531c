#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// Computes values ahead of the code that has them. It works on demand, since to hoist everything
/// that could be would only take registers. No operation may be erased while one is in use.
class Hoister {
public:
  /// For the values of `scope` and of what follows it. The copies go just before it.
  explicit Hoister(mlir::Operation *scope) : scope(scope) {}

  bool isInvariant(mlir::Value value) { return isInvariant(value, 0); }
  /// `value` must be invariant.
  mlir::Value hoist(mlir::Value value);
  Builder builder() const { return Builder(scope); }

private:
  bool isAvailable(mlir::Value value) const;
  bool isInvariant(mlir::Value value, unsigned depth);

  mlir::Operation *scope;
  llvm::DenseMap<mlir::Value, bool> invariant;
  llvm::DenseMap<mlir::Value, mlir::Value> copies;
};

/// Whether `value` is defined in a region of `op`.
inline bool isDefinedIn(mlir::Value value, mlir::Operation *op) {
  return op->isAncestor(value.getParentBlock()->getParentOp());
}

} // namespace kernelc
