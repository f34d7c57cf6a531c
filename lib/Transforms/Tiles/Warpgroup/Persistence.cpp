#include "Persistence.h"

#include "Common/GridLoop.h"
#include "Common/LayoutBuilder.h"
#include "Common/Regions.h"
#include "kernelc/IR/Hardware.h"

using namespace mlir;

namespace kernelc::tiles {

PersistentLoop PersistentLoop::wrap(kc::KernelOp kernel, bool canPair) {
  SmallVector<Operation *> body;
  for (Operation &op : *kernel.getBody())
    if (!isa<kc::AllocOp, kc::MatrixOp, kc::TileTransposeOp>(op))
      body.push_back(&op);
  SmallVector<kc::IdOp> ids = collect<kc::IdOp>(kernel);
  std::array<uint32_t, 3> sizes = signatureOf(kernel).group.value_or(std::array<uint32_t, 3>{});
  bool needsBarrier = sharesMemory(kernel);

  LayoutBuilder words(kernel);
  Builder b(kernel);
  b.setInsertionPointToEnd(kernel.getBody());
  auto advance = [&](const Values &position, Value distance) {
    return advanceInGrid(
        b, position, distance,
        {words.read(b, {Word::Source::Grid, 0}), words.read(b, {Word::Source::Grid, 1})});
  };

  PersistentLoop loop;
  Value own = b.id(kc::IdKind::hw_group);
  Value partner = own;
  if (canPair) {
    loop.clusterSize = b.make<kc::ClusterSizeOp>(b.getI32Type());
    Value mask = b.sub(loop.clusterSize, b.i32(1));
    loop.rank = b.bitAnd(own, mask);
    partner = b.bitXor(own, mask);
  }
  Value stride = b.make<kc::ResidentGroupsOp>(b.getI32Type());
  Values first = advance(Values(3, b.i32(0)), own);
  first.append(advance(Values(3, b.i32(0)), partner));

  b.doWhile(first, [&](ValueRange positions) {
    for (kc::IdOp id : ids) {
      Value place = positions[id.getDim()];
      if (id.getKind() == kc::IdKind::global_id)
        place =
            b.add(b.mul(place, b.i32(sizes[id.getDim()])), b.id(kc::IdKind::local_id, id.getDim()));
      if (id.getKind() == kc::IdKind::global_id || id.getKind() == kc::IdKind::group_id)
        id.replaceAllUsesWith(place);
    }
    for (Operation *op : body)
      op->moveBefore(b.getInsertionBlock(), b.getInsertionBlock()->end());
    if (needsBarrier)
      b.make<kc::BarrierOp>();
    Values next = advance(positions.take_front(3), stride);
    next.append(advance(positions.take_back(3), stride));
    next.insert(next.begin(), b.ult(next[2], words.read(b, {Word::Source::Grid, 2})));
    return next;
  });
  words.layout.isPersistent = true;
  words.layout.canPair = canPair;
  words.commit();
  loop.op = cast<scf::WhileOp>(kernel.getBody()->back());
  return loop;
}

Partner::Partner(scf::WhileOp loop) {
  for (unsigned dim = 0; dim < 3; ++dim)
    versions[loop.getBeforeArguments()[dim]] = loop.getBeforeArguments()[3 + dim];
}

Value Partner::versionOf(Value value) {
  if (Value known = versions.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0)
    return value;
  Values operands =
      llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) { return versionOf(operand); });
  // Beside the original, a copy is no deeper in loops than it need be.
  Operation *version = op;
  if (!llvm::equal(operands, op->getOperands())) {
    version = Builder(op).clone(*op);
    version->setOperands(operands);
  }
  return versions[value] = version->getResult(cast<OpResult>(value).getResultNumber());
}

} // namespace kernelc::tiles
