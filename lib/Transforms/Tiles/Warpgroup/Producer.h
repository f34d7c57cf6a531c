// Pipelines that are fed by a warpgroup of their own, through the copy engine (TMA).

#pragma once

#include "Warpgroups.h"

namespace kernelc::tiles {

/// Shared memory for each stage of such a pipeline, besides its tiles.
constexpr unsigned kSignalBytesPerStage = 16;

/// Why the group's own threads must feed the pipelines, or "".
llvm::StringRef whyNoProducer(const Group &group, llvm::ArrayRef<Pipeline> pipelines);
/// Replaces the pipelines' fills and any other loads that the producer can take, sets the stage of
/// their tiles, and schedules the products. Each pipeline needs two stages or more. Returns the
/// work-items' loop over groups.
mlir::Operation *feedFromProducer(Group &group, llvm::ArrayRef<Pipeline> pipelines);

} // namespace kernelc::tiles
