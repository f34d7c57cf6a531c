// Maps over tiles alone. They belong to no work-item, so any threads can share one, a run of
// neighbouring columns at a time.

#pragma once

#include "Fill.h"

namespace kernelc::tiles {

class ComputedTile final : public Fill {
public:
  ComputedTile(Builder &b, const Group &group, kc::TileMapOp map, mlir::IRMapping values,
               mlir::Value thread, unsigned threads)
      : b(b), group(group), map(map), values(std::move(values)), thread(thread), threads(threads) {}

  void run(mlir::Value stage, bool) override { compute(stage, {}, /*unrolls=*/true); }
  void runInLoop(mlir::Value stage) override { compute(stage, {}, /*unrolls=*/false); }

  /// The first half loads from buffers, and the second does all the rest.
  static unsigned bytesAhead(kc::TileMapOp map, unsigned threads);
  void fetch(mlir::Value registers) override;
  void finish(mlir::Value registers, mlir::Value stage) override {
    compute(stage, registers, /*unrolls=*/true);
  }

private:
  void forEachRun(bool unrolls, llvm::function_ref<void(unsigned, mlir::IRMapping &)> body);
  void compute(mlir::Value stage, mlir::Value registers, bool unrolls);

  Builder &b;
  const Group &group;
  kc::TileMapOp map;
  mlir::IRMapping values;
  mlir::Value thread;
  unsigned threads;
};

} // namespace kernelc::tiles
