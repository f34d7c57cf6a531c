// Decides which thread runs which work-items. A free kernel is widened here, so that a thread runs
// several; a group kernel gets a thread for each, or with `serial` one thread for the group.
// Needs: collectives lowered; simplified IR.
// Leaves: only the hardware's ids, and with `serial` the local_index of a group kernel.

#include "Common/LayoutBuilder.h"
#include "Common/Regions.h"
#include "Groups/Groups.h"
#include "Memory/Ownership.h"
#include "Widen.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {
namespace {

using kc::IdKind;

std::optional<unsigned> globalDimensionOf(Value value) {
  auto id = value.getDefiningOp<kc::IdOp>();
  return id && id.getKind() == IdKind::global_id ? std::optional(id.getDim()) : std::nullopt;
}

class WorkItemMapping {
public:
  explicit WorkItemMapping(ModuleOp module)
      : kernel(kernelOf(module)), capabilities(capabilitiesOf(module)),
        isSerial(capabilities.has(Feature::Serial)), words(kernel), ids(collect<kc::IdOp>(kernel)),
        b(Builder::atStartOf(kernel.getBody())) {}

  LogicalResult mapGroupKernel(const std::array<uint32_t, 3> &group);
  void mapFreeKernel();

private:
  Value grid(unsigned dim) { return words.read(b, {Word::Source::Grid, dim}); }
  Value groupId(unsigned dim);
  bool uses(IdKind kind, unsigned dim) const;
  uint32_t bitsDownColumns() const;
  LogicalResult checkLimits(uint32_t size);
  void replaceIds(function_ref<Value(kc::IdOp)> valueOf);
  scf::ForOp wrapInLoop(ArrayRef<Operation *> body);

  kc::KernelOp kernel;
  const Capabilities &capabilities;
  bool isSerial;
  LayoutBuilder words;
  SmallVector<kc::IdOp> ids;
  Builder b;
};

Value WorkItemMapping::groupId(unsigned dim) {
  Value id = b.id(IdKind::hw_group, dim);
  return isSerial ? id : b.add(id, words.read(b, {Word::Source::GroupBase, dim}));
}

bool WorkItemMapping::uses(IdKind kind, unsigned dim) const {
  return llvm::any_of(ids, [&](kc::IdOp id) { return id.getKind() == kind && id.getDim() == dim; });
}

/// The size of the elements that the kernel accesses down a column of its grid, as in a transposed
/// matrix, or 0. Threads that lie along a row would use one element of each sector that they touch.
uint32_t WorkItemMapping::bitsDownColumns() const {
  for (auto access : collect<kc::AccessOpInterface>(kernel)) {
    std::array<int64_t, 3> steps = {};
    bool hasStridedRow = false;
    for (auto [term, factor] : LinearForm::of(Address::of(access)).terms) {
      if (std::optional<unsigned> dim = globalDimensionOf(term))
        steps[*dim] = factor;
      if (auto product = term.getDefiningOp<arith::MulIOp>())
        hasStridedRow |=
            llvm::is_contained(llvm::map_range(product->getOperands(), globalDimensionOf), 0U);
    }
    constexpr int64_t kSectorBits = 256;
    if (isa<BlockArgument>(access.getMemory()) && steps[1] > 0 && steps[1] < kSectorBits &&
        (hasStridedRow || steps[0] > kSectorBits))
      return llvm::bit_ceil(uint32_t(steps[1]));
  }
  return 0;
}

/// Leaves the old operations for the simplifier, since the builder may stand before one.
void WorkItemMapping::replaceIds(function_ref<Value(kc::IdOp)> valueOf) {
  for (kc::IdOp id : ids) {
    Value value = valueOf(id);
    if (value == id)
      continue;
    if (nameOf(value).empty() && !constantOf(value))
      setName(value, nameOf(id));
    id.replaceAllUsesWith(value);
  }
}

LogicalResult WorkItemMapping::checkLimits(uint32_t size) {
  const Limits &limits = capabilities.limits;
  if (size > limits.groupSize)
    return emitRefusal(kernel.getLoc(), "a group of ")
           << size << " work-items is past the device's group size limit of " << limits.groupSize;
  uint64_t bytes = 0;
  for (kc::AllocOp alloc : kernel.getBody()->getOps<kc::AllocOp>())
    if (alloc.getType().getSpace() == kc::Space::shared)
      bytes += llvm::alignTo(alloc.getBytes(), 16);
  if (bytes > limits.sharedBytes)
    return emitRefusal(kernel.getLoc(), "this kernel needs ")
           << bytes << " bytes of shared memory, past the device's shared memory limit of "
           << limits.sharedBytes;
  return success();
}

LogicalResult WorkItemMapping::mapGroupKernel(const std::array<uint32_t, 3> &group) {
  uint32_t size = group[0] * group[1] * group[2];
  if (failed(checkLimits(size)))
    return failure();
  // No API promises which threads make up a subgroup, so the numbering starts from the subgroups.
  bool hasSubgroups = contains<kc::CollectiveOp>(kernel);
  Value index = b.id(isSerial ? IdKind::local_index : IdKind::hw_thread);
  Value lane = hasSubgroups ? b.id(IdKind::hw_lane) : b.rem(index, kSubgroupSize);
  Value subgroup = hasSubgroups ? b.id(IdKind::hw_subgroup) : b.div(index, kSubgroupSize);
  if (hasSubgroups)
    index = b.add(b.mul(subgroup, b.i32(kSubgroupSize)), lane);
  Values local = {b.rem(index, group[0]), b.rem(b.div(index, group[0]), group[1]),
                  b.div(index, group[0] * group[1])};

  replaceIds([&](kc::IdOp id) {
    unsigned dim = id.getDim();
    switch (id.getKind()) {
    case IdKind::global_id:
      return b.add(b.mul(groupId(dim), b.i32(group[dim])), local[dim]);
    case IdKind::global_size:
      return b.mul(grid(dim), b.i32(group[dim]));
    case IdKind::local_id:
      return local[dim];
    case IdKind::group_id:
      return groupId(dim);
    case IdKind::group_count:
      return grid(dim);
    case IdKind::lane_id:
      return lane;
    case IdKind::subgroup_id:
      return subgroup;
    case IdKind::local_index:
      return index;
    default:
      return Value(id);
    }
  });
  // Lowered tiles may have added threads that are no work-items.
  words.layout.threads = isSerial ? 1 : std::max(size, words.layout.threads);
  words.commit();
  return success();
}

/// Moves into a loop, whose bounds are yet to be set, whatever depends on global_id(0) or has an
/// effect. Its counter takes the place of that id.
scf::ForOp WorkItemMapping::wrapInLoop(ArrayRef<Operation *> body) {
  b.setInsertionPointToEnd(kernel.getBody());
  b.forRange(b.i32(0), b.i32(UINT32_MAX), {}, [](Value, ValueRange) { return Values(); });
  auto loop = cast<scf::ForOp>(kernel.getBody()->back());
  for (kc::IdOp id : ids)
    if (id.getKind() == IdKind::global_id && id.getDim() == 0) {
      setName(loop.getInductionVar(), nameOf(id));
      id.replaceAllUsesWith(loop.getInductionVar());
    }
  for (Operation *op : body)
    if (!isa<kc::AllocOp>(op) &&
        !(canSpeculate(op) && llvm::all_of(op->getOperands(), [&](Value operand) {
            return loop.isDefinedOutsideOfLoop(operand);
          })))
      op->moveBefore(loop.getBody()->getTerminator());
  return loop;
}

void WorkItemMapping::mapFreeKernel() {
  auto body = llvm::to_vector(llvm::make_pointer_range(*kernel.getBody()));
  // Messages read all three ids, whatever the kernel's shape.
  bool hasRows = uses(IdKind::global_id, 1) && words.layout.messages.empty();
  uint32_t threads = isSerial ? 1 : std::min(256U, llvm::bit_floor(capabilities.limits.groupSize));
  // A driver that runs on the processor keeps the local arrays of a whole group on one stack.
  constexpr uint64_t kLocalBytesPerGroup = 1536 << 10;
  for (uint64_t bytes = localBytesOf(kernel->getParentOp());
       threads > 1 && threads * bytes > kLocalBytesPerGroup;)
    threads /= 2;
  words.layout.threads = threads;
  words.commit();
  uint32_t bits = hasRows && threads == 256 ? bitsDownColumns() : 0;
  uint32_t columns = bits != 0 ? 8 : hasRows ? std::min(32U, threads) : threads;
  uint32_t rows = threads / columns;
  Value thread = isSerial ? b.i32(0) : b.id(IdKind::hw_thread);
  Value group = groupId(0);
  Value column = rows > 1 ? b.rem(thread, columns) : thread;
  Value row = rows > 1 ? b.div(thread, columns) : b.i32(0);
  if (bits != 0) {
    // Each subgroup takes a patch that is one 32-byte sector high.
    uint32_t high = std::clamp(256 / bits, 4U, 16U), wide = kSubgroupSize / high;
    Value patch = b.div(thread, kSubgroupSize);
    column = b.add(b.mul(b.rem(patch, columns / wide), b.i32(wide)), b.rem(thread, wide));
    row = b.add(b.mul(b.div(patch, columns / wide), b.i32(high)), b.rem(b.div(thread, wide), high));
  }
  row = b.add(b.mul(groupId(1), b.i32(rows)), row);
  replaceIds([&](kc::IdOp id) {
    if (id.getKind() != IdKind::global_id)
      return grid(id.getDim());
    return id.getDim() == 0 ? id.getResult() : id.getDim() == 1 ? row : groupId(2);
  });

  scf::ForOp loop = wrapInLoop(body);
  LanePlan plan = planLanes(loop, capabilities);
  if (plan.lanes > 1 && !canWidenWithOwnLocals(loop, plan.lanes))
    plan = {};
  unsigned lanes = plan.lanes, steps = plan.count;
  recordOwnership(kernel, loop, lanes, !uses(IdKind::global_id, 1) && !uses(IdKind::global_id, 2));
  words.layout.itemsPerGroup = {columns * lanes * steps, rows, 1};

  b.setInsertionPoint(loop);
  Value first = b.mul(b.add(b.mul(group, b.i32(columns * steps)), column), b.i32(lanes));
  Value size = grid(0);
  // A row that is not there has no work-items.
  if (rows > 1)
    size = b.select(b.ult(row, grid(1)), size, b.i32(0));
  words.commit();
  if (lanes == 1) {
    runOneAtATime(b, loop, {plan, first, columns, isSerial ? Value() : size});
    loop.erase();
    return;
  }

  Value lane = Builder::atStartOf(loop.getBody()).rem(loop.getInductionVar(), lanes);
  for (kc::AllocOp alloc : kernel.getBody()->getOps<kc::AllocOp>())
    replicate(alloc, lanes, [&](kc::AccessOpInterface) { return lane; });
  widenSteps(b, loop, {plan, first, columns * lanes, size});
  loop.erase();
}

} // namespace

LogicalResult mapWorkItems(ModuleOp module) {
  WorkItemMapping mapping(module);
  if (auto group = signatureOf(kernelOf(module)).group)
    return mapping.mapGroupKernel(*group);
  mapping.mapFreeKernel();
  return success();
}

} // namespace kernelc
