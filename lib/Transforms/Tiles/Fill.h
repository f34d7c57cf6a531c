// The operations that fill a tile from memory, as work that any threads can share.

#pragma once

#include "Storage.h"

namespace kernelc::tiles {

/// A kc.tile_load, or a kc.tile_map over tiles alone.
class Fill {
public:
  /// `values` says what stands for the values that `op` uses. `thread` is below `threads`.
  static std::unique_ptr<Fill> of(Builder &b, Group &group, mlir::Operation *op,
                                  const mlir::IRMapping &values, mlir::Value thread,
                                  unsigned threads);
  virtual ~Fill() = default;

  /// With `mayBeAsync`, the caller must commit and await the copies.
  virtual void run(mlir::Value stage, bool mayBeAsync) = 0;
  /// The same, asynchronous if it can be, for threads that have few registers.
  virtual void runInLoop(mlir::Value stage) = 0;

  /// The local memory that fetch() needs, or 0 if that is too much or the work has no such halves.
  static unsigned bytesAhead(const Group &group, mlir::Operation *op, unsigned threads);
  /// The two halves of run(), so that other work can hide the wait for memory between them.
  virtual void fetch(mlir::Value registers) = 0;
  virtual void finish(mlir::Value registers, mlir::Value stage) = 0;
};

/// Past this many turns for a thread, a fill is a loop.
constexpr unsigned kMaxUnrolledTurns = 16;
constexpr unsigned kMaxBytesAhead = kMaxUnrolledTurns * kChunkBytes;

} // namespace kernelc::tiles
