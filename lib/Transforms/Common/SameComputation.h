#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// For a hash table in which operations that compute the same from the same are one key.
struct SameComputation : llvm::DenseMapInfo<mlir::Operation *> {
  using Equivalence = mlir::OperationEquivalence;

  static unsigned getHashValue(const mlir::Operation *op) {
    return Equivalence::computeHash(const_cast<mlir::Operation *>(op), Equivalence::directHashValue,
                                    Equivalence::ignoreHashValue, Equivalence::IgnoreLocations);
  }
  static bool isEqual(const mlir::Operation *a, const mlir::Operation *b) {
    if (a == b)
      return true;
    if (a == getEmptyKey() || a == getTombstoneKey() || b == getEmptyKey() ||
        b == getTombstoneKey())
      return false;
    return Equivalence::isEquivalentTo(const_cast<mlir::Operation *>(a),
                                       const_cast<mlir::Operation *>(b),
                                       Equivalence::IgnoreLocations);
  }
};

} // namespace kernelc
