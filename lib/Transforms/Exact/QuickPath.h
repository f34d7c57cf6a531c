// Copies a stretch of exact f32 arithmetic as the hardware's own, with the checks that tell whether
// the copy can be believed.

#pragma once

#include "Checks.h"

namespace kernelc {

/// Whether `op` is exact arithmetic on one f32.
bool isExactF32(mlir::Operation *op);
/// The same, of a kind that has a quick form.
bool hasQuickForm(mlir::Operation *op);

/// Whether `op` is a step of a subgroup's reduction, which may run again if all threads do so.
bool isExchange(mlir::Operation *op);
/// This thread's own value, if `received` is what such a step gives of another's; otherwise null.
mlir::Value sentByExchange(mlir::Value received);

class QuickPath {
public:
  /// `positiveZeros` are values that are never -0.
  QuickPath(Builder &builder, const Capabilities &capabilities,
            const llvm::DenseSet<mlir::Value> &positiveZeros);

  /// `op` has a quick form, or else can run on any operands.
  void add(mlir::Operation *op);
  /// The copy of a value, right in every bit unless a check fails.
  mlir::Value resultFor(mlir::Value original);
  /// Where threads exchange values, it is the same for a whole subgroup.
  mlir::Value anyCheckFails();

private:
  mlir::Value copyArithmetic(kc::MathOp op);
  mlir::Value copyPower(kc::MathOp difference);
  void copyOther(mlir::Operation *op);
  mlir::Value bare(kc::MathKind kind, mlir::ValueRange inputs);
  mlir::Value routine(llvm::StringRef name, mlir::ValueRange inputs,
                      llvm::ArrayRef<int64_t> generics = {});
  /// A word whose top bit is the true sign of a value. That of a sum is all of its bits.
  mlir::Value signOf(mlir::Value original);
  mlir::Value signOfArithmetic(kc::MathOp op);

  Builder &builder;
  const Capabilities &capabilities;
  const llvm::DenseSet<mlir::Value> &positiveZeros;
  Checks checks;
  mlir::IRMapping copies;
  /// The values whose copy, if it is zero, may have the wrong sign.
  llvm::DenseSet<mlir::Value> unsettled;
  llvm::DenseMap<mlir::Value, mlir::Value> signs;
  bool hasExchange = false;
};

} // namespace kernelc
