#include "Pipelines.h"

#include "Common/Regions.h"
#include "TileCopy.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/IR/Loops.h"

using namespace mlir;

namespace kernelc::tiles {

/// Whether `value` is a function of the loop's counter alone.
static bool isKnownAhead(Value value, scf::ForOp loop, DenseSet<Value> &known) {
  if (loop.isDefinedOutsideOfLoop(value) || value == loop.getInductionVar() ||
      !known.insert(value).second)
    return true;
  Operation *op = value.getDefiningOp();
  return op && op->getNumRegions() == 0 && (isMemoryEffectFree(op) || isReadOnlyLoad(op)) &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return isKnownAhead(operand, loop, known); });
}

/// Why `load` must stay where it is, or "".
static StringRef whyNotEarly(kc::TileLoadOp load, scf::ForOp loop) {
  if (Window(load).start.space() != kc::Space::input)
    return "its memory may change";
  for (Operation *user : load.getMatrix().getUsers()) {
    Operation *inLoop = loop.getBody()->findAncestorOpInBlock(*user);
    if (user != load && (!inLoop || !isa<kc::TileMmaOp>(user) || inLoop->isBeforeInBlock(load)))
      return "its tile is also used before it, after the loop, or by another load";
  }
  DenseSet<Value> known;
  for (Value operand : load->getOperands())
    if (!isKnownAhead(operand, loop, known))
      return "its arguments depend on an earlier trip, on a branch or on memory that may change";
  return {};
}

SmallVector<Pipeline> findPipelines(kc::KernelOp kernel) {
  SmallVector<Pipeline> pipelines;
  for (scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    auto stages = dyn_cast_if_present<IntegerAttr>(loop->removeAttr(kStagesAttr));
    if (!stages)
      continue;
    Pipeline pipeline{.loop = loop,
                      .stages = unsigned(std::clamp<int64_t>(stages.getInt(), 1, 16))};
    for (kc::TileLoadOp load : loop.getOps<kc::TileLoadOp>()) {
      if (StringRef reason = whyNotEarly(load, loop); reason.empty())
        pipeline.loads.push_back(load);
      else
        emitRemark(load.getLoc(), "this load is not pipelined: ") << reason;
    }
    if (!pipeline.loads.empty())
      pipelines.push_back(pipeline);
  }
  return pipelines;
}

static Value recompute(Builder &b, Value value, scf::ForOp loop, IRMapping &mapping) {
  if (!mapping.contains(value) && !loop.isDefinedOutsideOfLoop(value)) {
    for (Value operand : value.getDefiningOp()->getOperands())
      recompute(b, operand, loop, mapping);
    b.clone(*value.getDefiningOp(), mapping);
  }
  return mapping.lookupOrDefault(value);
}

Transfer Pipeline::windowAt(Builder &b, kc::TileLoadOp load, Value trip) const {
  IRMapping mapping;
  mapping.map(scf::ForOp(loop).getInductionVar(), trip);
  return Transfer(b, load, llvm::map_to_vector(load->getOperands(), [&](Value operand) {
                    return recompute(b, operand, loop, mapping);
                  }));
}

namespace {

/// What the two feeders share. Trips are counted from zero.
class Feeder {
public:
  Feeder(Group &group, const Pipeline &pipeline)
      : b(pipeline.loop), group(group), pipeline(pipeline), loop(pipeline.loop) {
    Value begin = loop.getLowerBound();
    Value end = loop.getUpperBound();
    trips = b.select(b.ult(begin, end), b.sub(end, begin), b.i32(0));
    // A driver would unroll the loop until it no longer fits the instruction cache.
    loop->setAttr(kTailAttr, b.getUnitAttr());
  }
  Feeder(const Feeder &) = delete;
  ~Feeder() {
    for (kc::TileLoadOp load : pipeline.loads)
      load.erase();
  }

  void barrier() { b.make<kc::BarrierOp>(/*shared_only=*/true); }
  Value stageOf(Value trip) { return pipeline.stages > 1 ? b.rem(trip, pipeline.stages) : Value(); }

  /// Moves to the top of the loop's body, and returns the trip.
  Value enterLoop() {
    b.setInsertionPointToStart(loop.getBody());
    Value trip = b.sub(loop.getInductionVar(), loop.getLowerBound());
    Value stage = stageOf(trip);
    for (kc::TileLoadOp load : pipeline.loads)
      group.tiles.at(load.getMatrix()).stage = stage;
    return trip;
  }

  /// Gets a load's number, its copy and the stage to fill.
  using Visitor = function_ref<void(unsigned, TileCopy &, Value)>;

  /// Visits the copies of the trip `ahead` after `trip`, if there is one.
  void lookAhead(Value trip, unsigned ahead, Visitor visit) {
    b.ifThen(b.ult(b.i32(ahead), b.sub(trips, trip)), [&] {
      Value later = b.add(trip, b.i32(ahead));
      unsigned index = 0;
      for (kc::TileLoadOp load : pipeline.loads) {
        TileCopy copy(b, group.facts,
                      pipeline.windowAt(b, load, b.add(loop.getLowerBound(), later)),
                      group.tiles.at(load.getMatrix()), b.id(kc::IdKind::local_index), group.size);
        visit(index++, copy, stageOf(later));
      }
    });
  }

  Builder b;

private:
  Group &group;
  const Pipeline &pipeline;
  scf::ForOp loop;
  Value trips;
};

} // namespace

void feedByAsyncCopies(Group &group, const MatrixUnit &unit, const Pipeline &pipeline) {
  Feeder feeder(group, pipeline);
  Builder &b = feeder.b;
  // The last products of an earlier run may still be reading.
  feeder.barrier();
  // Every trip closes one batch, even an empty one, so that counting them tells which are done.
  auto start = [&](Value trip, unsigned ahead) {
    feeder.lookAhead(trip, ahead, [](unsigned, TileCopy &copy, Value stage) {
      copy.run(stage, /*mayBeAsync=*/true);
    });
    b.make<kc::AsyncCommitOp>();
  };
  for (unsigned ahead = 0; ahead + 1 < pipeline.stages; ++ahead)
    start(b.i32(0), ahead);

  Value trip = feeder.enterLoop();
  b.make<kc::AsyncWaitOp>(pipeline.stages - 2);
  unit.publish(b);
  feeder.barrier();
  start(trip, pipeline.stages - 1);
}

void feedThroughRegisters(Group &group, const MatrixUnit &unit, const Pipeline &pipeline) {
  Feeder feeder(group, pipeline);
  Builder &b = feeder.b;
  Values registers;
  for (kc::TileLoadOp load : pipeline.loads) {
    unsigned bytes = TileCopy::bytesAhead(group.tiles.at(load.getMatrix()), load, group.size);
    registers.push_back(bytes != 0 ? b.alloc(kc::Space::local, bytes, "ahead") : Value());
  }
  auto fetch = [&](Value trip, unsigned ahead) {
    feeder.lookAhead(trip, ahead, [&](unsigned index, TileCopy &copy, Value) {
      if (registers[index])
        copy.fetch(registers[index]);
    });
  };
  auto finish = [&](Value trip, unsigned ahead) {
    feeder.barrier();
    feeder.lookAhead(trip, ahead, [&](unsigned index, TileCopy &copy, Value) {
      if (registers[index])
        copy.finish(registers[index]);
      else
        copy.run({}, /*mayBeAsync=*/false);
    });
    unit.publish(b);
    feeder.barrier();
  };
  fetch(b.i32(0), 0);
  finish(b.i32(0), 0);

  // Both halves are in one trip, since drivers copy what a loop carries, and so wait for it.
  Value trip = feeder.enterLoop();
  fetch(trip, 1);
  b.setInsertionPoint(b.getInsertionBlock()->getTerminator());
  finish(trip, 1);
}

} // namespace kernelc::tiles
