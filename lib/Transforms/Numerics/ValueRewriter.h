// The common half of each pass that changes how values of some types are held. Such a value becomes
// a list of parts: its lanes, its words, or just itself in another type. This class carries the
// parts through control flow and calls, and a pass says what each other operation does to them.

#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// Makes a copy of `op`, which has no regions and at most one result, with other operands and
/// another result type, and folds it. Returns the result, if there is one.
mlir::Value remake(Builder &builder, mlir::Operation *op, mlir::ValueRange operands,
                   mlir::Type type);

class ValueRewriter {
public:
  explicit ValueRewriter(mlir::ModuleOp module)
      : builder(module.getContext(), module.getLoc()), module(module) {}
  virtual ~ValueRewriter() = default;

  void run();

protected:
  /// A value is held as `count` parts of one type.
  struct Shape {
    mlir::Type part;
    unsigned count = 1;
  };

  /// `{type}` for a type that the pass leaves alone.
  virtual Shape shapeOf(mlir::Type type) const = 0;
  /// The parts of the result of `op`, which uses or makes a value whose type changes. If this gives
  /// nothing, `op` stays as it is, between a `join` of its operands and a `split` of its result.
  virtual std::optional<Values> rewrite(mlir::Operation *op) = 0;
  virtual Values split(mlir::Value whole) = 0;
  virtual mlir::Value join(mlir::ValueRange parts, mlir::Type type) = 0;

  bool changes(mlir::Type type) const { return shapeOf(type).part != type; }
  Values partsOf(mlir::Value value) const;
  mlir::Value onlyPartOf(mlir::Value value) const { return partsOf(value).front(); }
  /// Applies `op` to the first parts of its operands, then to the second, and so on. An operand
  /// with one part serves every time.
  Values partByPart(mlir::Operation *op);
  /// Whether `op` only moves lanes about, so that it works on lanes of any type.
  static bool movesLanes(mlir::Operation *op);

  /// Inserts before the operation in hand.
  Builder builder;

private:
  void visit(mlir::Block &block);
  void visit(mlir::Operation *op);
  void rebuild(mlir::Operation *op);
  void keep(mlir::Operation *op);
  void splitKept(mlir::ValueRange values);
  void assign(mlir::ValueRange wholes, mlir::ValueRange flatParts);
  bool anyChanges(mlir::TypeRange types) const;
  llvm::SmallVector<mlir::Type> partTypes(mlir::TypeRange types) const;

  mlir::ModuleOp module;
  llvm::DenseMap<mlir::Value, Values> parts;
  /// The values that have parts but still exist as a whole.
  llvm::DenseSet<mlir::Value> kept;
  llvm::SmallVector<mlir::Operation *> replaced;
};

} // namespace kernelc
