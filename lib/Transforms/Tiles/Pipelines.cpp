#include "Pipelines.h"

#include "Common/Regions.h"
#include "WidenMap.h"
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

llvm::SetVector<Value> inputsOf(Operation *fill) {
  llvm::SetVector<Value> inputs;
  fill->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (!isTile(operand) && !fill->isAncestor(operand.getParentBlock()->getParentOp()))
        inputs.insert(operand);
  });
  return inputs;
}

StringRef whyNotEarly(Operation *fill) {
  if (auto map = dyn_cast<kc::TileMapOp>(fill); map && !onlyComputesTile(map))
    return "it does not just set every element of one tile from read-only memory";
  if (isa<kc::TileLoadOp>(fill) && Window(fill).start.space() != kc::Space::input)
    return "its memory may change";
  for (Operation *user : usersOfMatrix(tileOf(fill))) {
    Operation *beside = fill->getBlock()->findAncestorOpInBlock(*user);
    if (user != fill &&
        (!beside || beside->isBeforeInBlock(fill) || writesMatrix(user, tileOf(fill))))
      return "its tile is also used before it or after the loop, or written by something else";
  }
  return {};
}

static bool isFill(Operation *op) {
  auto map = dyn_cast<kc::TileMapOp>(op);
  return map ? !firstAccumulatorOf(map) && writesMatrix(map, tileOf(map)) : isa<kc::TileLoadOp>(op);
}

SmallVector<Pipeline> findPipelines(kc::KernelOp kernel) {
  SmallVector<Pipeline> pipelines;
  for (scf::ForOp loop : collect<scf::ForOp>(kernel)) {
    auto stages = dyn_cast_if_present<IntegerAttr>(loop->removeAttr(kStagesAttr));
    if (!stages)
      continue;
    Pipeline pipeline{.loop = loop,
                      .stages = unsigned(std::clamp<int64_t>(stages.getInt(), 1, 16))};
    for (Operation *fill :
         llvm::make_filter_range(llvm::make_pointer_range(*loop.getBody()), isFill)) {
      StringRef reason = whyNotEarly(fill);
      DenseSet<Value> known;
      if (reason.empty() && !llvm::all_of(inputsOf(fill), [&](Value input) {
            return isKnownAhead(input, loop, known);
          }))
        reason = "it depends on an earlier trip, on a branch or on memory that may change";
      if (reason.empty())
        pipeline.fills.push_back(fill);
      else
        emitRemark(fill->getLoc(),
                   isa<kc::TileLoadOp>(fill) ? "this load" : "this loop over a tile")
            << " is not pipelined: " << reason;
    }
    if (!pipeline.fills.empty())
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

IRMapping Pipeline::valuesAt(Builder &b, Operation *fill, Value counter) const {
  IRMapping mapping;
  if (!loop)
    return mapping;
  mapping.map(scf::ForOp(loop).getInductionVar(), counter);
  for (Value input : inputsOf(fill))
    recompute(b, input, loop, mapping);
  return mapping;
}

Value Pipeline::trips(Builder &b) const {
  Value begin = scf::ForOp(loop).getLowerBound();
  Value end = scf::ForOp(loop).getUpperBound();
  return b.select(b.ult(begin, end), b.sub(end, begin), b.i32(0));
}

namespace {

/// What the two feeders share. Trips are counted from zero.
class Feeder {
public:
  Feeder(Group &group, const Pipeline &pipeline)
      : b(pipeline.loop), group(group), pipeline(pipeline), loop(pipeline.loop),
        trips(pipeline.trips(b)) {
    // A driver would unroll the loop until it no longer fits the instruction cache.
    loop->setAttr(kTailAttr, b.getUnitAttr());
  }
  Feeder(const Feeder &) = delete;
  ~Feeder() {
    for (Operation *fill : pipeline.fills)
      fill->erase();
  }

  void barrier() { b.make<kc::BarrierOp>(/*shared_only=*/true); }
  Value stageOf(Value trip) { return pipeline.stages > 1 ? b.rem(trip, pipeline.stages) : Value(); }

  /// Moves to the top of the loop's body, and returns the trip.
  Value enterLoop() {
    b.setInsertionPointToStart(loop.getBody());
    Value trip = b.sub(loop.getInductionVar(), loop.getLowerBound());
    Value stage = stageOf(trip);
    for (Operation *fill : pipeline.fills)
      group.tiles.at(tileOf(fill)).stage = stage;
    return trip;
  }
  void goToEndOfLoop() { b.setInsertionPoint(loop.getBody()->getTerminator()); }

  /// Gives the fills that can wait in registers their local memory.
  void allocateRegisters(function_ref<bool(Operation *)> wants) {
    for (Operation *fill : pipeline.fills) {
      unsigned bytes = wants(fill) ? Fill::bytesAhead(group, fill, group.size) : 0;
      registers.push_back(bytes != 0 ? b.alloc(kc::Space::local, bytes, "ahead") : Value());
    }
  }

  /// A copy skips its first half where it is misaligned. Without this, it would seem to need what
  /// an earlier trip left there, and the loop would carry all of that.
  void clearRegisters() {
    for (auto [fill, own] : llvm::zip(pipeline.fills, registers))
      if (own && isa<kc::TileLoadOp>(fill))
        for (unsigned at = 0; at < Fill::bytesAhead(group, fill, group.size); at += 4)
          b.store(b.i32(0), Address{own}.plus(at * 8));
  }

  /// Gets a fill, its registers or null, and the stage to fill.
  using Visitor = function_ref<void(Fill &, Value, Value)>;

  /// Visits the fills of the trip `ahead` after `trip`, if there is one.
  void lookAhead(Value trip, unsigned ahead, Visitor visit) {
    b.ifThen(b.ult(b.i32(ahead), b.sub(trips, trip)), [&] {
      Value later = b.add(trip, b.i32(ahead));
      for (auto [fill, own] : llvm::zip(pipeline.fills, registers)) {
        IRMapping values = pipeline.valuesAt(b, fill, b.add(loop.getLowerBound(), later));
        visit(*Fill::of(b, group, fill, values, b.id(kc::IdKind::local_index), group.size), own,
              stageOf(later));
      }
    });
  }

  Builder b;

private:
  Group &group;
  const Pipeline &pipeline;
  scf::ForOp loop;
  Value trips;
  Values registers;
};

} // namespace

void feedByAsyncCopies(Group &group, const MatrixUnit &unit, const Pipeline &pipeline) {
  Feeder feeder(group, pipeline);
  Builder &b = feeder.b;
  // A computed tile has no asynchronous form, so its loads wait in registers for one trip.
  feeder.allocateRegisters(llvm::IsaPred<kc::TileMapOp>);
  // The last products of an earlier run may still be reading.
  feeder.barrier();
  // Every trip closes one batch, even an empty one, so that counting them tells which are done.
  auto start = [&](Value trip, unsigned ahead) {
    feeder.lookAhead(trip, ahead, [](Fill &fill, Value registers, Value stage) {
      if (registers)
        fill.fetch(registers);
      else
        fill.run(stage, /*mayBeAsync=*/true);
    });
    b.make<kc::AsyncCommitOp>();
  };
  auto finish = [&](Value trip, unsigned ahead) {
    feeder.lookAhead(trip, ahead, [](Fill &fill, Value registers, Value stage) {
      if (registers)
        fill.finish(registers, stage);
    });
  };
  for (unsigned ahead = 0; ahead + 1 < pipeline.stages; ++ahead) {
    start(b.i32(0), ahead);
    finish(b.i32(0), ahead);
  }

  Value trip = feeder.enterLoop();
  b.make<kc::AsyncWaitOp>(pipeline.stages - 2);
  unit.publish(b);
  feeder.barrier();
  start(trip, pipeline.stages - 1);
  feeder.goToEndOfLoop();
  finish(trip, pipeline.stages - 1);
}

void feedThroughRegisters(Group &group, const MatrixUnit &unit, const Pipeline &pipeline) {
  Feeder feeder(group, pipeline);
  Builder &b = feeder.b;
  feeder.allocateRegisters([](Operation *) { return true; });
  auto fetch = [&](Value trip, unsigned ahead) {
    feeder.lookAhead(trip, ahead, [](Fill &fill, Value registers, Value) {
      if (registers)
        fill.fetch(registers);
    });
  };
  auto finish = [&](Value trip, unsigned ahead) {
    feeder.barrier();
    feeder.lookAhead(trip, ahead, [](Fill &fill, Value registers, Value stage) {
      if (registers)
        fill.finish(registers, stage);
      else
        fill.run(stage, /*mayBeAsync=*/false);
    });
    unit.publish(b);
    feeder.barrier();
  };
  fetch(b.i32(0), 0);
  finish(b.i32(0), 0);

  // Both halves are in one trip, since drivers copy what a loop carries, and so wait for it.
  Value trip = feeder.enterLoop();
  feeder.clearRegisters();
  fetch(trip, 1);
  feeder.goToEndOfLoop();
  finish(trip, 1);
}

} // namespace kernelc::tiles
