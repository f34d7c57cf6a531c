#include "ExpandGroupLoops.h"

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"

using namespace mlir;

namespace kernelc::interpreter {

/// The range is cut into pieces, which go to the work-items in turn: first the whole runs, then the
/// iterations that are left, one to a piece. A range no longer than the group has no runs.
static void expand(scf::ForOp loop, uint32_t size, uint32_t runLength) {
  Builder b(loop);
  Value begin = loop.getLowerBound();
  Value end = loop.getUpperBound();
  Value item = b.id(kc::IdKind::local_index);
  Value count = b.select(b.ult(begin, end), b.sub(end, begin), b.i32(0));
  Value runs = b.select(b.ule(count, b.i32(size)), b.i32(0), b.div(count, runLength));
  Value inRuns = b.mul(runs, b.i32(runLength));
  auto ownAmong = [&](Value pieces) {
    return b.div(b.add(pieces, b.sub(b.i32(size - 1), item)), size);
  };
  Value ownRuns = ownAmong(runs);
  Value ownInRuns = b.mul(ownRuns, b.i32(runLength));
  Value ownSingles = b.sub(ownAmong(b.add(runs, b.sub(count, inRuns))), ownRuns);
  loop.setLowerBound(b.i32(0));
  loop.setUpperBound(b.add(ownInRuns, ownSingles));
  loop->removeAttr(kGroupLoopAttr);

  Value step = loop.getInductionVar();
  auto uses = llvm::to_vector(llvm::make_pointer_range(step.getUses()));
  b.setInsertionPointToStart(loop.getBody());
  auto pieceOf = [&](Value turn) { return b.add(item, b.mul(turn, b.i32(size))); };
  Value ofRun =
      b.add(b.mul(pieceOf(b.div(step, runLength)), b.i32(runLength)), b.rem(step, runLength));
  Value single = b.add(inRuns, b.sub(pieceOf(b.add(ownRuns, b.sub(step, ownInRuns))), runs));
  Value counter = b.add(begin, b.select(b.ult(step, ownInRuns), ofRun, single));
  for (OpOperand *use : uses)
    use->set(counter);
}

void expandGroupLoops(ModuleOp module) {
  const Signature &signature = signatureOf(kernelOf(module));
  const SmallVector<scf::ForOp> loops = groupLoopsOf(module);
  // Where the choice is ours, neighbours go to different work-items, so that a race between them
  // shows.
  const uint32_t runLength =
      (signature.mode == FloatMode::Exact ||
       llvm::any_of(loops, [](scf::ForOp loop) { return loop->hasAttr(kExactLoopAttr); }))
          ? kExactRunLength
          : 1;
  if (auto group = signature.group)
    for (scf::ForOp loop : loops)
      expand(loop, (*group)[0] * (*group)[1] * (*group)[2], runLength);
}

} // namespace kernelc::interpreter
