// Copies several iterations of a loop as straight code, with all their loads first. A GPU does not
// run ahead of a load whose value it needs, so only then are the loads in flight together.

#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// One iteration. Its counter is the sum of the terms and the constant, which must not wrap; they
/// stay apart in the addresses.
struct Iteration {
  llvm::SmallVector<std::pair<mlir::Value, uint32_t>, 2> terms;
  uint32_t constant = 0;
  /// If this is false the iteration touches no memory and changes nothing. Null if it always runs.
  mlir::Value runs;
};

class Batch {
public:
  explicit Batch(mlir::scf::ForOp loop);

  /// The loads that can go first.
  llvm::ArrayRef<kc::LoadOp> loads() const { return earlyLoads; }

  /// Returns the carried values as the last iteration leaves them.
  Values write(Builder &b, llvm::ArrayRef<Iteration> iterations, mlir::ValueRange carried) const;

private:
  bool canGoFirst(kc::LoadOp load) const;

  mutable mlir::scf::ForOp loop;
  bool hasCooperation;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<kc::AccessOpInterface>> writes;
  llvm::SmallVector<kc::LoadOp> earlyLoads;
  /// Those loads and what they need. The loads of a stage need the values of the stage before.
  llvm::SmallVector<llvm::SmallVector<mlir::Operation *>, 2> stages;
  llvm::SmallVector<mlir::Operation *> rest;
};

} // namespace kernelc
