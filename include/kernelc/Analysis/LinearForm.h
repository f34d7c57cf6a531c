// An address as a sum of multiples of values, seen through additions and constant factors.

#pragma once

#include "kernelc/IR/Builder.h"

#include "llvm/ADT/MapVector.h"

namespace kernelc {

/// In bits. An index may wrap at 2^32 where this sum does not, so two equal forms are one address,
/// and two that differ by a small constant are not, but nothing follows from a large difference.
struct LinearForm {
  llvm::SmallMapVector<mlir::Value, int64_t, 4> terms;
  int64_t constant = 0;

  static LinearForm of(const Address &address);
  /// Of an i32, in its own units. It is right modulo 2^32, and each number in it fits an i32.
  static LinearForm of(mlir::Value value);

  void add(mlir::Value value, int64_t factor);
  /// Removes the term of `value`, and returns its factor or 0.
  int64_t take(mlir::Value value);
  bool hasSameTerms(const LinearForm &other) const;
  /// Computes the sum as an i32.
  mlir::Value build(Builder &b) const;
};

/// The loads, stores and atomics of `memory`, in program order.
llvm::SmallVector<kc::AccessOpInterface> accessesOf(mlir::Value memory);

} // namespace kernelc
