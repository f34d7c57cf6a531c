// Turns control flow into predicates, so that the whole group reaches certain operations.
//   if c { a; wanted; b }   =>   if c { a }; wanted; if c { b }

#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// In each function, `active` says whether the code would have run, and is null for "always".
struct Predication {
  /// The operations to be reached whatever the predicate is.
  bool (*isWanted)(mlir::Operation *op);
  /// Replaces a loop that holds some, and whose trips are not constant.
  void (*flattenLoop)(const Predication &self, mlir::scf::WhileOp loop, mlir::Value active);

  /// Takes a branch or a loop that holds a wanted operation.
  void flatten(mlir::Operation *op, mlir::Value active) const;
  /// What does not run gives zeros.
  void predicate(mlir::Block &block, mlir::Value active) const;
};

Values zerosLike(Builder &b, mlir::TypeRange types);

} // namespace kernelc
