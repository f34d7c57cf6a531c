// Changes to scf operations that several passes need.

#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// An operation like `op` with other operands and results, which takes over its regions. `op` stays
/// for the caller to erase.
mlir::Operation *rebuild(mlir::Operation *op, mlir::ValueRange operands, mlir::TypeRange types);

/// Replaces an scf operation by one that also carries `initial`, after the values that it carries
/// already. `advance(block, values)` gets them as they enter each block, and returns them as they
/// leave it. Returns the new operation, whose last results they are.
mlir::Operation *carryThrough(mlir::Operation *op, mlir::ValueRange initial,
                              llvm::function_ref<Values(mlir::Block &, mlir::ValueRange)> advance);

/// Replaces a counted loop by a `while` that does the same.
mlir::scf::WhileOp toWhileLoop(mlir::scf::ForOp loop);

/// Moves all of `block` but its terminator to just before `position`, and returns what it yielded.
Values spliceBefore(mlir::Operation *position, mlir::Block &block, mlir::ValueRange arguments = {});

/// Whether `op` can run where it was not asked to: it is one instruction, with no effect.
bool canSpeculate(mlir::Operation *op);
/// Moves what computes `value` up to just before `position`, if it can.
bool makeAvailable(mlir::Value value, mlir::Operation *position);
/// A load from memory that nothing writes.
bool isReadOnlyLoad(mlir::Operation *op);

/// The size of all the local arrays in `root`.
uint64_t localBytesOf(mlir::Operation *root);

/// Whether `holds` for `root`, or for any operation in it.
inline bool containsIf(mlir::Operation *root, llvm::function_ref<bool(mlir::Operation *)> holds) {
  auto visit = [&](mlir::Operation *op) {
    return holds(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return root->walk(visit).wasInterrupted();
}

template <typename... Ops>
bool contains(mlir::Operation *root) {
  return containsIf(root, llvm::IsaPred<Ops...>);
}

/// The operations of one kind in `root`, inner ones first, as a list that survives rewriting.
template <typename Op>
llvm::SmallVector<Op> collect(mlir::Operation *root) {
  llvm::SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

inline void replace(mlir::Operation *op, mlir::ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

} // namespace kernelc
