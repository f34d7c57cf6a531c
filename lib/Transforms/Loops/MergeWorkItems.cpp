// Lets each thread of a GPU run two work-items of a kernel that reduces a row. Much of such a
// kernel is the same for all work-items, or is the reduction, and is then paid for half as often.
// Twice as many rows are also resident, which is what a short row lacks.
//   a group of 256   =>   a group of 128, in which thread t is work-items t and t + 128
// Needs: simplified IR.  Leaves: the same results, and the smaller group in the signature.

#include "Common/Cost.h"
#include "Groups/Combiner.h"
#include "Groups/Groups.h"
#include "InnerLoops.h"
#include "StridedLoop.h"
#include "kernelc/IR/Properties.h"
#include "kernelc/Transforms/Lowering.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc {
namespace {

// A smaller group has too few threads to spare. A larger one is chosen for a few long rows, which
// need all the threads that they can get.
constexpr std::array<uint32_t, 3> kGroup = {256, 1, 1};
constexpr uint32_t kThreads = kGroup[0] / 2;

bool isGroupReduction(kc::CollectiveOp op) {
  return op.getScope() == kc::Scope::group && !kc::isVote(op.getKind()) &&
         !kc::takesLane(op.getKind()) && op.getKind() != kc::CollectiveKind::scan;
}

/// A row kernel is a list of reductions, loops over the row, and simple code between them.
bool isRowKernel(kc::KernelOp kernel) {
  // More than this outside the loops, and the copies would take too many registers.
  constexpr uint64_t kMaxOwnCost = 384;
  auto collectives = kernel.getBody()->getOps<kc::CollectiveOp>();
  if (collectives.empty() || !llvm::all_of(collectives, isGroupReduction))
    return false;
  Uniformity uniformity(kernel);
  uint64_t ownCost = 0;
  for (Operation &op : *kernel.getBody()) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (isGroupLoop(loop) && !loop->hasAttr(kExactLoopAttr) &&
          signatureOf(kernel).mode != FloatMode::Exact && !hasInnerLoop(loop))
        continue;
      std::optional<StridedLoop> strided = matchStridedLoop(loop, kGroup);
      if (!strided || strided->size != kGroup[0] || !isPlainInnerLoop(loop) ||
          !strided->origin.terms.empty() || strided->origin.constant < 0 ||
          !llvm::all_of(
              inputsOf(*strided), [&](Value v) { return uniformity.of(v) == Agreement::Group; }))
        return false;
    } else if (!isa<kc::CollectiveOp>(op)) {
      if (contains<scf::ForOp, scf::WhileOp, kc::CollectiveOp, kc::BarrierOp, kc::FenceOp,
                   kc::AllocOp>(&op))
        return false;
      ownCost += totalCostOf(&op);
    }
  }
  return ownCost <= kMaxOwnCost;
}

class Merger {
public:
  explicit Merger(kc::KernelOp kernel) : kernel(kernel), b(kernel) {}

  void run();

private:
  Values copiesOf(Value value) const;
  void mapAll(Value value, ValueRange copies);
  Value idOf(kc::IdOp id, unsigned item);
  Value addInOrder(Values values, const Combiner &combiner);
  void merge(kc::CollectiveOp op);
  void mergeGroupLoop(scf::ForOp loop);
  void merge(const StridedLoop &strided);

  kc::KernelOp kernel;
  /// What stands for each value, in each of a thread's work-items.
  std::array<IRMapping, 2> items;
  /// The results of loops that have already gathered the terms of all those work-items.
  DenseSet<Value> gathered;
  Builder b;
};

Values Merger::copiesOf(Value value) const {
  return {items[0].lookupOrDefault(value), items[1].lookupOrDefault(value)};
}

void Merger::mapAll(Value value, ValueRange copies) {
  items[0].map(value, copies.front());
  items[1].map(value, copies.back());
}

Value Merger::idOf(kc::IdOp id, unsigned item) {
  using enum kc::IdKind;
  Value own = b.id(id.getKind(), id.getDim());
  if (id.getDim() != 0)
    return own;
  Value local = b.add(b.id(local_id), b.i32(item * kThreads));
  switch (id.getKind()) {
  case local_id:
  case local_index:
    return local;
  case global_id:
    return b.add(b.mul(b.id(group_id), b.i32(kGroup[0])), local);
  case global_size:
    return b.mul(b.id(group_count), b.i32(kGroup[0]));
  case subgroup_id:
    return b.add(own, b.i32(item * kThreads / kSubgroupSize));
  default:
    return own;
  }
}

/// Does the butterfly of each work-item's subgroup, and the first step among the subgroups. After
/// the first step of a butterfly, half of the lanes can work for one value and half for the other.
Value Merger::addInOrder(Values values, const Combiner &combiner) {
  auto add = [&](Value kept, Value sent, uint32_t distance) {
    return combiner.apply(b, kept,
                          b.make<kc::CollectiveOp>(sent.getType(), kc::Scope::subgroup,
                                                   kc::CollectiveKind::shuffle_xor, sent,
                                                   b.i32(distance)));
  };
  constexpr uint32_t kHalf = kSubgroupSize / 2;
  Value isLow = b.eq(b.bitAnd(b.id(kc::IdKind::lane_id), b.i32(kHalf)), b.i32(0));
  Value kept = b.select(isLow, values[0], values[1]);
  Value sum = add(kept, b.select(isLow, values[1], values[0]), kHalf);
  for (uint32_t distance = kHalf / 2; distance > 0; distance /= 2)
    sum = add(sum, sum, distance);
  return add(sum, sum, kHalf);
}

void Merger::merge(kc::CollectiveOp op) {
  Combiner combiner{op.getKind(), op.getMode()};
  Values inputs = copiesOf(op.getInput());
  bool hasOrder = op.getKind() == kc::CollectiveKind::sum && isa<FloatType>(op.getType()) &&
                  op.getMode() != kc::Mode::fast;
  Value input = inputs.front();
  if (hasOrder)
    input = addInOrder(inputs, combiner);
  else if (!gathered.contains(op.getInput()))
    input = combiner.apply(b, input, inputs.back());
  auto merged = cast<kc::CollectiveOp>(b.clone(*op));
  merged.getInputMutable().assign(input);
  if (hasOrder)
    merged->setAttr(kSubgroupsDoneAttr, b.getUnitAttr());
  mapAll(op, merged.getResult());
}

/// The first work-item of each thread gets all of the iterations.
void Merger::mergeGroupLoop(scf::ForOp loop) {
  b.clone(*loop, items.front());
  for (auto [result, initial] : llvm::zip(loop.getResults(), loop.getInitArgs()))
    items[1].map(result, items[1].lookupOrDefault(initial));
}

/// A thread's iterations belong to its work-items in turn. So it carries a queue of their values:
/// each iteration takes the first, and puts its result at the back.
void Merger::merge(const StridedLoop &strided) {
  scf::ForOp old = strided.loop;
  IRMapping &first = items.front();
  LinearForm length;
  length.constant = strided.count.constant;
  for (auto [term, factor] : strided.count.terms)
    length.add(first.lookupOrDefault(term), factor);
  Value count = length.build(b);
  Value rank = first.lookup(strided.rank);
  Value origin = b.i32(strided.origin.constant);
  Value rest = b.sub(b.sub(count, rank), b.i32(1));
  Value trips = b.select(b.ult(b.add(rank, origin), b.add(count, origin)),
                         b.add(b.div(rest, kThreads), b.i32(1)), b.i32(0));

  Values initial;
  SmallVector<unsigned> lengths;
  for (auto [result, value] : llvm::zip(old.getResults(), old.getInitArgs())) {
    Values queue = copiesOf(value);
    if (isOnlyReduced(strided, result)) {
      auto reduction = cast<kc::CollectiveOp>(*result.user_begin());
      queue = {Combiner{reduction.getKind(), reduction.getMode()}.apply(b, queue[0], queue[1])};
      gathered.insert(result);
    }
    initial.append(queue);
    lengths.push_back(queue.size());
  }
  Values results = b.forRange(b.i32(0), trips, initial, [&](Value turn, ValueRange carried) {
    IRMapping mapping = first;
    mapping.map(strided.offset->getResult(0), b.mul(turn, b.i32(kThreads)));
    ValueRange queues = carried;
    for (auto [argument, length] : llvm::zip(old.getRegionIterArgs(), lengths))
      mapping.map(argument, std::exchange(queues, queues.drop_front(length)).front());
    for (Operation &op : old.getBody()->without_terminator())
      if (&op != strided.offset)
        b.clone(op, mapping);
    Values next;
    for (auto [value, length] : llvm::zip(old.getYieldedValues(), lengths)) {
      llvm::append_range(next,
                         std::exchange(carried, carried.drop_front(length)).slice(1, length - 1));
      next.push_back(mapping.lookupOrDefault(value));
    }
    return next;
  });

  ArrayRef<Value> queues = results;
  for (auto [result, length] : llvm::zip(old.getResults(), lengths)) {
    Values queue(std::exchange(queues, queues.drop_front(length)).take_front(length));
    if (length > 1) {
      Value isSwapped = b.ne(b.bitAnd(trips, b.i32(1)), b.i32(0));
      queue = {b.select(isSwapped, queue[1], queue[0]), b.select(isSwapped, queue[0], queue[1])};
    }
    mapAll(result, queue);
  }
}

void Merger::run() {
  Block *body = kernel.getBody();
  auto originals = llvm::to_vector(llvm::make_pointer_range(*body));
  b.setInsertionPointToEnd(body);
  for (Operation *op : originals) {
    b.loc = op->getLoc();
    if (auto collective = dyn_cast<kc::CollectiveOp>(op))
      merge(collective);
    else if (isGroupLoop(op))
      mergeGroupLoop(cast<scf::ForOp>(op));
    else if (auto loop = dyn_cast<scf::ForOp>(op))
      merge(*matchStridedLoop(loop, kGroup));
    else
      for (auto [number, item] : llvm::enumerate(items))
        if (auto id = dyn_cast<kc::IdOp>(op))
          item.map(id.getResult(), idOf(id, number));
        else
          b.clone(*op, item);
  }
  for (Operation *op : llvm::reverse(originals))
    op->erase();

  Signature signature = signatureOf(kernel);
  signature.group = {kThreads, 1, 1};
  kernel.setSignatureAttr(kc::SignatureAttr::get(kernel.getContext(), signature));
}

} // namespace

LogicalResult mergeWorkItems(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  if (signatureOf(kernel).group != kGroup || !usesHardwareSubgroups(module) ||
      !isForPlainThreads(module) || !isRowKernel(kernel))
    return success();
  Merger(kernel).run();
  return simplify(module);
}

} // namespace kernelc
