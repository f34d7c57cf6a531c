// Pipelines that are fed by a warpgroup of their own, through the copy engine (TMA).

#pragma once

#include "Warpgroups.h"

namespace kernelc::tiles {

/// Shared memory for each stage of such a pipeline, besides its tiles.
constexpr unsigned kSignalBytesPerStage = 16;

/// What each of that many threads can have when they fill a multiprocessor's register file.
inline unsigned registersPerThread(unsigned threads) {
  return std::min<unsigned>(llvm::alignDown(65536 / threads, 8), 248);
}

/// Why the group's own threads must feed the pipelines, or "".
llvm::StringRef whyNoProducer(const Group &group, llvm::ArrayRef<Pipeline> pipelines);
/// Replaces the pipelines' loads, and sets the stage of their tiles. Each needs two stages or more.
void feedFromProducer(Group &group, llvm::ArrayRef<Pipeline> pipelines);

/// Adds the matrix that `load` reads to the layout's tensors and returns its number, if the launch
/// can tell where that matrix is.
std::optional<unsigned> addTensorMap(kc::KernelOp kernel, kc::TileLoadOp load, const Tile &tile);

} // namespace kernelc::tiles
