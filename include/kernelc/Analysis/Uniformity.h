// Which values are the same across a group or a subgroup, and which code they reach together.

#pragma once

#include "kernelc/Analysis/ValueFacts.h"

namespace kernelc {

/// The work-items that agree on a value, from most to fewest.
enum class Agreement : uint8_t { Group, Subgroup, None };

class Uniformity {
public:
  enum class Rules : uint8_t {
    Language,       ///< A load is as uniform as its address.
    ShadingLanguage ///< A load from memory that can change is never uniform.
  };

  explicit Uniformity(kc::KernelOp kernel, Rules rules = Rules::Language);

  Agreement of(mlir::Value value) const { return states.lookup(value).agreement; }
  /// Of the values that decide whether, or how often, the regions of `op` run.
  Agreement ofControl(mlir::Operation *op) const;

  /// Reports each barrier, collective or group loop that its work-items might not reach together.
  mlir::LogicalResult check() const;

private:
  struct State {
    Agreement agreement = Agreement::Group;
    /// The operation where the disagreement begins.
    mlir::Operation *origin = nullptr;
  };

  State stateOf(mlir::ValueRange values) const;
  State ofOwnResults(mlir::Operation *op);
  mlir::LogicalResult checkTileOperands(mlir::Operation *tileOp) const;
  mlir::LogicalResult checkGroupLoop(mlir::Operation *loop) const;
  void raise(mlir::Value value, State state);
  void visit(mlir::Block &block, State control);

  kc::KernelOp kernel;
  Rules rules;
  std::array<uint32_t, 3> group;
  ValueFacts facts;
  llvm::DenseMap<mlir::Value, State> states;
  bool changed = false;
};

/// The operands that decide whether, or how often, the regions of an scf operation run.
llvm::SmallVector<mlir::OpOperand *, 2> controlOperandsOf(mlir::Operation *op);

/// Calls `flow(from, to)` for each value that an scf operation passes into a region or a result.
void forEachFlow(mlir::Operation *op, llvm::function_ref<void(mlir::Value, mlir::Value)> flow);

} // namespace kernelc
