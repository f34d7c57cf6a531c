// Shares the iterations of a loop among work-items, in runs that make wide accesses.

#pragma once

#include "Hoister.h"
#include "kernelc/ABI/Capabilities.h"

namespace kernelc {

/// The range is cut into a head that ends where memory is aligned, whole runs, and a tail. The runs
/// and then the tail's iterations go to the work-items in turn. The head goes to the last of them,
/// which have the least else to do.
struct Sharing {
  /// This work-item's number among the `size` that take part.
  mlir::Value rank;
  uint32_t size = 1;
  /// A power of two.
  uint32_t runLength = 1;
  /// Runs start where `counter + phase` is a multiple of `period`, which divides their length.
  mlir::Value phase;
  uint32_t period = 1;
  /// Whether a range of at most `size` iterations has no runs.
  bool spreadsShortRanges = false;
  /// Whether the whole group reaches the loop together, and agrees on its range.
  bool isUniform = true;
};

/// The run length that gives these loops 16-byte accesses, or 1 if they would gain nothing.
uint32_t chooseRunLength(llvm::ArrayRef<mlir::scf::ForOp> loops, const Capabilities &capabilities);

/// Sets the phase so that runs are aligned for one access of the loops, a store if possible. The
/// phase is computed by `hoister`, from values for which `isAgreed` holds.
void choosePhase(Sharing &sharing, llvm::ArrayRef<mlir::scf::ForOp> loops, Hoister &hoister,
                 llvm::function_ref<bool(mlir::Value)> isAgreed);

/// Writes this work-item's share of `loop` at `b`, and returns its results. `loop` is only read.
Values writeShare(Builder &b, mlir::scf::ForOp loop, const Sharing &sharing,
                  const Capabilities &capabilities);

} // namespace kernelc
