// A copy of a loop for the common case, and a test ahead of it that says when it is right.

#pragma once

#include "Intervals.h"

namespace kernelc {

/// Marks a load whose address is in range for every lane, whether or not that lane is running.
constexpr llvm::StringLiteral kInRangeAttr = "kc.in_range";

struct FastPath {
  /// It has no bounds check that the test settles. In its addresses, the counter of a loop that
  /// starts at 0 is a term of its own, and what neighbours differ by is in the offset.
  mlir::scf::ForOp loop;
  /// Null if there is nothing to test.
  mlir::Value condition;

  unsigned tests = 0;
  /// The bounds checks that went, and those of them in an inner loop or in a branch.
  unsigned checks = 0, checksInLoops = 0, checksInBranches = 0;
  /// The clamps and divisions that went.
  unsigned edges = 0;
};

/// For the iterations of `loop` whose counter is in `counter`. Puts the test and the copy at `b`.
FastPath makeFastPath(Builder &b, mlir::scf::ForOp loop, Interval counter);

/// The same, for a loop over work-items of which `lanes` run at once. It also assumes that none of
/// their indices is clamped, and that they lie in one row where they divide by its length.
FastPath makeFastPath(Builder &b, mlir::scf::ForOp loop, mlir::Value first, unsigned lanes);

/// A copy of `loop`, at `b`, that counts from 0 to `count` and adds `origin` to its counter.
mlir::scf::ForOp copyFromZero(Builder &b, mlir::scf::ForOp loop, mlir::Value origin,
                              mlir::Value count);

/// How many iterations `loop` has.
mlir::Value countOf(Builder &b, mlir::scf::ForOp loop);

} // namespace kernelc
