// The stages of a pipeline that a producer fills and the work-items empty.
//
// Each stage has two signals (mbarriers): `full`, which the copies complete, and `empty`, at which
// each subgroup arrives once its products have read the stage.
//
// Large products are bound by the second-level cache, so the two groups of a cluster go round their
// rings in step. Where both want the same tile, each fetches half of it for both. A stage is then
// empty only when it is so in both.

#pragma once

#include "Persistence.h"
#include "Tiles/Pipelines.h"

namespace kernelc::tiles {

/// Barrier 0 is the work-items' own.
constexpr uint32_t kBarrierOfAll = 1;
constexpr uint32_t kBarrierOfProducer = 2;

class Ring {
public:
  /// Declares the ring at `b`, where every thread passes before the roles part.
  Ring(Builder &b, Group &group, const PersistentLoop &work, const Pipeline &pipeline);

  /// `copy` is the producer's pipeline, and `maps` has the tensor of each load that has one.
  void produce(const Pipeline &copy, llvm::ArrayRef<std::optional<unsigned>> maps, Partner &partner,
               mlir::Value subgroup);
  void consume();

private:
  struct Load;

  mlir::Value full(Builder &b, mlir::Value stage) const { return signal(b, stage, 0); }
  mlir::Value empty(Builder &b, mlir::Value stage) const { return signal(b, stage, 64); }
  mlir::Value signal(Builder &b, mlir::Value stage, unsigned offset) const;
  mlir::Value before(Builder &b, mlir::Value stage) const;
  /// Returns the current stage and the parity of its phase, and moves on.
  std::pair<mlir::Value, mlir::Value> step(Builder &b) const;
  void release(Builder &b, mlir::Value stage, mlir::Value condition) const;
  bool canOverlap() const;
  void startCopies(Builder &b, const Load &load, mlir::Value stage) const;

  Group &group;
  const PersistentLoop &work;
  const Pipeline &pipeline;
  mlir::Value signals;
  /// Each thread's stage, and the parity of its phase.
  mlir::Value state;
};

} // namespace kernelc::tiles
