// Products by instructions that four subgroups start together. They read both tiles straight from
// shared memory, 64 rows by any columns by two chunks, and run while the threads go on.

#include "Producer.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// Products and TMA swizzle by address, with this period.
constexpr unsigned kSwizzleAlignment = 1024;
constexpr unsigned kBlockRows = 64;
/// A partial sum needs registers of its own, so it covers no more columns than this.
constexpr unsigned kPartialColumns = 128;

/// An instruction reads all of its columns' rows of the right tile, so the widest is the cheapest.
std::optional<Share> shareOf(const Group &group, kc::AccumulatorType type) {
  unsigned teams = group.size / kWarpgroupSize;
  unsigned down = std::min(teams, type.getRows() / kBlockRows);
  if (down == 0 || type.getColumns() < kMinTileSide * (teams / down))
    return std::nullopt;
  return Share{type.getRows() / down, type.getColumns() / (teams / down), teams / down};
}

Values handToProducts(Builder &b, ValueRange sums) {
  return b.make<kc::WarpgroupFenceOp>(sums.getTypes(), sums).getResults();
}

class WarpgroupUnit final : public MatrixUnit {
public:
  using MatrixUnit::MatrixUnit;

  void layOut(Tile &tile) const override { tile.alignment = kSwizzleAlignment; }

  unsigned bytesPerStage() const override { return kSignalBytesPerStage; }

  /// An operand's address must be in a uniform register.
  void prepare() override {
    Builder b = Builder::atStartOf(group.kernel.getBody());
    team = provenUniform(b, b.div(b.id(kc::IdKind::local_index), kWarpgroupSize));
  }

  bool feed(ArrayRef<Pipeline> pipelines) override {
    auto hasRing = [](const Pipeline &pipeline) { return pipeline.stages > 1; };
    if (pipelines.empty() || !llvm::all_of(pipelines, hasRing))
      return false;
    if (StringRef reason = whyNoProducer(group, pipelines); !reason.empty()) {
      emitRemark(pipelines.front().loop->getLoc(), "the work-items load these tiles themselves: ")
          << reason;
      return false;
    }
    feedFromProducer(group, pipelines);
    return true;
  }

  Spread spread(Builder &b, kc::AccumulatorType type) const override {
    Share share = shareOf(group, type).value_or(Share());
    Value warp = b.id(kc::IdKind::subgroup_id);
    Value own = b.div(warp, 4);
    Value row = b.add(share.rowOf(b, own), b.mul(b.rem(warp, 4), b.i32(kBlockRows / 4)));
    return Spread::inQuads(b, row, share.columnOf(b, own), share.rows / kBlockRows, kBlockRows,
                           share.columns);
  }

  void publish(Builder &b) const override { b.make<kc::ProxyFenceOp>(); }

  void multiply(Builder &b, kc::TileMmaOp op) const override {
    if (addsPartialSums(op, group.tiles.at(op.getLeft())))
      return multiplyInParts(b, op);
    const Accumulator &sums = group.accumulators.at(op.getSums());
    Share share = shareOf(group, op.getSums().getType()).value_or(Share());
    Values values = sums.read(b, 0, sums.count);
    values = handToProducts(b, values);

    unsigned perBlock = share.columns / 2;
    for (unsigned chunk = 0; chunk < group.tiles.at(op.getLeft()).chunksPerRow(); chunk += 2)
      for (unsigned block = 0; block < share.rows / kBlockRows; ++block) {
        MutableArrayRef<Value> own = MutableArrayRef(values).slice(block * perBlock, perBlock);
        llvm::copy(
            start(b, op, {block * kBlockRows, 0}, share.columns, chunk, ArrayRef<Value>(own)),
            own.begin());
      }
    if (!op->hasAttr(kOverlappedAttr)) {
      b.make<kc::WarpgroupCommitOp>();
      values = awaitProducts(b, values);
    }
    sums.write(b, 0, values);
  }

private:
  /// One instruction, for the block at `offset` in the warpgroup's share.
  Values start(Builder &b, kc::TileMmaOp op, Spread::Offset offset, unsigned columns,
               unsigned chunk, ValueRange sums) const {
    Share share = shareOf(group, op.getSums().getType()).value_or(Share());
    // The hardware undoes the swizzle, which leaves the first row of each eight alone.
    auto corner = [&](const Tile &tile, Value row, unsigned down) {
      Address address = tile.at(b, tile.stage, b.i32(0), b.i32(chunk));
      return chunkPointer(b, tile.below(address.plus(row, tile.pitchBytes() * 8), down));
    };
    const Tile &left = group.tiles.at(op.getLeft());
    Value leftCorner = corner(left, share.rowOf(b, team), offset.down);
    Value rightCorner =
        corner(group.tiles.at(op.getRight()), share.columnOf(b, team), offset.across);
    SmallVector<Type> types(columns / 2, op.getSums().getType().getElement());
    return b
        .make<kc::WarpgroupMmaOp>(types, leftCorner, ValueRange(), rightCorner, sums, columns,
                                  left.pitchBytes(), left.pitchBytes(), 0, 0, left.element)
        .getResults();
  }

  /// While one warpgroup adds a partial sum, the tensor cores work for another.
  void multiplyInParts(Builder &b, kc::TileMmaOp op) const {
    const Tile &left = group.tiles.at(op.getLeft());
    const Accumulator &sums = group.accumulators.at(op.getSums());
    Share share = shareOf(group, op.getSums().getType()).value_or(Share());
    unsigned columns = std::min(share.columns, kPartialColumns);
    for (unsigned panel = 0; panel < left.chunksPerRow(); panel += left.chunksPerPanel())
      for (unsigned first = 0; first < sums.count; first += columns / 2) {
        Spread::Offset offset{2 * first / share.columns * kBlockRows, 2 * first % share.columns};
        Values part;
        handToProducts(b, {});
        for (unsigned chunk = 0; chunk < left.chunksPerPanel(); chunk += 2)
          part = start(b, op, offset, columns, panel + chunk, part);
        b.make<kc::WarpgroupCommitOp>();
        part = awaitProducts(b, part);
        for (auto [sum, earlier] : llvm::zip(part, sums.read(b, first, part.size())))
          sum = b.math(kc::MathKind::add, {earlier, sum}, op.getMode());
        sums.write(b, first, part);
      }
  }

  Value team;
};

} // namespace

unsigned registersForWarpgroups(const Group &group) {
  constexpr unsigned kForAddresses = 32;
  llvm::SmallDenseSet<Value> seen;
  unsigned held = 0;
  unsigned partial = 0;
  for (kc::TileMmaOp op : group.products) {
    kc::AccumulatorType type = op.getSums().getType();
    unsigned count = type.getRows() * type.getColumns() / group.size;
    held += seen.insert(op.getSums()).second ? count : 0;
    if (addsPartialSums(op, Tile(op.getRight().getType())))
      partial = std::max(partial, std::min(count, kPartialColumns / 2));
  }
  return held + partial + kForAddresses;
}

Values awaitProducts(Builder &b, ValueRange sums) {
  return b.make<kc::WarpgroupWaitOp>(sums.getTypes(), sums, /*pending=*/0U).getResults();
}

Value provenUniform(Builder &b, Value value) {
  return b.make<kc::CollectiveOp>(value.getType(), kc::Scope::subgroup, kc::CollectiveKind::shuffle,
                                  value, b.i32(0));
}

std::unique_ptr<MatrixUnit> createWarpgroupUnit(Group &group) {
  if (!group.capabilities.has(Feature::MatrixWarpgroup) ||
      registersForWarpgroups(group) > registersPerThread(group.size))
    return nullptr;
  for (kc::TileMmaOp op : group.products)
    if (op.getRight().getType().getElement().isF32())
      return nullptr;
  for (kc::AccumulatorType type : group.accumulatorTypes)
    if (!shareOf(group, type))
      return nullptr;
  return std::make_unique<WarpgroupUnit>(group);
}

} // namespace kernelc::tiles
