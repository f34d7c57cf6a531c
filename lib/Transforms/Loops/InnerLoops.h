#pragma once

#include "Common/Regions.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"

namespace kernelc {

inline bool hasInnerLoop(mlir::scf::ForOp loop) {
  auto stopAtLoop = [](mlir::Operation *op) {
    return llvm::isa<mlir::scf::ForOp, mlir::scf::WhileOp>(op) ? mlir::WalkResult::interrupt()
                                                               : mlir::WalkResult::advance();
  };
  return loop.getBody()->walk<mlir::WalkOrder::PreOrder>(stopAtLoop).wasInterrupted();
}

/// Whether work-items meet in `loop`, or order their accesses there.
inline bool cooperates(mlir::scf::ForOp loop) {
  auto stopAtMeeting = [](mlir::Operation *op) {
    auto load = llvm::dyn_cast<kc::LoadOp>(op);
    bool meets = llvm::isa<kc::BarrierOp, kc::CollectiveOp, kc::FenceOp>(op) ||
                 hardwareFamilyOf(op) || (load && load.getUniform());
    return meets ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return loop.walk(stopAtMeeting).wasInterrupted();
}

inline bool isPlainInnerLoop(mlir::scf::ForOp loop) {
  return !hasInnerLoop(loop) && !cooperates(loop);
}

/// Whether the kernel runs as a GPU's threads, which wait for each load unless they are given more
/// to do. Not if it feeds matrix units: then its registers are all spoken for.
inline bool isForPlainThreads(mlir::ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  auto stopAtUnit = [](mlir::Operation *op) {
    return hardwareFamilyOf(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return !capabilities.has(Feature::Serial) && !capabilities.has(Feature::Raster) &&
         !module.walk(stopAtUnit).wasInterrupted();
}

/// The innermost loops of such a kernel, which is where its threads are likely to spend their time.
inline llvm::SmallVector<mlir::scf::ForOp> hotLoopsOf(mlir::ModuleOp module) {
  // Past this many, the copies would take longer to compile than they could save.
  constexpr size_t kMaxLoops = 16;
  llvm::SmallVector<mlir::scf::ForOp> loops;
  if (!isForPlainThreads(module))
    return loops;
  kernelOf(module).walk<mlir::WalkOrder::PreOrder>([&](mlir::scf::ForOp loop) {
    if (isCold(loop))
      return mlir::WalkResult::skip();
    if (loops.size() < kMaxLoops && !hasInnerLoop(loop))
      loops.push_back(loop);
    return mlir::WalkResult::advance();
  });
  return loops;
}

} // namespace kernelc
