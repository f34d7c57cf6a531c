#include "Outbox.h"

#include "Common/Regions.h"
#include "Registers.h"
#include "TensorMaps.h"
#include "kernelc/Analysis/LinearForm.h"

using namespace mlir;

namespace kernelc::tiles {

/// Of a subgroup, in each block of a warpgroup.
constexpr unsigned kRows = 16;
constexpr unsigned kLongestRowBytes = 128;
constexpr unsigned kPanelBytes = kRows * kLongestRowBytes;

/// The shared memory that a group can add without leaving room for fewer groups beside it.
static uint64_t roomOf(const Group &group) {
  constexpr uint64_t kReservedForEach = 1024;
  uint64_t whole = group.capabilities.limits.sharedBytes + kReservedForEach;
  uint64_t taken = group.sharedBytes + kReservedForEach;
  uint64_t groups = std::min<uint64_t>(
      whole / taken, registersPerThread(group.size + kWarpgroupSize) / registersForProducts(group));
  return taken < whole ? whole / std::max<uint64_t>(groups, 1) - taken : 0;
}

/// Whether `other` stores to other columns of the same matrix.
static bool areSideBySide(kc::TileStoreOp op, Operation *other) {
  if (!isa<kc::TileStoreOp>(other) || other->getNumOperands() != op->getNumOperands())
    return false;
  Window own(op), theirs(other);
  auto matrixOf = [](const Window &w) {
    return std::tie(w.start.indices, w.start.strides, w.start.offset, w.element, w.columns,
                    w.stride);
  };
  LinearForm first = LinearForm::of(own.column), second = LinearForm::of(theirs.column);
  unsigned width =
      std::max(MatrixType(op.getMatrix()).columns, MatrixType(other->getOperand(0)).columns);
  int64_t distance = std::abs(first.constant - second.constant);
  return matrixOf(own) == matrixOf(theirs) && first.hasSameTerms(second) && distance >= width &&
         distance <= UINT16_MAX;
}

Outbox::Outbox(Group &group, Operation *work) : group(group), work(work) {
  unsigned longest = 0;
  for (kc::TileStoreOp op : collect<kc::TileStoreOp>(work)) {
    const Accumulator &sums = group.accumulators.at(op.getMatrix());
    const AccumulatorLayout &layout = sums.layout;
    unsigned rowBytes = layout.teamColumns * laneBits(sums.element) / 8;
    if (op.getAdds() || op.getStep() || layout.hasCopies() || layout.teamRows == 1 ||
        rowBytes % (2 * kChunkBytes) != 0 || laneBits(sums.element) > 32 || !mayBeLate(op))
      continue;
    stores.insert(op);
    longest = std::max(longest, layout.teamRows / kBlockRows * rowBytes /
                                    std::min(evenPartOf(rowBytes), kLongestRowBytes));
  }
  panels = std::min<uint64_t>(longest, roomOf(group) / (group.size / kSubgroupSize * kPanelBytes));
}

/// Nothing orders the engine's stores, so nothing else in the launch may be able to notice them.
bool Outbox::mayBeLate(kc::TileStoreOp op) const {
  for (Operation *outer = op->getParentOp(); outer != work; outer = outer->getParentOp())
    if (isa<scf::ForOp, scf::WhileOp>(outer))
      return false;
  Value buffer = Window(op).start.memory;
  if (!isa<BlockArgument>(buffer))
    return false;
  bool isNoticed = containsIf(work, [&](Operation *other) {
    auto access = dyn_cast<kc::AccessOpInterface>(other);
    return isa<kc::FenceOp>(other) ||
           (access && !isa<kc::AddressOp>(other) && access.getMemory() == buffer) ||
           (other != op && isa<kc::TileLoadOp, kc::TileStoreOp>(other) &&
            Window(other).start.memory == buffer && !areSideBySide(op, other));
  });
  if (isNoticed)
    emitRemark(op.getLoc(), "the work-items wait for this store: the copy engine takes one only if "
                            "the kernel has no fence, and no other access to its buffer");
  return !isNoticed;
}

void Outbox::open(Builder &b) {
  memory = b.alloc(kc::Space::shared, group.size / kSubgroupSize * panels * kPanelBytes, "outbox");
  memory.getDefiningOp()->setAttr(kAlignAttr, b.getI32IntegerAttr(kSwizzleAlignment));
  // A group's shared memory must outlive the stores that read it.
  Builder after(work);
  after.setInsertionPointAfter(work);
  after.make<kc::TmaStoreWaitOp>(/*pending=*/0U);
}

bool Outbox::send(Builder &b, kc::TileStoreOp op, const Thread &thread) {
  if (panels == 0 || !stores.contains(op))
    return false;
  const Accumulator &sums = group.accumulators.at(op.getMatrix());
  const AccumulatorLayout &layout = sums.layout;
  unsigned width =
      std::min(evenPartOf(layout.teamColumns), 8 * kLongestRowBytes / laneBits(sums.element));
  Tile panel(sums.element, kRows, width);
  Transfer window(b, op);
  std::optional<MappedTransfer> map = MappedTransfer::add(group.kernel, window, panel);
  if (!map)
    return false;
  if (!memory)
    open(b);
  panel.memory = memory;

  Value subgroup = provenUniform(b, b.div(thread.number, kSubgroupSize));
  Value team = b.div(subgroup, kWarpgroupSize / kSubgroupSize);
  Value top = b.add(layout.rowOfTeam(b, team),
                    b.mul(b.rem(subgroup, kWarpgroupSize / kSubgroupSize), b.i32(kRows)));
  Value left = layout.columnOfTeam(b, team);
  // Past the edge, a corner stays there, and cannot wrap.
  auto advance = [&](Value corner, Value distance, Value room) {
    return b.add(corner, b.math(kc::MathKind::min_u, {distance, room}));
  };
  // A row must not end inside a chunk, since the engine may write whole ones.
  Value usesEngine = b.eq(b.rem(window.columns, panel.perChunk()), b.i32(0));
  SmallVector<MapPosition> positions;
  for (unsigned down = 0; down < layout.teamRows; down += kBlockRows)
    for (unsigned across = 0; across < layout.teamColumns; across += width) {
      Transfer part = window;
      part.row = advance(window.row, b.add(top, b.i32(down)), window.rowsLeft(b));
      part.column = advance(window.column, b.add(left, b.i32(across)), window.columnsLeft(b));
      positions.push_back(map->locate(b, group.facts, part, panel));
      usesEngine = b.both(usesEngine, positions.back().isValid);
    }

  auto withEngine = [&] {
    Places places(b, layout, thread);
    Value row = b.rem(places.firstRow, kRows);
    Value column = b.rem(places.firstColumn, kMinTileSide);
    unsigned abreast = layout.teamColumns / width;
    unsigned perPanel = layout.columns.count() / abreast;
    for (auto [index, at] : llvm::enumerate(positions)) {
      if (index == 0 || index >= panels)
        b.make<kc::TmaStoreWaitOp>(index == 0 ? 0 : panels - 1);
      Value stage = b.mul(b.add(b.mul(subgroup, b.i32(panels)), b.i32(index % panels)),
                          b.i32(kPanelBytes / panel.bytes()));
      for (unsigned i = 0; i < 2; ++i)
        for (unsigned j = 0; j < perPanel; j += layout.run()) {
          unsigned first = layout.index(index / abreast * 2 + i, index % abreast * perPanel + j);
          TileView{panel, false}.write(b, stage, b.add(row, b.i32(layout.rows.offsets[i])),
                                       b.add(column, b.i32(layout.columns.offsets[j])),
                                       sums.read(b, first, layout.run()));
        }
      b.make<kc::ProxyFenceOp>();
      b.make<kc::TmaStoreOp>(chunkPointer(b, panel.at(b, stage, b.i32(0), b.i32(0))), at.row,
                             at.column, at.shift, map->number);
    }
  };
  ifOrElse(b, usesEngine, withEngine, [&] { storeAccumulator(b, group, op, thread); });
  return true;
}

} // namespace kernelc::tiles
