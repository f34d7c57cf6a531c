// Decides where the work-items wait for warpgroup products.
//
// A product runs on while the threads do other things, until something needs its sums or may change
// its tiles. Products finish in order, so each wait lets the later ones run on. In a loop that a
// producer feeds, the last products of a trip overlap the start of the next.

#pragma once

#include "Warpgroups.h"

namespace kernelc::tiles {

/// A stage of tiles that goes back to the producer once nothing reads it.
struct Release {
  /// The last operation of its block that reads the stage, or has one that does.
  mlir::Operation *after;
  /// If that block is the body of this loop, the stage may go back during the next trip.
  mlir::scf::ForOp loop;
  /// Gets the condition under which there is a stage to give back, or null, and whether the
  /// work-items have since moved on to the next.
  std::function<void(Builder &, mlir::Value condition, bool isPrevious)> emit;
};

/// A product that runs on into the next trip keeps its left operand, in `spareRegisters`.
void scheduleProducts(const Group &group, llvm::ArrayRef<Release> releases,
                      unsigned spareRegisters);

} // namespace kernelc::tiles
