#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// The operation of a reduction. Votes are reductions of integers.
struct Combiner {
  kc::CollectiveKind kind;
  kc::Mode mode;

  mlir::Value apply(Builder &b, mlir::Value x, mlir::Value y) const;
  mlir::Value identity(Builder &b, mlir::Type type) const;

  /// Reduces each run of `length` lanes to one. Halving is the butterfly, seen from lane 0.
  mlir::Value reduceRuns(Builder &b, mlir::Value vector, unsigned length) const;
  /// The inclusive scan of each run of `length` lanes, in a subgroup's order.
  mlir::Value scanRuns(Builder &b, mlir::Value vector, unsigned length) const;
};

/// Moves the lanes of each run of `length` up by `distance`, and takes the rest from `filler`.
mlir::Value shiftRuns(Builder &b, mlir::Value vector, mlir::Value filler, unsigned length,
                      unsigned distance);

} // namespace kernelc
