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
#include "Schedule.h"
#include "TensorMaps.h"

namespace kernelc::tiles {

/// Barrier 0 is the work-items' own.
constexpr uint32_t kBarrierOfAll = 1;
constexpr uint32_t kBarrierOfProducer = 2;
/// And the next one.
constexpr uint32_t kBarrierOfTurns = 3;

/// For each fill of a pipeline, its tensor map if it has one.
using PipelineMaps = llvm::SmallVector<std::optional<MappedTransfer>>;

/// Whether anything but a product reads a tile of the pipeline.
bool isReadByThreads(const Pipeline &pipeline);

class Ring {
public:
  /// Declares the ring at `b`, where every thread passes before the roles part.
  Ring(Builder &b, Group &group, const PersistentLoop &work, const Pipeline &pipeline,
       PipelineMaps maps);

  /// `copy` is the producer's pipeline.
  void produce(const Pipeline &copy, Partner &partner, mlir::Value subgroup);
  /// Has the work-items wait for each stage. The schedule has yet to give it back.
  Release consume();

private:
  struct Copy;

  mlir::Value full(Builder &b, mlir::Value stage) const { return signal(b, stage, 0); }
  mlir::Value empty(Builder &b, mlir::Value stage) const { return signal(b, stage, 64); }
  mlir::Value signal(Builder &b, mlir::Value stage, unsigned offset) const;
  mlir::Value before(Builder &b, mlir::Value stage) const;
  /// Returns the current stage and the parity of its phase, and moves on.
  std::pair<mlir::Value, mlir::Value> step(Builder &b) const;
  void release(Builder &b, mlir::Value stage, mlir::Value condition) const;
  void startCopies(Builder &b, const Copy &copy, mlir::Value stage) const;
  mlir::Value fetchAhead(Builder &b, const Pipeline &copy, mlir::Operation *fill) const;

  Group &group;
  const PersistentLoop &work;
  const Pipeline &pipeline;
  PipelineMaps maps;
  /// Whether the copy engine fills some of the tiles and threads the others. Each then arrives.
  bool isMixed;
  /// Whether each work-item arrives at `empty`, rather than one of each subgroup.
  bool hasThreadReaders;
  mlir::Value signals;
  /// Each thread's stage, and the parity of its phase.
  mlir::Value state;
};

} // namespace kernelc::tiles
