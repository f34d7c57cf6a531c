// Decides which values a stretch of exact arithmetic must check, so that each of its operations
// stays where the device promises IEEE's result.
//
// Each `admit` makes one operation safe if all checks pass. So the first value that the hardware
// gets wrong comes after a check that fails on a right one, and what follows it does not matter.

#pragma once

#include "Bounds.h"
#include "kernelc/IR/Builder.h"

#include "llvm/ADT/MapVector.h"

namespace kernelc {

class Checks {
public:
  /// With `keepsSpecials`, sums and products of infinities and NaNs are right, and may overflow.
  explicit Checks(bool keepsSpecials) : keepsSpecials(keepsSpecials) {}

  /// What holds if all checks so far pass.
  Bounds boundsOf(mlir::Value value) const;
  void setBounds(mlir::Value value, const Bounds &bounds) { known[value] = bounds; }

  void admitSum(mlir::Value a, mlir::Value b);
  /// x - x, which is zero whether or not x is flushed.
  void admitCancellation(mlir::Value x);
  void admitProduct(mlir::Value a, mlir::Value b);
  /// Whether one factor would often fail a fixed limit, so that the two are better checked
  /// together.
  bool isLopsided(mlir::Value a, mlir::Value b) const;
  /// All that a product needs, but that it is not too small.
  void admitFactors(mlir::Value a, mlir::Value b);
  void admitFused(mlir::Value a, mlir::Value b, mlir::Value c);
  void admitQuotient(mlir::Value a, mlir::Value b);
  void admitRoot(mlir::Value x);
  /// For a caller that relies on a magnitude of at most 2^exponent.
  void admitUpTo(mlir::Value x, int exponent);
  /// A check that the caller has written, on the copies.
  void failIf(mlir::Value condition) { written.push_back(condition); }

  /// Whether any check fails, given the copy of each value that is to be tested.
  mlir::Value anyFails(Builder &builder, const mlir::IRMapping &copies) const;

private:
  struct Factor {
    mlir::Value value;
    Side side;
  };

  /// Checks `value` against `aim`, if it may reach further than `most`.
  void limit(mlir::Value value, Side side, int most, int aim);
  /// The same for the sum of two reaches, and for each alone.
  void limitTogether(Factor first, Factor second, int most, int aim);
  void limitPlaces(mlir::Value term);
  void exclude(mlir::Value value, bool Bounds::*possibility);

  bool keepsSpecials;
  llvm::DenseMap<mlir::Value, Bounds> known;
  llvm::MapVector<mlir::Value, Bounds> required;
  Values written;
};

} // namespace kernelc
