// Lets a few hardware groups take the grid's groups in turn.

#pragma once

#include "Tiles/Storage.h"

namespace kernelc::tiles {

struct PersistentLoop {
  /// Carries the group's position, and then its partner's. Without a partner the two are equal.
  mlir::scf::WhileOp op;
  /// The hardware groups of a cluster, and this one's number among them. Null if they never pair.
  mlir::Value clusterSize, rank;

  /// Moves the kernel's body into such a loop.
  static PersistentLoop wrap(kc::KernelOp kernel, bool canPair);
};

/// Computes what values of a persistent loop are in the partner's group.
class Partner {
public:
  explicit Partner(mlir::scf::WhileOp loop);

  /// `value` must not depend on the position through a branch or a loop.
  mlir::Value versionOf(mlir::Value value);

private:
  llvm::DenseMap<mlir::Value, mlir::Value> versions;
};

} // namespace kernelc::tiles
