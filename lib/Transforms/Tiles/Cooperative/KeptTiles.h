// Left operands that stay in registers through a pipelined loop, as attention's queries do. Their
// tiles are then free during the loop, and share their memory with those of the pipeline.

#pragma once

#include "Tiles/Pipelines.h"

namespace kernelc::tiles {

struct KeptTile {
  /// The only operation that reads it.
  kc::TileMmaOp product;
  mlir::scf::ForOp loop;
};

/// Chooses at most one for each pipeline, and gives it and the pipeline's tiles their memory. The
/// caller must load its fragments ahead of the loop, before the pipeline is fed.
llvm::SmallVector<KeptTile> keepTiles(Group &group, llvm::ArrayRef<Pipeline> pipelines);

} // namespace kernelc::tiles
