// Builds reductions, scans, votes and broadcasts from the hardware's 32-bit shuffle, or from shared
// memory and barriers. Both ways add in the order that docs/internals/ir.md fixes.
// Needs: subgroups predicated.  Leaves: shuffle, shuffle_xor and ballot, if the target has them.

#include "Combiner.h"
#include "Common/Bits.h"
#include "Common/Regions.h"
#include "Groups.h"
#include "kernelc/Transforms/Lowering.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelc {
namespace {

using Kind = kc::CollectiveKind;

/// A longer vector takes too long to compile.
constexpr uint32_t kMaxVectorLanes = 256;

/// How many collectives may keep their partial results in memory of their own.
unsigned ownScratchesFor(kc::KernelOp kernel, const Limits &limits) {
  // The most that those results take, and the most that the other scratch takes for a work-item.
  constexpr uint64_t kMaxCount = 8, kBytesOfTotals = 256, kBytesOfItem = 8;
  uint64_t bytes =
      (kMaxCount + 1) * kBytesOfTotals + (groupSizeOf(kernel) + 2 * kSubgroupSize) * kBytesOfItem;
  for (kc::AllocOp alloc : kernel.getBody()->getOps<kc::AllocOp>())
    if (alloc.getType().getSpace() == kc::Space::shared)
      bytes += llvm::alignTo(alloc.getBytes(), 16);
  // A bundle is compiled for more shared memory than the device that runs it may have.
  return bytes <= std::min(limits.sharedBytes, Limits().sharedBytes) ? kMaxCount : 0;
}

class CollectiveLowering {
public:
  explicit CollectiveLowering(ModuleOp module)
      : kernel(kernelOf(module)), b(kernel), size(groupSizeOf(kernel)),
        subgroups(llvm::divideCeil(size, kSubgroupSize)),
        hasHardware(usesHardwareSubgroups(module)),
        isSerial(capabilitiesOf(module).has(Feature::Serial)),
        isOneVector(isSerial && capabilitiesOf(module).has(Feature::Simd) &&
                    llvm::isPowerOf2_32(size) && size >= kSubgroupSize && size <= kMaxVectorLanes),
        ownScratches(ownScratchesFor(kernel, capabilitiesOf(module).limits)) {
    kernel.walk([&](Operation *op) {
      auto collective = dyn_cast<kc::CollectiveOp>(op);
      if (isa<kc::BarrierOp>(op) ||
          (collective && collective.getScope() == kc::Scope::group && subgroups > 1))
        ++barriersIn[op->getBlock()];
    });
  }

  void lower(kc::CollectiveOp op);

private:
  /// Shared memory that grows to what its users need, and is reused by one collective after
  /// another.
  struct Scratch {
    const char *name;
    kc::AllocOp alloc = {};
    bool mayBeInUse = false;
  };

  Address shareTotals(Value value, Value slot, Value guard, uint32_t slots);

  Value index() { return b.id(kc::IdKind::local_index); }
  Value lane() { return b.id(kc::IdKind::lane_id); }
  Value subgroup() { return b.id(kc::IdKind::subgroup_id); }

  Address share(Scratch &scratch, Value value, Value slot, Value guard, uint32_t slots);
  Value shuffleWords(Kind kind, Value value, Value operand);
  Value shuffle(Value value, Value source);
  Value shuffleUp(Value value, uint32_t distance);
  Value reduceVector(Value vector, Value live, const Combiner &combiner);
  Value reduceStored(Type type, const Address &all, Value number, const Combiner &combiner);
  Value reduceSubgroup(Value value, const Combiner &combiner);
  Value reduceGroup(Value value, const Combiner &combiner);
  Value scanInclusive(Value value, const Combiner &combiner, uint32_t lanes);
  Value scanAsVector(Value value, const Combiner &combiner);
  Value scan(Value value, const Combiner &combiner, bool inGroup);
  Value ballot(Value vote);
  Value vote(kc::CollectiveOp op);
  Value exchange(kc::CollectiveOp op);

  kc::KernelOp kernel;
  Builder b;
  uint32_t size, subgroups;
  bool hasHardware, isSerial;
  /// Whether one thread takes all of the group's values as one vector, between two regions.
  bool isOneVector;
  bool isInLoop = false;
  /// Whether another barrier lies between one run of the collective in hand and the next.
  bool hasBarrierBeside = false;
  bool areSubgroupsDone = false;
  Scratch items{"exchange"}, totals{"partials"};
  unsigned ownScratches;
  DenseMap<Block *, unsigned> barriersIn;
};

/// Stores each value that `guard` allows in its slot, for the whole group to read.
Address CollectiveLowering::share(Scratch &scratch, Value value, Value slot, Value guard,
                                  uint32_t slots) {
  unsigned bits = laneBits(value.getType());
  if (!scratch.alloc)
    scratch.alloc = b.alloc(kc::Space::shared, 0, scratch.name).getDefiningOp<kc::AllocOp>();
  scratch.alloc.setBytes(std::max<uint64_t>(scratch.alloc.getBytes(), slots * bits / 8));
  if (std::exchange(scratch.mayBeInUse, true) || isInLoop)
    b.make<kc::BarrierOp>(/*shared_only=*/true);
  Address address = Address{scratch.alloc}.plus(slot, bits);
  address.guard = guard;
  b.store(value, address);
  b.make<kc::BarrierOp>(/*shared_only=*/true);
  return {scratch.alloc};
}

/// With memory of its own, a collective need not wait for the readers of the one before it.
Address CollectiveLowering::shareTotals(Value value, Value slot, Value guard, uint32_t slots) {
  if (ownScratches == 0)
    return share(totals, value, slot, guard, slots);
  --ownScratches;
  Scratch own{totals.name};
  llvm::SaveAndRestore mayOvertake(isInLoop, isInLoop && !hasBarrierBeside);
  return share(own, value, slot, guard, slots);
}

Value CollectiveLowering::shuffleWords(Kind kind, Value value, Value operand) {
  Values words = splitBits(b, value, 32);
  for (Value &word : words)
    word = b.make<kc::CollectiveOp>(word.getType(), kc::Scope::subgroup, kind, word, operand);
  return joinBits(b, words, value.getType());
}

/// The value of lane `source`, which is below 32.
Value CollectiveLowering::shuffle(Value value, Value source) {
  if (hasHardware)
    return shuffleWords(Kind::shuffle, value, source);
  unsigned bits = laneBits(value.getType());
  Address all = share(items, value, index(), {}, subgroups * kSubgroupSize);
  return b.load(value.getType(), all.plus(subgroup(), kSubgroupSize * bits).plus(source, bits));
}

/// The value of the lane `distance` below, or anything if there is none.
Value CollectiveLowering::shuffleUp(Value value, uint32_t distance) {
  if (hasHardware)
    return shuffle(value, b.rem(b.sub(lane(), b.i32(distance)), kSubgroupSize));
  // Storing further up keeps both accesses consecutive and in range.
  Address all = share(items, value, b.add(index(), b.i32(distance)), {}, size + kSubgroupSize);
  return b.load(value.getType(), all.plus(index(), laneBits(value.getType())));
}

/// Reduces the first `live` lanes, or all if that is null.
Value CollectiveLowering::reduceVector(Value vector, Value live, const Combiner &combiner) {
  auto count = int32_t(laneCount(vector.getType()));
  if (live) {
    Value numbers = b.build(llvm::map_to_vector(llvm::seq(count), [&](int n) { return b.i32(n); }));
    vector = b.select(b.ult(numbers, b.splat(live, count)), vector,
                      combiner.identity(b, vector.getType()));
  }
  return combiner.reduceRuns(b, vector, count);
}

/// Reduces the values of one subgroup, which `all` holds for the whole group.
Value CollectiveLowering::reduceStored(Type type, const Address &all, Value number,
                                       const Combiner &combiner) {
  Value first = b.mul(number, b.i32(kSubgroupSize));
  Value lanes = b.load(vectorOf(type, kSubgroupSize), all.plus(first, laneBits(type)));
  return reduceVector(lanes, size % kSubgroupSize != 0 ? b.sub(b.i32(size), first) : Value(),
                      combiner);
}

Value CollectiveLowering::reduceSubgroup(Value value, const Combiner &combiner) {
  if (hasHardware) {
    for (uint32_t distance = kSubgroupSize / 2; distance > 0; distance /= 2)
      value = combiner.apply(b, value, shuffleWords(Kind::shuffle_xor, value, b.i32(distance)));
    return value;
  }
  Address all = share(items, value, index(), {}, subgroups * kSubgroupSize);
  return reduceStored(value.getType(), all, subgroup(), combiner);
}

/// Steps that would only bring in the identity are left out.
Value CollectiveLowering::reduceGroup(Value value, const Combiner &combiner) {
  Type type = value.getType();
  if (isOneVector) {
    Value all = b.load(vectorOf(type, size), share(items, value, index(), {}, size));
    return combiner.reduceRuns(b, combiner.reduceRuns(b, all, kSubgroupSize), subgroups);
  }
  if (subgroups == 1)
    return areSubgroupsDone ? value : reduceSubgroup(value, combiner);

  uint32_t slots = llvm::PowerOf2Ceil(subgroups);
  Address partials;
  if (hasHardware || isSerial) {
    if (!areSubgroupsDone)
      value = reduceSubgroup(value, combiner);
    // Where work-items are the lanes of one thread, one store for them all beats picking a lane.
    partials = shareTotals(value, subgroup(), isSerial ? Value() : b.eq(lane(), b.i32(0)), slots);
  } else {
    // One work-item for each subgroup is enough, and the first few run side by side.
    Address all = share(items, value, index(), {}, subgroups * kSubgroupSize);
    Value works = b.ult(index(), b.i32(subgroups));
    value = b.ifElse(
                 works, [&] { return Values{reduceStored(type, all, index(), combiner)}; },
                 [&] { return Values{value}; })
                .front();
    partials = shareTotals(value, index(), works, slots);
  }
  return reduceVector(b.load(vectorOf(type, slots), partials),
                      slots != subgroups ? b.i32(subgroups) : Value(), combiner);
}

/// Right for the first `lanes` lanes of each subgroup.
Value CollectiveLowering::scanInclusive(Value value, const Combiner &combiner, uint32_t lanes) {
  for (uint32_t distance = 1; distance < lanes; distance *= 2) {
    Value sum = combiner.apply(b, shuffleUp(value, distance), value);
    value = b.select(b.ult(lane(), b.i32(distance)), value, sum);
  }
  return value;
}

/// The scan of the whole group.
Value CollectiveLowering::scanAsVector(Value value, const Combiner &combiner) {
  Type type = value.getType();
  unsigned bits = laneBits(type);
  Address all = share(items, value, index(), {}, size);
  Values scans, sums;
  for (uint32_t number = 0; number < subgroups; ++number) {
    Value lanes = b.load(vectorOf(type, kSubgroupSize), all.plus(number * kSubgroupSize * bits));
    scans.push_back(combiner.scanRuns(b, lanes, kSubgroupSize));
    sums.push_back(b.extract(scans.back(), kSubgroupSize - 1));
  }
  Value offsets = combiner.scanRuns(b, b.build(sums), subgroups);
  for (auto [number, inclusive] : llvm::enumerate(scans)) {
    Value offset = number == 0 ? b.zero(type) : b.extract(offsets, number - 1);
    Value within = shiftRuns(b, inclusive, b.zero(inclusive.getType()), kSubgroupSize, 1);
    Value results = combiner.apply(b, b.splat(offset, kSubgroupSize), within);
    b.store(results, all.plus(number * kSubgroupSize * bits))->setAttr(kOnceAttr, b.getUnitAttr());
  }
  return b.load(type, all.plus(index(), bits));
}

Value CollectiveLowering::scan(Value value, const Combiner &combiner, bool inGroup) {
  if (inGroup && isOneVector)
    return scanAsVector(value, combiner);
  Type type = value.getType();
  Value inclusive = scanInclusive(value, combiner, kSubgroupSize);
  Value within = isa<IntegerType>(type)
                     ? b.sub(inclusive, value)
                     : b.select(b.eq(lane(), b.i32(0)), b.zero(type), shuffleUp(inclusive, 1));
  if (!inGroup)
    return within;
  Value offset = b.zero(type);
  if (subgroups > 1) {
    Address all =
        shareTotals(inclusive, subgroup(), b.eq(lane(), b.i32(kSubgroupSize - 1)), kSubgroupSize);
    Value sums =
        scanInclusive(b.load(type, all.plus(lane(), laneBits(type))), combiner, subgroups - 1);
    Value before = shuffle(sums, b.rem(b.sub(subgroup(), b.i32(1)), kSubgroupSize));
    offset = b.select(b.eq(subgroup(), b.i32(0)), offset, before);
  }
  return combiner.apply(b, offset, within);
}

Value CollectiveLowering::ballot(Value vote) {
  if (hasHardware)
    return b.make<kc::CollectiveOp>(b.getI32Type(), kc::Scope::subgroup, Kind::ballot, vote,
                                    Value());
  return reduceSubgroup(b.shl(b.resize(vote, b.getI32Type()), lane()), {Kind::any});
}

/// `all` is "not any not".
Value CollectiveLowering::vote(kc::CollectiveOp op) {
  bool isAll = op.getKind() == Kind::all;
  Value input = isAll ? b.bitNot(op.getInput()) : Value(op.getInput());
  Value found = op.getScope() == kc::Scope::subgroup
                    ? ballot(input)
                    : reduceGroup(b.resize(input, b.getI32Type()), {Kind::any});
  return isAll ? b.eq(found, b.i32(0)) : b.ne(found, b.i32(0));
}

Value CollectiveLowering::exchange(kc::CollectiveOp op) {
  Type type = op.getType();
  Value value = op.getInput();
  if (laneBits(type) < 32)
    value = b.resize(b.bitcast(value, bitsType(type)), b.getI32Type());
  Value operand = op.getLane();
  Value isInside = b.ult(operand, b.i32(op.getScope() == kc::Scope::group ? size : kSubgroupSize));
  Value fetched;
  if (op.getScope() == kc::Scope::group) {
    // Each work-item may name another source, unless the source is a constant. Where they are
    // lanes, one store for them all beats picking one.
    Address from =
        constantOf(operand) && !isOneVector
            ? shareTotals(value, b.i32(0), b.eq(index(), operand), 1)
            : share(items, value, index(), {}, size).plus(operand, laneBits(value.getType()));
    from.guard = isInside;
    fetched = b.load(value.getType(), from);
  } else if (op.getKind() == Kind::shuffle_xor && hasHardware) {
    fetched = shuffleWords(Kind::shuffle_xor, value, b.rem(operand, kSubgroupSize));
  } else {
    Value source = op.getKind() == Kind::shuffle_xor    ? b.bitXor(lane(), operand)
                   : op.getKind() == Kind::shuffle_up   ? b.sub(lane(), operand)
                   : op.getKind() == Kind::shuffle_down ? b.add(lane(), operand)
                                                        : operand;
    isInside = b.bitAnd(isInside, b.ult(source, b.i32(kSubgroupSize)));
    fetched = shuffle(value, b.rem(source, kSubgroupSize));
  }
  value = b.select(isInside, fetched, value);
  return laneBits(type) < 32 ? b.bitcast(b.resize(value, bitsType(type)), type) : value;
}

void CollectiveLowering::lower(kc::CollectiveOp op) {
  b.setInsertionPoint(op);
  b.loc = op.getLoc();
  isInLoop = op->getParentOfType<scf::ForOp>() || op->getParentOfType<scf::WhileOp>();
  areSubgroupsDone = op->hasAttr(kSubgroupsDoneAttr);
  hasBarrierBeside = barriersIn.lookup(op->getBlock()) > 1;
  Combiner combiner{op.getKind(), op.getMode()};
  bool inGroup = op.getScope() == kc::Scope::group;
  Value result;
  if (op.getLane())
    result = exchange(op);
  else if (op.getKind() == Kind::ballot)
    result = ballot(op.getInput());
  else if (op.getKind() == Kind::any || op.getKind() == Kind::all)
    result = vote(op);
  else if (op.getKind() == Kind::scan)
    result = scan(op.getInput(), combiner, inGroup);
  else
    result =
        inGroup ? reduceGroup(op.getInput(), combiner) : reduceSubgroup(op.getInput(), combiner);
  replace(op, result);
}

} // namespace

LogicalResult lowerCollectives(ModuleOp module) {
  SmallVector<kc::CollectiveOp> collectives = collect<kc::CollectiveOp>(module);
  if (collectives.empty())
    return success();
  CollectiveLowering lowering(module);
  for (kc::CollectiveOp op : collectives)
    lowering.lower(op);
  return success();
}

} // namespace kernelc
