#include "Ring.h"

#include "Producer.h"
#include "Tiles/TileCopy.h"

using namespace mlir;

namespace kernelc::tiles {

/// The copy engine's coordinates are signed.
static constexpr uint32_t kMaxTensorSide = 1 << 30;

struct Ring::Load {
  Transfer window;
  const Tile &tile;
  unsigned map;
  /// Whether the partner wants the same.
  Value isShared;
};

Ring::Ring(Builder &b, Group &group, const PersistentLoop &work, const Pipeline &pipeline)
    : group(group), work(work), pipeline(pipeline),
      signals(b.alloc(kc::Space::shared, pipeline.stages * kSignalBytesPerStage, "signals")),
      state(b.alloc(kc::Space::local, 8, "ring")) {
  b.store(b.i32(0), {state});
  b.store(b.i32(0), Address{state}.plus(32));
  b.ifThen(b.eq(b.id(kc::IdKind::hw_thread), b.i32(0)), [&] {
    Value readers = b.i32(group.size / kSubgroupSize);
    if (work.clusterSize)
      readers = b.mul(readers, work.clusterSize);
    for (unsigned stage = 0; stage < pipeline.stages; ++stage) {
      Value filled = full(b, b.i32(stage));
      b.make<kc::MbarrierInitOp>(filled, b.i32(1));
      b.make<kc::MbarrierInitOp>(empty(b, b.i32(stage)), readers);
    }
    b.make<kc::ProxyFenceOp>();
  });
}

Value Ring::signal(Builder &b, Value stage, unsigned offset) const {
  return pointerTo(b, vectorOf(b.getI32Type(), 2),
                   Address{signals}.plus(stage, 8 * kSignalBytesPerStage).plus(offset));
}

Value Ring::before(Builder &b, Value stage) const {
  return b.sub(b.select(b.eq(stage, b.i32(0)), b.i32(pipeline.stages), stage), b.i32(1));
}

std::pair<Value, Value> Ring::step(Builder &b) const {
  Value stage = b.load(b.getI32Type(), {state});
  Value phase = b.load(b.getI32Type(), Address{state}.plus(32));
  Value isLast = b.eq(stage, b.i32(pipeline.stages - 1));
  b.store(b.select(isLast, b.i32(0), b.add(stage, b.i32(1))), {state});
  b.store(b.bitXor(phase, b.resize(isLast, b.getI32Type())), Address{state}.plus(32));
  return {stage, phase};
}

//===------------------------------------------------------------------------------------------===//
// The producer
//===------------------------------------------------------------------------------------------===//

/// Whether the launch has made the window's tensor map, and the window's corner suits it.
/// docs/internals/abi.md has the rule.
static Value suitsEngine(Builder &b, ValueFacts &facts, const Transfer &window) {
  auto isInRange = [&](Value side) { return b.ult(b.sub(side, b.i32(1)), b.i32(kMaxTensorSide)); };
  Value suits =
      b.both(b.both(isInRange(window.rows), isInRange(window.columns)),
             b.both(b.ule(window.columns, window.stride),
                    Pieces(b, facts, window, kChunkBits / laneBits(window.element)).areAligned()));
  // The map has only the low word of the stride.
  return window.isWide()
             ? b.both(suits, b.ule(window.fullStride, b.like(window.fullStride, UINT32_MAX)))
             : suits;
}

void Ring::startCopies(Builder &b, const Load &load, Value stage) const {
  auto limited = [&](Value index) {
    return b.math(kc::MathKind::min_u, {index, b.i32(kMaxTensorSide)});
  };
  const Tile &tile = load.tile;
  auto copyBox = [&](Value down, bool toBoth) {
    for (unsigned chunk = 0; chunk < tile.chunksPerRow(); chunk += tile.chunksPerPanel()) {
      Address to = tile.at(b, stage, b.i32(0), b.i32(chunk)).plus(down, tile.pitchBytes() * 8);
      Value box = chunkPointer(b, to);
      Value filled = full(b, stage);
      Value row = b.add(limited(load.window.row), down);
      Value column = b.add(limited(load.window.column), b.i32(chunk * tile.perChunk()));
      b.make<kc::TmaCopyOp>(box, filled, row, column, Value(), load.map, toBoth);
    }
  };
  if (!load.isShared)
    return copyBox(b.i32(0), /*toBoth=*/false);
  Value half = b.i32(tile.rows / 2);
  ifOrElse(
      b, load.isShared, [&] { copyBox(b.mul(work.rank, half), /*toBoth=*/true); },
      [&] {
        copyBox(b.i32(0), /*toBoth=*/false);
        copyBox(half, /*toBoth=*/false);
      });
}

void Ring::produce(const Pipeline &copy, ArrayRef<std::optional<unsigned>> maps, Partner &partner,
                   Value subgroup) {
  // The work-items wait for the stage at the top of the loop, so it is filled there, ahead of the
  // stages of any inner loop.
  scf::ForOp loop = copy.loop;
  Builder b = Builder::atStartOf(loop.getBody());
  SmallVector<Load, 2> loads;
  Value usesEngine = b.boolean(llvm::all_of(maps, [](auto map) { return map.has_value(); }));
  unsigned bytes = 0;
  for (auto [op, map] : llvm::zip(copy.loads, maps)) {
    loads.push_back({copy.windowAt(b, op, loop.getInductionVar()),
                     group.tiles.at(op->getOperand(0)), map.value_or(0)});
    usesEngine = b.both(usesEngine, suitsEngine(b, group.facts, loads.back().window));
    bytes += loads.back().tile.bytes();
  }
  if (work.clusterSize) {
    Value bothUseEngine = b.both(b.ne(work.clusterSize, b.i32(1)), partner.versionOf(usesEngine));
    auto isSame = [&](Value value) { return b.eq(value, partner.versionOf(value)); };
    for (Load &load : loads)
      load.isShared =
          b.both(bothUseEngine, b.both(isSame(load.window.row), isSame(load.window.column)));
  }

  auto [stage, phase] = step(b);
  Value thread = b.rem(b.id(kc::IdKind::hw_thread), kWarpgroupSize);
  Value isFirst = b.eq(subgroup, b.i32(group.size / kSubgroupSize));
  // Only one subgroup waits, as the others could fall a whole phase behind.
  auto awaitStage = [&] {
    Value emptied = empty(b, stage);
    b.make<kc::MbarrierWaitOp>(emptied, b.bitXor(phase, b.i32(1)));
  };
  auto byEngine = [&] {
    b.ifThen(isFirst, [&] {
      awaitStage();
      b.make<kc::MbarrierExpectOp>(full(b, stage), bytes);
      for (const Load &load : loads)
        startCopies(b, load, stage);
    });
  };
  auto byThreads = [&] {
    b.ifThen(isFirst, awaitStage);
    b.make<kc::PartialBarrierOp>(kBarrierOfProducer, kWarpgroupSize);
    for (const Load &load : loads)
      TileCopy(b, group.facts, load.window, load.tile, thread, kWarpgroupSize).runInLoop(stage);
    b.make<kc::AsyncCommitOp>();
    b.make<kc::AsyncWaitOp>(/*pending=*/0U);
    b.make<kc::ProxyFenceOp>();
    b.make<kc::PartialBarrierOp>(kBarrierOfProducer, kWarpgroupSize);
    b.ifThen(b.eq(thread, b.i32(0)),
             [&] { b.make<kc::MbarrierArriveOp>(full(b, stage), /*rank=*/Value()); });
  };
  ifOrElse(b, usesEngine, byEngine, byThreads);
  for (kc::TileLoadOp load : copy.loads)
    load.erase();
}

//===------------------------------------------------------------------------------------------===//
// The work-items
//===------------------------------------------------------------------------------------------===//

/// Lane n of each subgroup tells group n of the cluster.
void Ring::release(Builder &b, Value stage, Value condition) const {
  Value lane = b.id(kc::IdKind::lane_id);
  Value emptied = empty(b, stage);
  b.ifThen(b.both(condition, b.ult(lane, work.clusterSize ? work.clusterSize : b.i32(1))),
           [&] { b.make<kc::MbarrierArriveOp>(emptied, work.clusterSize ? lane : Value()); });
}

/// Whether the loop does nothing with tiles but whole products, on every trip.
bool Ring::canOverlap() const {
  scf::ForOp loop = pipeline.loop;
  WalkResult result = loop.walk([&](Operation *op) {
    auto product = dyn_cast<kc::TileMmaOp>(op);
    bool isWhole = product && op->getParentOp() == loop &&
                   !addsPartialSums(product, group.tiles.at(product.getLeft()));
    return isWhole || !isTileOperation(op) ? WalkResult::advance() : WalkResult::interrupt();
  });
  return !result.wasInterrupted() && !loop.getOps<kc::TileMmaOp>().empty();
}

void Ring::consume() {
  scf::ForOp loop = pipeline.loop;
  Builder b = Builder::atStartOf(loop.getBody());
  auto [stage, phase] = step(b);
  b.make<kc::MbarrierWaitOp>(full(b, stage), phase);
  for (kc::TileLoadOp load : pipeline.loads) {
    group.tiles.at(load.getMatrix()).stage = stage;
    load.erase();
  }

  b.setInsertionPoint(loop.getBody()->getTerminator());
  if (!canOverlap())
    return release(b, stage, {});
  // A trip's products run on while the next trip's are started, so each stage goes back one late.
  llvm::SetVector<Value> accumulators;
  for (kc::TileMmaOp product : loop.getOps<kc::TileMmaOp>()) {
    product->setAttr(kOverlappedAttr, b.getUnitAttr());
    accumulators.insert(product.getSums());
  }
  b.make<kc::WarpgroupCommitOp>();
  b.make<kc::WarpgroupWaitOp>(TypeRange(), ValueRange(), /*pending=*/1U);
  release(b, before(b, stage), b.ne(loop.getInductionVar(), loop.getLowerBound()));

  b.setInsertionPointAfter(loop);
  for (Value accumulator : accumulators) {
    const Accumulator &sums = group.accumulators.at(accumulator);
    sums.write(b, 0, awaitProducts(b, sums.read(b, 0, sums.count)));
  }
  release(b, before(b, b.load(b.getI32Type(), {state})),
          b.ult(loop.getLowerBound(), loop.getUpperBound()));
}

} // namespace kernelc::tiles
