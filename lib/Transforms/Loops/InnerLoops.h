#pragma once

#include "Common/Regions.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"

namespace kernelc {

/// Whether `loop` is one work-item's own business, with no loop inside it.
inline bool isPlainInnerLoop(mlir::scf::ForOp loop) {
  auto stopAtOthers = [](mlir::Operation *op) {
    auto load = llvm::dyn_cast<kc::LoadOp>(op);
    bool isOther = llvm::isa<mlir::scf::ForOp, mlir::scf::WhileOp, kc::BarrierOp, kc::CollectiveOp,
                             kc::FenceOp>(op) ||
                   hardwareFamilyOf(op) || (load && load.getUniform());
    return isOther ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return !loop.getBody()->walk<mlir::WalkOrder::PreOrder>(stopAtOthers).wasInterrupted();
}

/// The loops where a GPU's thread is likely to spend its time. None on other devices, which run
/// ahead by themselves, or in a kernel that feeds matrix units, whose registers are all spoken for.
inline llvm::SmallVector<mlir::scf::ForOp> hotLoopsOf(mlir::ModuleOp module) {
  // Past this many, the copies would take longer to compile than they could save.
  constexpr size_t kMaxLoops = 16;
  const Capabilities &capabilities = capabilitiesOf(module);
  llvm::SmallVector<mlir::scf::ForOp> loops;
  if (capabilities.has(Feature::Serial) || capabilities.has(Feature::Raster))
    return loops;
  mlir::WalkResult walked =
      kernelOf(module).walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation *op) {
        if (hardwareFamilyOf(op))
          return mlir::WalkResult::interrupt();
        if (isCold(op))
          return mlir::WalkResult::skip();
        if (auto loop = llvm::dyn_cast<mlir::scf::ForOp>(op);
            loop && loops.size() < kMaxLoops && isPlainInnerLoop(loop))
          loops.push_back(loop);
        return mlir::WalkResult::advance();
      });
  if (walked.wasInterrupted())
    loops.clear();
  return loops;
}

} // namespace kernelc
