// Lets one thread run a whole group: the code between two barriers becomes a loop over work-items.
//   a; barrier; for k { b; barrier }   =>   for item { a }; for k { for item { b } }
// Control flow around a barrier is uniform, so it stays outside those loops. A value that one
// region needs from another is recomputed if it is a simple function of the work-item's index,
// which keeps it linear for the widener; else it goes through memory, once if it is uniform. Needs:
// work-items mapped; simplified IR.  Leaves, with `serial`: no barrier and no local_index.

#include "Common/Regions.h"
#include "Groups.h"
#include "Widen/Widen.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {
namespace {

class Splitter {
public:
  Splitter(kc::KernelOp kernel, uint32_t size) : uniformity(kernel), size(size) {}

  void split(Block &block);

private:
  static scf::ForOp regionOf(Value value);
  bool isOuter(Value value) const;
  bool isUniform(Value value) const { return uniformity.of(value) == Agreement::Group; }

  bool runsOnce(Operation *op) const;

  Builder atEndOfRegion(Operation *position);
  void closeRegion();
  void moveIntoRegion(Operation *op);

  Value slotOf(Value value);
  bool canRecompute(Value value, unsigned &budget) const;
  Value inRegion(Value value, Operation *position);
  Value outside(Value value, Operation *position);
  bool saveWhereMade(Value value, Value slot, Operation *user);
  void pass(Operation *user, ValueRange targets);
  void splitControlFlow(Operation *op);

  Uniformity uniformity;
  uint32_t size;
  scf::ForOp region;
  /// What stands for values of other regions in the open one.
  DenseMap<Value, Value> imported;
  /// The local memory that holds each work-item's value.
  DenseMap<Value, Value> slots;
  DenseMap<Value, scf::ForOp> lastReader;
  DenseMap<Value, Value> published;
};

/// Values narrower than a byte are stored wider; masks as wide as the lanes that they select.
Type storedType(Type type) {
  unsigned bits = laneBits(type);
  return bits >= 8 ? type
                   : withLaneType(type, IntegerType::get(type.getContext(), bits == 1 ? 32 : 8));
}

void save(Builder &b, Value value, Value slot) {
  Type stored = storedType(value.getType());
  if (stored != value.getType())
    value = b.resize(b.bitcast(value, bitsType(value.getType())), stored);
  b.store(value, {slot});
}

Value restore(Builder &b, Type type, Value slot) {
  Value value = b.load(storedType(type), {slot});
  if (laneBits(type) == 1)
    return b.ne(value, b.like(value, 0));
  return value.getType() == type ? value : b.bitcast(b.resize(value, bitsType(type)), type);
}

bool isLocalIndex(Value value) {
  auto id = value.getDefiningOp<kc::IdOp>();
  return id && id.getKind() == kc::IdKind::local_index;
}

scf::ForOp Splitter::regionOf(Value value) {
  for (Operation *op = value.getParentBlock()->getParentOp(); op; op = op->getParentOp())
    if (op->hasAttr(kWorkItemsAttr))
      return cast<scf::ForOp>(op);
  return {};
}

bool Splitter::isOuter(Value value) const {
  return !regionOf(value) && !slots.contains(value) && !isLocalIndex(value);
}

/// Opens a region just before `position` if none is open.
Builder Splitter::atEndOfRegion(Operation *position) {
  Builder b(position);
  if (!region) {
    b.forRange(b.i32(0), b.i32(size), {}, [](Value, ValueRange) { return Values(); });
    region = cast<scf::ForOp>(position->getPrevNode());
    region->setAttr(kWorkItemsAttr, b.getUnitAttr());
  }
  b.setInsertionPoint(region.getBody()->getTerminator());
  return b;
}

void Splitter::closeRegion() {
  region = {};
  imported.clear();
}

Value Splitter::slotOf(Value value) {
  Value &slot = slots[value];
  if (!slot) {
    Builder b = Builder::atStartOf(value.getParentBlock());
    slot = b.alloc(kc::Space::local, bitWidth(storedType(value.getType())) / 8, nameOf(value));
  }
  return slot;
}

bool Splitter::canRecompute(Value value, unsigned &budget) const {
  scf::ForOp owner = loopCountedBy(value);
  if (isOuter(value) || isLocalIndex(value) || (owner && owner->hasAttr(kWorkItemsAttr)))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || !canSpeculate(op) || !value.getType().isInteger() || budget == 0)
    return false;
  --budget;
  return llvm::all_of(op->getOperands(),
                      [&](Value operand) { return canRecompute(operand, budget); });
}

/// The current work-item's `value`, in the open region.
Value Splitter::inRegion(Value value, Operation *position) {
  constexpr unsigned kMaxRecomputed = 32;
  Builder b = atEndOfRegion(position);
  if (isOuter(value) || regionOf(value) == region)
    return value;
  if (Value known = imported.lookup(value))
    return known;

  Value result;
  if (unsigned budget = kMaxRecomputed; canRecompute(value, budget)) {
    Operation *op = value.getDefiningOp();
    if (!op || isLocalIndex(value))
      return region.getInductionVar();
    Values operands = llvm::map_to_vector<4>(
        op->getOperands(), [&](Value operand) { return inRegion(operand, position); });
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    result = copy->getResult(0);
  } else if (regionOf(value) && isUniform(value)) {
    result = outside(value, position);
  } else {
    if (!slots.contains(value)) {
      Builder home(regionOf(value).getBody()->getTerminator());
      save(home, value, slotOf(value));
    }
    result = restore(b, value.getType(), slots[value]);
    lastReader[slots[value]] = region;
  }
  return imported[value] = result;
}

/// A value that all work-items agree on, outside the regions.
Value Splitter::outside(Value value, Operation *position) {
  if (isOuter(value))
    return value;
  if (!regionOf(value))
    value = inRegion(value, position);
  Value &result = published[value];
  if (!result) {
    scf::ForOp home = regionOf(value);
    Builder b(home.getBody()->getTerminator());
    Value slot = b.alloc(kc::Space::shared, bitWidth(storedType(value.getType())) / 8);
    save(b, value, slot);
    b.setInsertionPointAfter(home);
    result = restore(b, value.getType(), slot);
  }
  return result;
}

void Splitter::moveIntoRegion(Operation *op) {
  Builder b = atEndOfRegion(op);
  op->walk([&](Operation *user) {
    for (OpOperand &operand : user->getOpOperands())
      if (!op->isAncestor(operand.get().getParentBlock()->getParentOp()))
        operand.set(inRegion(operand.get(), op));
  });
  op->moveBefore(b.getInsertionBlock()->getTerminator());
}

/// Writes a value that `user` passes on straight from the region that made it, which saves a copy.
/// That is possible if nothing after that region wants what the slot held.
bool Splitter::saveWhereMade(Value value, Value slot, Operation *user) {
  scf::ForOp home = regionOf(value);
  if (!home || home == region || home->getBlock() != user->getBlock() ||
      llvm::any_of(user->getOperands(), [&](Value other) { return slots.lookup(other) == slot; }))
    return false;
  scf::ForOp reader = lastReader.lookup(slot);
  Operation *reading = reader ? user->getBlock()->findAncestorOpInBlock(*reader) : nullptr;
  if (reading && home->isBeforeInBlock(reading))
    return false;
  Builder b(home.getBody()->getTerminator());
  save(b, value, slot);
  return true;
}

/// Hands the last operands of `user` to `targets`, and ends the region. A target with a slot gets
/// its value there, and the operand becomes a zero that nothing reads.
void Splitter::pass(Operation *user, ValueRange targets) {
  unsigned steering = user->getNumOperands() - targets.size();
  // All are read before any is written, since one slot may feed another.
  SmallVector<std::pair<Value, Value>> writes;
  for (OpOperand &operand : user->getOpOperands()) {
    unsigned number = operand.getOperandNumber();
    Value slot = number < steering ? Value() : slots.lookup(targets[number - steering]);
    if (!slot) {
      operand.set(outside(operand.get(), user));
      continue;
    }
    if (slots.lookup(operand.get()) != slot && !saveWhereMade(operand.get(), slot, user))
      writes.emplace_back(inRegion(operand.get(), user), slot);
    operand.set(Builder(user).zero(operand.get().getType()));
  }
  for (auto [value, slot] : writes) {
    Builder b = atEndOfRegion(user);
    save(b, value, slot);
  }
  closeRegion();
}

void Splitter::splitControlFlow(Operation *op) {
  // A loop's results share their slots with the arguments that last held them.
  ValueRange carried, exiting = op->getResults();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    carried = exiting = loop.getRegionIterArgs();
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    carried = loop.getBeforeArguments();
    exiting = loop.getAfterArguments();
  }
  for (Value value : carried)
    if (!isUniform(value))
      slotOf(value);
  for (auto [value, result] : llvm::zip(exiting, op->getResults()))
    if (!isUniform(value)) {
      Value slot = slotOf(value);
      slots[result] = slot;
    }

  pass(op, carried);
  for (Region &inner : op->getRegions())
    for (Block &block : inner) {
      split(block);
      Operation *terminator = block.getTerminator();
      pass(terminator, isa<scf::ConditionOp>(terminator) || isa<scf::IfOp>(op) ? exiting : carried);
    }
}

/// Whether `op` is the same for all work-items, and can run for them all before the open region.
bool Splitter::runsOnce(Operation *op) const {
  // Before a region opens, no work-item has written anything since the barrier.
  auto load = dyn_cast<kc::LoadOp>(op);
  bool readsShared = !region && load && load.getMemory().getType().getSpace() == kc::Space::shared;
  return (canSpeculate(op) || isReadOnlyLoad(op) || readsShared || op->removeAttr(kOnceAttr)) &&
         llvm::all_of(op->getOperands(), [&](Value operand) { return isOuter(operand); });
}

void Splitter::split(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (op->hasTrait<OpTrait::IsTerminator>())
      break;
    if (isa<kc::BarrierOp>(op)) {
      closeRegion();
      op->erase();
    } else if (contains<kc::BarrierOp>(op)) {
      splitControlFlow(op);
    } else if (isa<kc::AllocOp>(op) || runsOnce(op)) {
      if (region)
        op->moveBefore(region);
    } else {
      moveIntoRegion(op);
    }
  }
}

} // namespace

LogicalResult splitAtBarriers(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  uint32_t size = groupSizeOf(kernel);
  if (size == 0 || !capabilitiesOf(module).has(Feature::Serial))
    return success();
  Splitter(kernel, size).split(*kernel.getBody());

  for (kc::AllocOp alloc : kernel.getBody()->getOps<kc::AllocOp>())
    if (alloc.getType().getSpace() == kc::Space::local)
      replicate(alloc, size, [](kc::AccessOpInterface access) {
        Operation *region = access;
        while (!region->hasAttr(kWorkItemsAttr))
          region = region->getParentOp();
        return cast<scf::ForOp>(region).getInductionVar();
      });
  return success();
}

} // namespace kernelc
