#include "Batch.h"

#include "Common/Cost.h"
#include "InnerLoops.h"

using namespace mlir;

namespace kernelc {

using Access = kc::AccessOpInterface;

/// Whether nothing that the loop writes before `load`, in any iteration, can be what it reads.
bool Batch::canGoFirst(kc::LoadOp load) const {
  constexpr size_t kMaxWrites = 64;
  if (hasCooperation)
    return isReadOnlyLoad(load);
  auto found = writes.find(load.getMemory());
  if (found == writes.end())
    return true;
  uint64_t step = 0;
  for (auto [index, stride] : llvm::zip(load.getIndices(), load.getStrides())) {
    if (index == loop.getInductionVar())
      step += stride;
    else if (!loop.isDefinedOutsideOfLoop(index))
      return false;
  }
  auto endOf = [](Access access) { return access.getOffset() + bitWidth(access.getAccessType()); };
  return found->second.size() <= kMaxWrites && llvm::all_of(found->second, [&](Access write) {
           uint64_t begin = std::min(load.getOffset(), write.getOffset());
           bool isApart = endOf(load) <= write.getOffset() || endOf(write) <= load.getOffset();
           return write.getStrides() == load.getStrides() &&
                  llvm::equal(write.getIndices(), load.getIndices()) &&
                  std::max(endOf(load), endOf(write)) - begin <= step &&
                  (isApart || load->isBeforeInBlock(loop.getBody()->findAncestorOpInBlock(*write)));
         });
}

Batch::Batch(scf::ForOp loop) : loop(loop), hasCooperation(cooperates(loop)) {
  loop.walk([&](Access access) {
    if (!isa<kc::LoadOp>(*access))
      writes[access.getMemory()].push_back(access);
  });

  // For each value that needs no earlier iteration: how many loads it waits for, one after another.
  DenseMap<Value, unsigned> waits = {{loop.getInductionVar(), 0}};
  DenseMap<Operation *, unsigned> stageOf;
  for (Operation &op : loop.getBody()->without_terminator()) {
    auto load = dyn_cast<kc::LoadOp>(op);
    bool isFree =
        load ? load.getMemory().getType().getSpace() != kc::Space::local && canGoFirst(load)
             : canSpeculate(&op);
    unsigned stage = 0;
    for (Value operand : op.getOperands()) {
      isFree &= loop.isDefinedOutsideOfLoop(operand) || waits.contains(operand);
      stage = std::max(stage, waits.lookup(operand));
    }
    if (!isFree)
      continue;
    stageOf[&op] = stage;
    waits[op.getResult(0)] = stage + (load ? 1 : 0);
    if (load)
      earlyLoads.push_back(load);
  }

  llvm::SetVector<Operation *> needed(earlyLoads.begin(), earlyLoads.end());
  for (size_t next = 0; next < needed.size(); ++next)
    for (Value operand : needed[next]->getOperands())
      if (stageOf.contains(operand.getDefiningOp()))
        needed.insert(operand.getDefiningOp());
  for (Operation &op : loop.getBody()->without_terminator()) {
    if (!needed.contains(&op)) {
      rest.push_back(&op);
      continue;
    }
    stages.resize(std::max<size_t>(stages.size(), stageOf[&op] + 1));
    stages[stageOf[&op]].push_back(&op);
  }
}

namespace {

/// The copy of one iteration, while it is being written.
struct Copy {
  const Iteration *iteration;
  Value counter;
  IRMapping mapping;

  Operation *add(Builder &b, Operation *op) {
    Operation *copy = b.clone(*op, mapping);
    copy->walk([&](Access access) { splitCounter(access); });
    return copy;
  }

  void splitCounter(Access access) const {
    Address old = Address::of(access);
    Address address{.memory = old.memory, .offset = old.offset, .guard = old.guard};
    for (auto [index, stride] : llvm::zip(old.indices, old.strides)) {
      if (index != counter) {
        address = address.plus(index, stride);
        continue;
      }
      for (auto [term, factor] : iteration->terms)
        address = address.plus(term, factor * stride);
      address = address.plus(uint64_t(iteration->constant) * stride);
    }
    if (llvm::is_contained(old.indices, counter))
      address.assignTo(access);
  }
};

} // namespace

Values Batch::write(Builder &b, ArrayRef<Iteration> iterations, ValueRange carried) const {
  SmallVector<Copy, 1> copies;
  for (const Iteration &iteration : iterations) {
    Value counter = b.i32(0);
    for (auto [term, factor] : iteration.terms)
      counter = b.add(counter, b.mul(term, b.i32(factor)));
    counter = b.add(counter, b.i32(iteration.constant));
    copies.push_back({&iteration, counter});
    copies.back().mapping.map(loop.getInductionVar(), counter);
  }
  for (ArrayRef<Operation *> stage : stages)
    for (Copy &copy : copies)
      for (Operation *op : stage)
        if (auto load = dyn_cast<kc::LoadOp>(copy.add(b, op)); load && copy.iteration->runs)
          load.getGuardMutable().assign(Builder(load).both(copy.iteration->runs, load.getGuard()));

  // A branch would let the driver sink each load to its use. Some idle instructions cost less.
  constexpr uint64_t kMaxSpeculated = 40;
  uint64_t cost = 0;
  for (Operation *op : rest)
    cost += canSpeculate(op) ? costOf(op) : kMaxSpeculated + 1;
  bool needsNoBranch = cost <= kMaxSpeculated;
  Values current = carried;
  for (Copy &copy : copies) {
    auto run = [&] {
      copy.mapping.map(loop.getRegionIterArgs(), current);
      for (Operation *op : rest)
        copy.add(b, op);
      return llvm::map_to_vector<4>(loop.getYieldedValues(), [&](Value value) {
        return copy.mapping.lookupOrDefault(value);
      });
    };
    Value runs = copy.iteration->runs;
    if (runs && needsNoBranch) {
      Values next = run();
      for (auto [value, latest] : llvm::zip(current, next))
        value = b.select(runs, latest, value);
    } else {
      current = b.ifElse(runs, run, [&] { return current; });
    }
  }
  return current;
}

} // namespace kernelc
