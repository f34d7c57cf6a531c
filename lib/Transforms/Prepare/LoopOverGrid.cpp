// Runs a grid that only the device knows. A fixed number of groups is launched, and each works out
// the grid and takes its share of it, so no API needs an indirect dispatch or a trip to the host.
// A free kernel becomes a group kernel, in which a group loop runs a piece of a row.
//   kc.set_grid %n; body   =>   for (g = group_id; g < %n; g += group_count) { body }
// Needs: reports lowered, since they read ids.  Leaves: no kc.set_grid.

#include "Common/GridLoop.h"
#include "Common/Regions.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

using kc::IdKind;

static Value divideUp(Builder &b, Value count, Value unit) {
  Value whole = b.math(kc::MathKind::div_u, {count, unit});
  return b.add(whole, b.resize(b.ne(b.mul(whole, unit), count), b.getI32Type()));
}

/// `place` is the position of a group, or of a free kernel's work-item, in a grid of `sizes`.
static void replaceIds(Builder &b, ArrayRef<kc::IdOp> ids, ValueRange place, ValueRange sizes,
                       std::optional<std::array<uint32_t, 3>> group) {
  for (kc::IdOp id : ids) {
    unsigned dim = id.getDim();
    Value scale = b.i32(group ? (*group)[dim] : 1);
    if (id.getKind() == IdKind::group_id)
      id.replaceAllUsesWith(place[dim]);
    else if (id.getKind() == IdKind::group_count)
      id.replaceAllUsesWith(sizes[dim]);
    else if (id.getKind() == IdKind::global_size)
      id.replaceAllUsesWith(b.mul(sizes[dim], scale));
    else if (id.getKind() == IdKind::global_id)
      id.replaceAllUsesWith(
          b.add(b.mul(place[dim], scale), group ? b.id(IdKind::local_id, dim) : b.i32(0)));
  }
}

LogicalResult loopOverGrid(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  auto found = kernel.getBody()->getOps<kc::SetGridOp>();
  if (found.empty())
    return success();
  kc::SetGridOp grid = *found.begin();
  SmallVector<Operation *> body;
  for (Operation *op = grid->getNextNode(); op; op = op->getNextNode())
    if (!isa<kc::AllocOp, kc::MatrixOp>(op))
      body.push_back(op);
  SmallVector<kc::IdOp> ids = collect<kc::IdOp>(kernel);
  Signature signature = signatureOf(kernel);
  const std::optional<std::array<uint32_t, 3>> group = signature.group;
  bool needsBarrier = sharesMemory(kernel);

  Builder b(grid);
  b.setInsertionPointToEnd(kernel.getBody());
  Values sizes = grid.getOperands(), steps = sizes;
  Value launched = b.id(IdKind::group_count), piece;
  if (!group) {
    uint32_t threads = std::min(256U, llvm::bit_floor(capabilitiesOf(module).limits.groupSize));
    signature.group = {threads, 1, 1};
    kernel.setSignatureAttr(kc::SignatureAttr::get(kernel.getContext(), signature));
    // Long enough for wide accesses, unless some groups would then have nothing to do.
    constexpr uint32_t kMaxItemsForEachThread = 16;
    Value each = b.mul(divideUp(b, sizes[0], b.mul(launched, b.i32(threads))), sizes[1]);
    each = b.math(kc::MathKind::min_u, {each, b.i32(kMaxItemsForEachThread)});
    piece = b.mul(b.math(kc::MathKind::max_u, {each, b.i32(1)}), b.i32(threads));
    steps[0] = divideUp(b, sizes[0], piece);
  }
  auto runBody = [&](ValueRange place) {
    replaceIds(b, ids, place, sizes, group);
    for (Operation *op : body)
      op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
  };
  auto runShare = [&](ValueRange position) {
    if (group) {
      runBody(position);
    } else {
      Value begin = b.mul(position[0], piece);
      Value end = b.add(begin, b.math(kc::MathKind::min_u, {piece, b.sub(sizes[0], begin)}));
      b.forRange(begin, end, {}, [&](Value x, ValueRange) {
        b.getInsertionBlock()->getParentOp()->setAttr(kGroupLoopAttr, b.getUnitAttr());
        runBody({x, position[1], position[2]});
        return Values();
      });
    }
    if (needsBarrier)
      b.make<kc::BarrierOp>();
    Values next = advanceInGrid(b, position, launched, steps);
    next.insert(next.begin(), b.ult(next[2], sizes[2]));
    return next;
  };
  b.ifThen(b.bitAnd(b.ne(sizes[0], b.i32(0)), b.ne(sizes[1], b.i32(0))), [&] {
    Values first = advanceInGrid(b, Values(3, b.i32(0)), b.id(IdKind::group_id), steps);
    b.ifThen(b.ult(first[2], sizes[2]), [&] { b.doWhile(first, runShare); });
  });
  grid.erase();
  return success();
}

} // namespace kernelc
