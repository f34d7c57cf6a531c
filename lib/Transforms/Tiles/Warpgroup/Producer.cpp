// Adds a warpgroup that does nothing but load tiles.
//
//   body   =>   if thread < size { for each group { body, without its pipelined loads } }
//               else             { for each group { only those loads, and what they need } }
//
// The hardware groups are persistent, so the loads of the next group are under way while this one
// writes its results. Ring.h says how the two roles keep in step.

#include "Producer.h"

#include "Common/Regions.h"
#include "Ring.h"
#include "kernelc/Analysis/Uniformity.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

constexpr unsigned kProducerRegisters = 56;

/// The registers of each work-item once the producer has given up what it can.
unsigned registersBesideProducer(unsigned size) {
  unsigned all = registersPerThread(size + kWarpgroupSize) * (size + kWarpgroupSize);
  return std::min<unsigned>(llvm::alignDown((all - kProducerRegisters * kWarpgroupSize) / size, 8),
                            registersPerThread(size));
}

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
      for (kc::TileLoadOp load : pipeline.loads) {
        addControl(control, load);
        all.insert_range(load->getOperands().drop_front());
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
    for (kc::TileLoadOp load : pipeline.loads)
      bytes += group.tiles.at(load.getMatrix()).bytes();
    return bytes >= kLeastBytesPerStage;
  });
}

/// Leaves in the producer's copy of the body only `loads`, and what the simplifier can remove.
void stripEffects(Operation *root, const DenseSet<Operation *> &loads) {
  root->walk([&](Operation *op) {
    if (isa<scf::SCFDialect>(op->getDialect()) || loads.contains(op) ||
        (op->getNumRegions() == 0 && canRunInProducer(op)))
      return;
    Builder b(op);
    replace(op, llvm::map_to_vector(op->getResultTypes(), [&](Type type) { return b.zero(type); }));
  });
}

/// Puts `work` in the work-items' branch, and a copy of it in the producer's.
void splitRoles(const Group &group, scf::WhileOp work, Value subgroup, IRMapping &mapping) {
  // An epilogue needs some room too. A kernel that has enough may share its multiprocessor instead.
  constexpr unsigned kSpareRegisters = 32;
  unsigned atEntry = registersPerThread(group.size + kWarpgroupSize);
  Builder b(work);
  auto setRegisters = [&](unsigned count) {
    if (registersForWarpgroups(group) + kSpareRegisters > atEntry &&
        registersBesideProducer(group.size) > atEntry)
      b.make<kc::SetRegistersOp>(count, atEntry);
  };
  ifOrElse(
      b, b.ule(b.i32(group.size / kSubgroupSize), subgroup),
      [&] {
        setRegisters(kProducerRegisters);
        b.clone(*work, mapping);
      },
      [&] { setRegisters(registersBesideProducer(group.size)); });
  work->moveBefore(cast<scf::IfOp>(work->getPrevNode()).elseYield());
}

} // namespace

StringRef whyNoProducer(const Group &group, ArrayRef<Pipeline> pipelines) {
  if (group.size + kWarpgroupSize > group.capabilities.limits.groupSize ||
      registersForWarpgroups(group) > registersBesideProducer(group.size))
    return "the group leaves no room for more threads";
  if (Slice(group.kernel, pipelines).needsWorkItems())
    return "which tiles are loaded depends on memory that may change, or on a group operation";
  return {};
}

void feedFromProducer(Group &group, ArrayRef<Pipeline> pipelines) {
  kc::KernelOp kernel = group.kernel;
  bool canPair = !Slice(kernel, pipelines).branchesOnPosition() && !mayWaitForGroups(kernel) &&
                 gainsFromPairs(group, pipelines);
  SmallVector<SmallVector<std::optional<unsigned>>> maps;
  for (const Pipeline &pipeline : pipelines) {
    auto &own = maps.emplace_back();
    for (kc::TileLoadOp load : pipeline.loads) {
      if (own.emplace_back(addTensorMap(kernel, load, group.tiles.at(load.getMatrix()))))
        continue;
      canPair = false;
      emitRemark(load.getLoc(), "threads copy this tile: the copy engine needs a matrix ")
          << (load.getStep() ? "whose last stride is known to be 1"
                             : "of the tile's type that is the same for every group");
    }
  }
  Layout layout = layoutOf(kernel);
  layout.threads = group.size + kWarpgroupSize;
  for (TensorMap &map : layout.tensors)
    map.box[0] /= canPair ? 2 : 1;
  setLayout(kernel, layout);

  PersistentLoop work = PersistentLoop::wrap(kernel, canPair);
  Builder b(work.op);
  SmallVector<Ring> rings;
  for (const Pipeline &pipeline : pipelines)
    rings.emplace_back(b, group, work, pipeline);
  if (canPair)
    b.make<kc::ClusterBarrierOp>();
  else
    b.make<kc::PartialBarrierOp>(kBarrierOfAll, layout.threads);
  IRMapping mapping;
  Value subgroup = provenUniform(b, b.div(b.id(kc::IdKind::hw_thread), kSubgroupSize));
  splitRoles(group, work.op, subgroup, mapping);
  // A group's signals must outlive its partner's arrivals. With no partner, ptxas makes this
  // barrier number 0 for all threads, and the producer would reach it while the work-items still
  // use that.
  b.setInsertionPointToEnd(kernel.getBody());
  if (canPair)
    b.ifThen(b.ne(work.clusterSize, b.i32(1)), [&] { b.make<kc::ClusterBarrierOp>(); });

  SmallVector<Pipeline> copies(pipelines);
  DenseSet<Operation *> loads;
  for (Pipeline &pipeline : copies) {
    pipeline.loop = cast<scf::ForOp>(mapping.lookup(pipeline.loop.getOperation()));
    for (kc::TileLoadOp &load : pipeline.loads) {
      load = cast<kc::TileLoadOp>(mapping.lookup(load.getOperation()));
      loads.insert(load);
    }
  }
  auto producer = cast<scf::WhileOp>(mapping.lookup(work.op.getOperation()));
  stripEffects(producer, loads);
  Partner partner(producer);
  for (auto [ring, pipeline, own] : llvm::zip(rings, copies, maps)) {
    ring.produce(pipeline, own, partner, subgroup);
    ring.consume();
  }
}

} // namespace kernelc::tiles
