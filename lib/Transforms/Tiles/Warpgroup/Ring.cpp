#include "Ring.h"

#include "Producer.h"

using namespace mlir;

namespace kernelc::tiles {

struct Ring::Copy {
  const Tile &tile;
  unsigned map;
  MapPosition at;
  /// Whether the partner wants the same.
  Value isShared;
};

bool isReadByThreads(const Pipeline &pipeline) {
  return llvm::any_of(pipeline.fills, [](Operation *fill) {
    return llvm::any_of(usersOfMatrix(tileOf(fill)),
                        [&](Operation *user) { return user != fill && !isa<kc::TileMmaOp>(user); });
  });
}

Ring::Ring(Builder &b, Group &group, const PersistentLoop &work, const Pipeline &pipeline,
           PipelineMaps ownMaps)
    : group(group), work(work), pipeline(pipeline), maps(std::move(ownMaps)),
      isMixed(!llvm::all_equal(llvm::map_range(maps, [](auto map) { return map.has_value(); }))),
      hasThreadReaders(isReadByThreads(pipeline)),
      signals(b.alloc(kc::Space::shared, pipeline.stages * kSignalBytesPerStage, "signals")),
      state(b.alloc(kc::Space::local, 8, "ring")) {
  b.store(b.i32(0), {state});
  b.store(b.i32(0), Address{state}.plus(32));
  b.ifThen(b.eq(b.id(kc::IdKind::hw_thread), b.i32(0)), [&] {
    Value readers = b.i32(hasThreadReaders ? group.size : group.size / kSubgroupSize);
    if (work.clusterSize)
      readers = b.mul(readers, work.clusterSize);
    for (unsigned stage = 0; stage < pipeline.stages; ++stage) {
      Value filled = full(b, b.i32(stage));
      b.make<kc::MbarrierInitOp>(filled, b.i32(isMixed ? 2 : 1));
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
  Value stage = pipeline.stages > 1 ? b.load(b.getI32Type(), {state}) : b.i32(0);
  Value phase = b.load(b.getI32Type(), Address{state}.plus(32));
  Value isLast = b.eq(stage, b.i32(pipeline.stages - 1));
  b.store(b.select(isLast, b.i32(0), b.add(stage, b.i32(1))), {state});
  b.store(b.bitXor(phase, b.resize(isLast, b.getI32Type())), Address{state}.plus(32));
  return {stage, phase};
}

//===------------------------------------------------------------------------------------------===//
// The producer
//===------------------------------------------------------------------------------------------===//

static Value threadOfProducer(Builder &b) {
  return b.rem(b.id(kc::IdKind::hw_thread), kWarpgroupSize);
}

void Ring::startCopies(Builder &b, const Copy &copy, Value stage) const {
  const Tile &tile = copy.tile;
  auto copyBox = [&](Value down, bool toBoth) {
    for (unsigned chunk = 0; chunk < tile.chunksPerRow(); chunk += tile.chunksPerPanel()) {
      Address to = tile.at(b, stage, b.i32(0), b.i32(chunk)).plus(down, tile.pitchBytes() * 8);
      Value box = chunkPointer(b, to);
      Value filled = full(b, stage);
      Value row = b.add(copy.at.row, down);
      Value column = b.add(copy.at.column, b.i32(chunk * tile.perChunk()));
      b.make<kc::TmaCopyOp>(box, filled, row, column, copy.at.shift, copy.map, toBoth);
    }
  };
  if (!copy.isShared)
    return copyBox(b.i32(0), /*toBoth=*/false);
  Value half = b.i32(tile.rows / 2);
  ifOrElse(
      b, copy.isShared, [&] { copyBox(b.mul(work.rank, half), /*toBoth=*/true); },
      [&] {
        copyBox(b.i32(0), /*toBoth=*/false);
        copyBox(half, /*toBoth=*/false);
      });
}

/// Starts the loads of a computed tile one trip early. Returns the registers that have this trip's,
/// or null if the fill has no such halves.
Value Ring::fetchAhead(Builder &b, const Pipeline &copy, Operation *fill) const {
  unsigned bytes = isa<kc::TileMapOp>(fill) ? Fill::bytesAhead(group, fill, kWarpgroupSize) : 0;
  if (bytes == 0)
    return {};
  scf::ForOp loop = copy.loop;
  Value next = b.alloc(kc::Space::local, bytes, "ahead");
  auto fetch = [&](Builder &at, Value counter) {
    at.ifThen(at.ult(counter, loop.getUpperBound()), [&] {
      Fill::of(at, group, fill, copy.valuesAt(at, fill, counter), threadOfProducer(at),
               kWarpgroupSize)
          ->fetch(next);
    });
  };
  Builder ahead(loop);
  fetch(ahead, loop.getLowerBound());
  Value current = b.alloc(kc::Space::local, bytes);
  for (uint64_t bit = 0; bit < 8 * bytes; bit += 32)
    b.store(b.load(b.getI32Type(), Address{next}.plus(bit)), Address{current}.plus(bit));
  fetch(b, b.add(loop.getInductionVar(), b.i32(1)));
  return current;
}

void Ring::produce(const Pipeline &copy, Partner &partner, Value subgroup) {
  // The work-items wait for a loop's stage at its top, so it is filled there, ahead of the stages
  // of any inner loop.
  scf::ForOp loop = copy.loop;
  Builder b = loop ? Builder::atStartOf(loop.getBody()) : Builder(copy.fills.front());
  Value thread = threadOfProducer(b);
  SmallVector<Copy, 2> copies;
  SmallVector<std::unique_ptr<Fill>, 2> mapped;
  SmallVector<std::pair<std::unique_ptr<Fill>, Value>, 2> others;
  Value usesEngine = b.boolean(true);
  unsigned bytes = 0;
  for (auto [fill, map] : llvm::zip(copy.fills, maps)) {
    IRMapping values = copy.valuesAt(b, fill, loop ? loop.getInductionVar() : Value());
    std::unique_ptr<Fill> byThreads = Fill::of(b, group, fill, values, thread, kWarpgroupSize);
    if (!map) {
      others.emplace_back(std::move(byThreads), fetchAhead(b, copy, fill));
      continue;
    }
    mapped.push_back(std::move(byThreads));
    const Tile &tile = group.tiles.at(tileOf(fill));
    copies.push_back(
        {tile, map->number, map->locate(b, group.facts, Transfer(b, fill, values), tile)});
    usesEngine = b.both(usesEngine, copies.back().at.isValid);
    bytes += tile.bytes();
  }
  if (work.clusterSize) {
    Value bothUseEngine =
        b.both(b.ne(work.clusterSize, b.i32(1)), b.both(usesEngine, partner.versionOf(usesEngine)));
    auto isSame = [&](Value value) {
      return value ? b.eq(value, partner.versionOf(value)) : value;
    };
    for (Copy &each : copies)
      each.isShared = b.both(b.both(bothUseEngine, isSame(each.at.shift)),
                             b.both(isSame(each.at.row), isSame(each.at.column)));
  }

  auto [stage, phase] = step(b);
  Value isFirst = b.eq(subgroup, b.i32(group.size / kSubgroupSize));
  // Only one subgroup waits, as the others could fall a whole phase behind.
  auto awaitStage = [&] {
    Value emptied = empty(b, stage);
    b.make<kc::MbarrierWaitOp>(emptied, b.bitXor(phase, b.i32(1)));
  };
  auto startEngine = [&] {
    // The copy engine must not overtake the loads of the stage's last readers.
    if (hasThreadReaders)
      b.make<kc::ProxyFenceOp>();
    b.make<kc::MbarrierExpectOp>(full(b, stage), bytes);
    for (const Copy &each : copies)
      startCopies(b, each, stage);
  };
  auto arrive = [&](Value condition) {
    b.ifThen(b.both(condition, b.eq(thread, b.i32(0))),
             [&] { b.make<kc::MbarrierArriveOp>(full(b, stage), /*rank=*/Value()); });
  };
  auto withEngine = [&] {
    b.ifThen(isFirst, [&] {
      awaitStage();
      startEngine();
    });
  };
  auto withThreads = [&] {
    b.ifThen(isFirst, [&] {
      awaitStage();
      if (isMixed)
        b.ifThen(usesEngine, startEngine);
    });
    b.make<kc::PartialBarrierOp>(kBarrierOfProducer, kWarpgroupSize);
    b.ifThen(isMixed ? b.bitNot(usesEngine) : Value(), [&] {
      for (const std::unique_ptr<Fill> &fill : mapped)
        fill->runInLoop(stage);
    });
    for (const auto &[fill, registers] : others)
      if (registers)
        fill->finish(registers, stage);
      else
        fill->runInLoop(stage);
    b.make<kc::AsyncCommitOp>();
    b.make<kc::AsyncWaitOp>(/*pending=*/0U);
    b.make<kc::ProxyFenceOp>();
    b.make<kc::PartialBarrierOp>(kBarrierOfProducer, kWarpgroupSize);
    arrive({});
    if (isMixed)
      arrive(b.bitNot(usesEngine));
  };
  if (others.empty())
    ifOrElse(b, usesEngine, withEngine, withThreads);
  else
    withThreads();
  for (Operation *fill : copy.fills)
    fill->erase();
}

//===------------------------------------------------------------------------------------------===//
// The work-items
//===------------------------------------------------------------------------------------------===//

void Ring::release(Builder &b, Value stage, Value condition) const {
  Value emptied = empty(b, stage);
  if (hasThreadReaders)
    return b.ifThen(condition, [&] { b.make<kc::MbarrierArriveOp>(emptied, /*rank=*/Value()); });
  // Lane n of each subgroup tells group n of the cluster.
  Value lane = b.id(kc::IdKind::lane_id);
  b.ifThen(b.both(condition, b.ult(lane, work.clusterSize ? work.clusterSize : b.i32(1))),
           [&] { b.make<kc::MbarrierArriveOp>(emptied, work.clusterSize ? lane : Value()); });
}

Release Ring::consume() {
  scf::ForOp loop = pipeline.loop;
  Builder b = loop ? Builder::atStartOf(loop.getBody()) : Builder(pipeline.fills.front());
  auto [stage, phase] = step(b);
  Operation *last = b.make<kc::MbarrierWaitOp>(full(b, stage), phase);
  for (Operation *fill : pipeline.fills) {
    Value tile = tileOf(fill);
    group.tiles.at(tile).stage = stage;
    fill->erase();
    for (Operation *user : usersOfMatrix(tile))
      if (Operation *beside = last->getBlock()->findAncestorOpInBlock(*user);
          beside && last->isBeforeInBlock(beside))
        last = beside;
  }
  return {last, loop, [this, stage](Builder &at, Value condition, bool isPrevious) {
            // The loop's own value does not reach past its end, where the state has moved on.
            bool isInLoop =
                pipeline.loop && pipeline.loop->isAncestor(at.getBlock()->getParentOp());
            Value current = isInLoop || !isPrevious ? stage : at.load(at.getI32Type(), {state});
            release(at, isPrevious ? before(at, current) : current, condition);
          }};
}

} // namespace kernelc::tiles
