// Computes `exp`, `sin` and the other math functions of constants. Only the prelude defines them,
// so this runs the prelude's own routine for mode `exact`, folding one operation after another.

#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc::irgen {

class MathFunctions {
public:
  /// Null unless every input is a constant and the context has a library of routines.
  mlir::TypedAttr evaluate(kc::MathKind kind, mlir::ValueRange inputs);

private:
  using Constants = llvm::SmallVector<mlir::Attribute, 4>;
  /// Nothing if some operation does not fold.
  using Results = std::optional<Constants>;

  mlir::TypedAttr evaluate(kc::MathKind kind, mlir::Type type,
                           llvm::ArrayRef<mlir::Attribute> inputs);
  kc::FuncOp routineFor(kc::MathKind kind, mlir::Type scalar);
  /// Gives the operands of the block's terminator.
  Results run(mlir::Block &block, llvm::ArrayRef<mlir::Attribute> arguments);
  Results run(mlir::Operation &op);
  Results run(mlir::scf::ForOp loop);
  Results run(mlir::scf::WhileOp loop);
  Results fold(mlir::Operation &op);
  Constants constantsOf(mlir::ValueRange operands) const;

  mlir::OwningOpRef<mlir::ModuleOp> module;
  llvm::DenseMap<std::pair<kc::MathKind, mlir::Type>, kc::FuncOp> routines;
  /// No routine calls itself, so each value has one current constant.
  llvm::DenseMap<mlir::Value, mlir::Attribute> values;
};

} // namespace kernelc::irgen
