// Adds a warpgroup that does nothing but fill tiles.
//
//   body   =>   if thread < size { for each group { body, without its pipelined fills } }
//               else             { for each group { only those fills, and what they need } }
//
// The hardware groups are persistent, so the loads of the next group are under way while this one
// writes its results. Ring.h says how the two roles keep in step.

#include "Producer.h"

#include "Common/Regions.h"
#include "Registers.h"
#include "Ring.h"
#include "Turns.h"
#include "kernelc/Analysis/Uniformity.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

bool canRunInProducer(Operation *op) { return isMemoryEffectFree(op) || isReadOnlyLoad(op); }

/// The part of a kernel that decides which tiles its pipelines load.
class Slice {
public:
  Slice(kc::KernelOp kernel, ArrayRef<Pipeline> pipelines) : kernel(kernel) {
    kernel.getBody()->walk([&](Operation *op) {
      if (isa<scf::SCFDialect>(op->getDialect()))
        forEachFlow(op, [&](Value from, Value to) { sources[to].push_back(from); });
    });
    for (const Pipeline &pipeline : pipelines)
      for (Operation *fill : pipeline.fills) {
        addControl(control, fill);
        all.insert_range(inputsOf(fill));
      }
    all.insert_range(control);
    close(all);
  }

  bool needsWorkItems() const {
    return llvm::any_of(all, [](Value value) {
      Operation *op = value.getDefiningOp();
      return op && op->getNumRegions() == 0 && !canRunInProducer(op);
    });
  }

  /// Whether the group's position decides which loads run, or reaches one through control flow.
  bool branchesOnPosition() const {
    Set steering = control;
    for (Value value : all)
      if (!value.getDefiningOp() || value.getDefiningOp()->getNumRegions() != 0)
        steering.insert(value);
    close(steering);
    return llvm::any_of(steering, [](Value value) {
      auto id = value.getDefiningOp<kc::IdOp>();
      return id && (id.getKind() == kc::IdKind::group_id || id.getKind() == kc::IdKind::global_id);
    });
  }

private:
  using Set = llvm::SetVector<Value>;

  void addControl(Set &values, Operation *op) const {
    for (; op != kernel; op = op->getParentOp())
      for (OpOperand *operand : controlOperandsOf(op))
        values.insert(operand->get());
  }

  /// Adds all that `values` depend on.
  void close(Set &values) const {
    for (unsigned next = 0; next < values.size(); ++next) {
      Value value = values[next];
      Operation *op = value.getDefiningOp();
      addControl(values, op ? op : value.getParentBlock()->getParentOp());
      values.insert_range(sources.lookup(value));
      if (op && op->getNumRegions() == 0)
        values.insert_range(op->getOperands());
    }
  }

  Operation *kernel;
  DenseMap<Value, Values> sources;
  Set control, all;
};

/// One group may wait for another only through an atomic. Its partner could then be waiting for it.
bool mayWaitForGroups(kc::KernelOp kernel) {
  return llvm::any_of(collect<kc::AtomicOp>(kernel), [](kc::AtomicOp op) {
    return op.getMemory().getType().getSpace() == kc::Space::global && !op->use_empty();
  });
}

/// With small tiles a trip is so short that waiting for a partner costs more than sharing saves.
bool gainsFromPairs(const Group &group, ArrayRef<Pipeline> pipelines) {
  constexpr unsigned kLeastBytesPerStage = 32 * 1024;
  return llvm::all_of(pipelines, [&](const Pipeline &pipeline) {
    unsigned bytes = 0;
    for (Operation *fill : pipeline.fills)
      bytes += group.tiles.at(tileOf(fill)).bytes();
    return (bytes >= kLeastBytesPerStage || !pipeline.loop) && !isReadByThreads(pipeline);
  });
}

/// Leaves in the producer's copy of the body only `fills`, and what the simplifier can remove.
void stripEffects(Operation *root, const DenseSet<Operation *> &fills) {
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<scf::SCFDialect>(op->getDialect()) ||
        (op->getNumRegions() == 0 && canRunInProducer(op)))
      return WalkResult::advance();
    if (!fills.contains(op)) {
      Builder b(op);
      replace(op,
              llvm::map_to_vector(op->getResultTypes(), [&](Type type) { return b.zero(type); }));
    }
    return WalkResult::skip();
  });
}

/// Puts `work` in the work-items' branch, and a copy of it in the producer's.
void splitRoles(const Group &group, RegisterSplit registers, scf::WhileOp work, Value subgroup,
                IRMapping &mapping) {
  Builder b(work);
  auto setRegisters = [&](unsigned count) {
    if (count != registers.atEntry)
      b.make<kc::SetRegistersOp>(count, registers.atEntry);
  };
  ifOrElse(
      b, b.ule(b.i32(group.size / kSubgroupSize), subgroup),
      [&] {
        setRegisters(registers.producer);
        b.clone(*work, mapping);
      },
      [&] { setRegisters(registers.workItems); });
  work->moveBefore(cast<scf::IfOp>(work->getPrevNode()).elseYield());
}

std::optional<RegisterSplit> splitRegisters(const Group &group, ArrayRef<Pipeline> pipelines) {
  return RegisterSplit::of(group, llvm::any_of(pipelines, [](const Pipeline &pipeline) {
                             return llvm::any_of(pipeline.fills, llvm::IsaPred<kc::TileMapOp>);
                           }));
}

PipelineMaps addMaps(const Group &group, const Pipeline &pipeline) {
  PipelineMaps maps;
  for (Operation *fill : pipeline.fills) {
    auto load = dyn_cast<kc::TileLoadOp>(fill);
    Builder b(fill);
    maps.push_back(load ? MappedTransfer::add(group.kernel, Transfer(b, load),
                                              group.tiles.at(load.getMatrix()))
                        : std::nullopt);
    if (load && !maps.back() && pipeline.loop)
      emitRemark(load.getLoc(), "threads copy this tile: the copy engine needs a matrix ")
          << (load.getStep() ? "with a stride that is known to be 1"
                             : "of the tile's type, with the same stride for every group");
  }
  return maps;
}

/// A load ahead of a pipeline gets a ring of one stage. The copy engine then fills its tile while
/// the work-items still finish the group before. Inside a pipeline, it would hold up the producer.
void addSingleLoads(const Group &group, SmallVector<Pipeline> &pipelines,
                    SmallVector<PipelineMaps> &maps) {
  for (kc::TileLoadOp load : collect<kc::TileLoadOp>(group.kernel)) {
    Pipeline single{.fills = {load}};
    auto isAround = [&](const Pipeline &other) {
      return other.loop && other.loop->isAncestor(load);
    };
    if (llvm::any_of(pipelines, isAround) || !whyNotEarly(load).empty() ||
        Slice(group.kernel, single).needsWorkItems())
      continue;
    if (PipelineMaps own = addMaps(group, single); own.front()) {
      pipelines.push_back(single);
      maps.push_back(own);
    }
  }
}

} // namespace

StringRef whyNoProducer(const Group &group, ArrayRef<Pipeline> pipelines) {
  if (group.size + kWarpgroupSize > group.capabilities.limits.groupSize ||
      !splitRegisters(group, pipelines))
    return "the group leaves no room for more threads";
  if (Slice(group.kernel, pipelines).needsWorkItems())
    return "which tiles are loaded depends on memory that may change, or on a group operation";
  return {};
}

Operation *feedFromProducer(Group &group, ArrayRef<Pipeline> loops) {
  kc::KernelOp kernel = group.kernel;
  RegisterSplit registers = splitRegisters(group, loops).value_or(RegisterSplit());
  SmallVector<Pipeline> pipelines(loops);
  SmallVector<PipelineMaps> maps = llvm::map_to_vector(
      pipelines, [&](const Pipeline &pipeline) { return addMaps(group, pipeline); });
  addSingleLoads(group, pipelines, maps);
  auto isAllMapped = [](const PipelineMaps &own) {
    return llvm::all_of(own, [](auto map) { return map.has_value(); });
  };
  bool canPair = llvm::all_of(maps, isAllMapped) && gainsFromPairs(group, pipelines) &&
                 !Slice(kernel, pipelines).branchesOnPosition() && !mayWaitForGroups(kernel);
  Layout layout = layoutOf(kernel);
  layout.threads = group.size + kWarpgroupSize;
  for (TensorMap &map : layout.tensors)
    map.box[0] /= canPair ? 2 : 1;
  setLayout(kernel, layout);

  PersistentLoop work = PersistentLoop::wrap(kernel, canPair);
  Builder b(work.op);
  b.ifThen(b.eq(b.id(kc::IdKind::hw_thread), b.i32(group.size)), [&] {
    for (unsigned map = 0; map < layout.tensors.size(); ++map)
      b.make<kc::TmaPrefetchOp>(map);
  });
  SmallVector<Ring> rings;
  for (auto [pipeline, own] : llvm::zip(pipelines, maps))
    rings.emplace_back(b, group, work, pipeline, own);
  if (canPair)
    b.make<kc::ClusterBarrierOp>();
  else
    b.make<kc::PartialBarrierOp>(kBarrierOfAll, layout.threads);
  IRMapping mapping;
  Value subgroup = provenUniform(b, b.div(b.id(kc::IdKind::hw_thread), kSubgroupSize));
  splitRoles(group, registers, work.op, subgroup, mapping);
  // A group's signals must outlive its partner's arrivals. With no partner, ptxas makes this
  // barrier number 0 for all threads, and the producer would reach it while the work-items still
  // use that.
  b.setInsertionPointToEnd(kernel.getBody());
  if (canPair)
    b.ifThen(b.ne(work.clusterSize, b.i32(1)), [&] { b.make<kc::ClusterBarrierOp>(); });

  SmallVector<Pipeline> copies(pipelines);
  DenseSet<Operation *> fills;
  for (Pipeline &pipeline : copies) {
    if (pipeline.loop)
      pipeline.loop = cast<scf::ForOp>(mapping.lookup(pipeline.loop.getOperation()));
    for (Operation *&fill : pipeline.fills)
      fills.insert(fill = mapping.lookup(fill));
  }
  auto producer = cast<scf::WhileOp>(mapping.lookup(work.op.getOperation()));
  stripEffects(producer, fills);
  Partner partner(producer);
  SmallVector<Release> releases;
  for (auto [ring, pipeline] : llvm::zip(rings, copies)) {
    ring.produce(pipeline, partner, subgroup);
    releases.push_back(ring.consume());
  }
  scheduleProducts(group, releases, registers.workItems - registersForProducts(group));
  takeTurns(group, pipelines, work.op, subgroup);
  return work.op;
}

} // namespace kernelc::tiles
