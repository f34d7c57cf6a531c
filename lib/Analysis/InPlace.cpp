// If a work-item is sure to write every bit that it reads, then no other work-item writes one of
// them, or the kernel would race even on separate buffers. Only a barrier between the two stores
// could make that no race, so there the addresses themselves must keep the work-items apart. What
// remains is the order of one work-item's own accesses.

#include "kernelc/Analysis/InPlace.h"

#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Tiles.h"

#include <numeric>

using namespace mlir;

namespace kernelc {
namespace {

struct Access {
  Operation *op;
  /// In program order.
  unsigned position;
  int64_t bits;
  /// With the counters of loops over the same range made one.
  LinearForm address;
};

/// An operation that orders the accesses of different work-items.
struct Ordering {
  Operation *op;
  /// That of the next access.
  unsigned position;
};

class InPlaceProof {
public:
  explicit InPlaceProof(kc::KernelOp kernel);

  bool holds(Value read, Value written, int64_t elementBits);

private:
  Value counterOf(scf::ForOp loop);
  bool isOwnElement(const Access &access, const Access &other, int64_t elementBits) const;
  bool isSame(Value ofLoad, Value ofStore, unsigned depth = 0);
  bool followsFrom(Value storeGuard, Value loadGuard);
  bool isSureToRun(const Access &store, const Access &load);
  bool writesItself(const Access &load, ArrayRef<Access> stores, int64_t elementBits);
  bool liesBetween(ArrayRef<Ordering> orderings, ArrayRef<Access> stores) const;
  bool areApartInGroup(ArrayRef<Access> stores);
  bool cannotReadBack(const Access &load, const Access &store);

  kc::KernelOp kernel;
  SmallVector<Ordering> barriers, fences;
  DenseMap<Value, SmallVector<Access, 2>> accesses;
  /// By range: of plain loops, and of group loops.
  DenseMap<std::pair<Value, Value>, Value> counters, groupCounters;
  ValueFacts facts;
  /// Few proofs need it.
  std::optional<Uniformity> uniformity;
  Value globalId;
  /// The pair in question.
  Value reader, writer;
  bool isOneDimensional = true;
};

InPlaceProof::InPlaceProof(kc::KernelOp kernel) : kernel(kernel) {
  unsigned position = 0;
  kernel.walk([&](Operation *op) {
    if (isa<kc::BarrierOp>(op) || isTileOperation(op))
      barriers.push_back({op, position});
    if (isa<kc::FenceOp>(op))
      fences.push_back({op, position});
    if (auto id = dyn_cast<kc::IdOp>(op)) {
      isOneDimensional &= id.getDim() == 0;
      if (id.getKind() == kc::IdKind::global_id && id.getDim() == 0)
        globalId = id;
    }
    auto access = dyn_cast<kc::AccessOpInterface>(op);
    if (!access)
      return;
    LinearForm address = LinearForm::of(Address::of(access));
    for (auto loop = op->getParentOfType<scf::ForOp>(); loop;
         loop = loop->getParentOfType<scf::ForOp>())
      address.add(counterOf(loop), address.take(loop.getInductionVar()));
    accesses[access.getMemory()].push_back(
        {op, position++, bitWidth(access.getAccessType()), address});
  });
}

/// Nested loops over one range stay apart: their counters differ at the same moment.
Value InPlaceProof::counterOf(scf::ForOp loop) {
  if (loop->getParentOfType<scf::ForOp>())
    return loop.getInductionVar();
  return (isGroupLoop(loop) ? groupCounters : counters)
      .try_emplace({loop.getLowerBound(), loop.getUpperBound()}, loop.getInductionVar())
      .first->second;
}

/// Whether both lie in one element, which `global_id(0)` picks.
bool InPlaceProof::isOwnElement(const Access &access, const Access &other,
                                int64_t elementBits) const {
  int64_t first = std::min(access.address.constant, other.address.constant);
  int64_t end =
      std::max(access.address.constant + access.bits, other.address.constant + other.bits);
  return isOneDimensional && access.address.terms.size() == 1 && globalId &&
         access.address.terms.lookup(globalId) == elementBits &&
         other.address.hasSameTerms(access.address) &&
         llvm::divideFloorSigned(first, elementBits) ==
             llvm::divideFloorSigned(end - 1, elementBits);
}

/// In place the two buffers have one length.
bool InPlaceProof::isSame(Value ofLoad, Value ofStore, unsigned depth) {
  constexpr unsigned kMaxDepth = 6;
  auto canonical = [&](Value value) {
    scf::ForOp loop = loopCountedBy(value);
    return loop ? counterOf(loop) : value;
  };
  if (canonical(ofLoad) == canonical(ofStore))
    return true;
  Operation *first = ofLoad.getDefiningOp();
  Operation *second = ofStore.getDefiningOp();
  if (!first || !second || first->getName() != second->getName() || depth == kMaxDepth)
    return false;
  if (isa<kc::LengthOp>(first))
    return first->getOperand(0) == reader && second->getOperand(0) == writer;
  return first->getNumRegions() == 0 && isPure(first) && ofLoad.getType() == ofStore.getType() &&
         first->getAttrDictionary() == second->getAttrDictionary() &&
         llvm::equal(first->getOperands(), second->getOperands(),
                     [&](Value a, Value b) { return isSame(a, b, depth + 1); });
}

/// Whether a store passes its bounds checks whenever a load from the same address has. One through
/// a shorter view may not.
bool InPlaceProof::followsFrom(Value storeGuard, Value loadGuard) {
  if (!storeGuard)
    return true;
  if (auto both = storeGuard.getDefiningOp<arith::AndIOp>())
    return followsFrom(both.getLhs(), loadGuard) && followsFrom(both.getRhs(), loadGuard);
  if (auto check = storeGuard.getDefiningOp<kc::InBoundsOp>())
    if (auto length = check.getLength().getDefiningOp<kc::LengthOp>();
        length && length.getBuffer() == writer)
      return true;
  if (auto both = loadGuard ? loadGuard.getDefiningOp<arith::AndIOp>() : nullptr)
    return followsFrom(storeGuard, both.getLhs()) || followsFrom(storeGuard, both.getRhs());
  return loadGuard && isSame(loadGuard, storeGuard);
}

/// Whether a work-item that makes the load also makes the store, with the same terms.
bool InPlaceProof::isSureToRun(const Access &store, const Access &load) {
  if (!isa<kc::StoreOp>(store.op) || !load.address.hasSameTerms(store.address))
    return false;
  for (Operation *inner = store.op; !inner->getParentRegion()->findAncestorOpInRegion(*load.op);
       inner = inner->getParentOp()) {
    auto loop = dyn_cast<scf::ForOp>(inner->getParentOp());
    if (!loop || !load.address.terms.contains(counterOf(loop)))
      return false;
  }
  return followsFrom(cast<kc::StoreOp>(store.op).getGuard(),
                     cast<kc::AccessOpInterface>(load.op).getGuard());
}

/// Whether `store` could reach the bits from `begin` to `end` of `load`, whatever the terms are.
bool mayReach(const Access &store, const Access &load, int64_t begin, int64_t end) {
  int64_t period = 0;
  for (const Access *access : {&store, &load})
    for (int64_t factor : llvm::make_second_range(access->address.terms))
      period = std::gcd(period, factor);
  int64_t distance = store.address.constant - begin;
  if (period == 0)
    return distance < end - begin && -distance < store.bits;
  distance = llvm::mod(distance, period);
  return distance < end - begin || period - distance < store.bits;
}

/// Whether the work-item writes the load's element, and all of the load that any work-item could.
bool InPlaceProof::writesItself(const Access &load, ArrayRef<Access> stores, int64_t elementBits) {
  int64_t begin = load.address.constant;
  int64_t pieceBits = load.bits;
  SmallVector<const Access *> sure;
  for (const Access &store : stores) {
    pieceBits = std::gcd(pieceBits, store.bits);
    if (llvm::divideFloorSigned(store.address.constant, elementBits) ==
            llvm::divideFloorSigned(begin, elementBits) &&
        isSureToRun(store, load))
      sure.push_back(&store);
  }
  for (int64_t piece = begin; piece < begin + load.bits; piece += pieceBits) {
    auto covers = [&](const Access *store) {
      return store->address.constant <= piece &&
             piece + pieceBits <= store->address.constant + store->bits;
    };
    if (llvm::none_of(sure, covers) && llvm::any_of(stores, [&](const Access &store) {
          return mayReach(store, load, piece, piece + pieceBits);
        }))
      return false;
  }
  return !sure.empty();
}

/// Whether one of `orderings` can run after one of the stores and before another, or the same.
bool InPlaceProof::liesBetween(ArrayRef<Ordering> orderings, ArrayRef<Access> stores) const {
  auto outermostLoop = [](Operation *op) {
    Operation *loop = nullptr;
    for (; op; op = op->getParentOp())
      loop = isa<scf::ForOp, scf::WhileOp>(op) ? op : loop;
    return loop;
  };
  llvm::SmallDenseSet<Operation *> loops;
  for (const Access &store : stores)
    if (Operation *loop = outermostLoop(store.op))
      loops.insert(loop);
  return llvm::any_of(orderings, [&](const Ordering &ordering) {
    return (ordering.position > stores.front().position &&
            ordering.position <= stores.back().position) ||
           loops.contains(outermostLoop(ordering.op));
  });
}

/// Whether memory falls into slots, taken in turn by the work-items of a group, and each work-item
/// stores only to its own: every address is `base + local_id(0) * slot + k * size * slot + within`.
bool InPlaceProof::areApartInGroup(ArrayRef<Access> stores) {
  auto [size, rows, layers] = signatureOf(kernel).group.value_or(std::array<uint32_t, 3>{});
  if (rows * layers != 1)
    return false;
  if (!uniformity)
    uniformity.emplace(kernel);
  std::optional<std::tuple<LinearForm, int64_t, int64_t>> first;
  for (const Access &store : stores) {
    LinearForm base = store.address;
    int64_t slot = 0;
    for (Value value : llvm::make_first_range(store.address.terms))
      if (auto id = value.getDefiningOp<kc::IdOp>();
          id && id.getDim() == 0 &&
          (id.getKind() == kc::IdKind::local_id || id.getKind() == kc::IdKind::global_id))
        slot += base.take(value);
    if (slot <= 0)
      return false;
    int64_t end = llvm::mod(base.constant, slot) + store.bits;
    for (auto [value, factor] : llvm::to_vector(base.terms)) {
      Fact fact = facts.of(value);
      if (value.getParentBlock() == kernel.getBody() && uniformity->of(value) == Agreement::Group)
        continue;
      base.take(value);
      if ((__int128{factor} << fact.trailingZeros()) % (__int128{slot} * size) == 0)
        continue;
      if (factor < 0 || fact.max > uint64_t(slot / factor))
        return false;
      end += factor * int64_t(fact.max);
    }
    int64_t owner = llvm::mod(llvm::divideFloorSigned(base.constant, slot), size);
    first = first.value_or(std::tuple(base, slot, owner));
    if (end > slot || !std::get<0>(*first).hasSameTerms(base) || std::get<1>(*first) != slot ||
        std::get<2>(*first) != owner)
      return false;
  }
  return true;
}

bool InPlaceProof::cannotReadBack(const Access &load, const Access &store) {
  SmallVector<Operation *> sharedLoops;
  for (Operation *op = load.op->getParentOp(); op; op = op->getParentOp())
    if (isa<scf::ForOp, scf::WhileOp>(op) && op->isAncestor(store.op))
      sharedLoops.push_back(op);
  if (sharedLoops.empty() && load.position < store.position)
    return true;

  int64_t distance = store.address.constant - load.address.constant;
  bool apart = distance >= load.bits || -distance >= store.bits;
  if (!load.address.hasSameTerms(store.address) || (!apart && load.position > store.position))
    return false;
  // Two loops that share a counter in these forms may be at different steps.
  if (sharedLoops.empty())
    return llvm::none_of(load.address.terms, [](const auto &term) {
      return isa<scf::ForOp>(Value(term.first).getParentBlock()->getParentOp());
    });

  // Each trip must move on past everything that the trip before it wrote.
  auto loop = dyn_cast<scf::ForOp>(sharedLoops.front());
  if (sharedLoops.size() != 1 || !loop)
    return false;
  LinearForm rest = load.address;
  int64_t step = std::abs(rest.take(counterOf(loop)));
  return step >= std::abs(distance) + std::max(load.bits, store.bits) &&
         llvm::all_of(rest.terms,
                      [&](const auto &term) { return loop.isDefinedOutsideOfLoop(term.first); });
}

bool InPlaceProof::holds(Value read, Value written, int64_t elementBits) {
  reader = read;
  writer = written;
  // Past this many pairs the proof would take longer than the rest of the compiler.
  constexpr size_t kMaxPairs = 1 << 16;
  SmallVector<Access> stores;
  llvm::copy_if(accesses[writer], std::back_inserter(stores),
                [](const Access &access) { return !isa<kc::LoadOp>(access.op); });
  SmallVector<Access, 2> loads = accesses[reader];
  if (stores.empty())
    return true;
  // A tile's elements belong to no work-item in particular.
  auto isOfTile = [](const Access &access) {
    return isa<kc::AddressOp>(access.op) || access.op->getParentOfType<kc::TileMapOp>();
  };
  if (llvm::any_of(llvm::concat<Access>(loads, stores), isOfTile))
    return false;
  if (loads.size() * stores.size() > kMaxPairs)
    return false;
  std::optional<bool> wouldRace;
  return llvm::all_of(loads, [&](const Access &load) {
    if (!llvm::all_of(stores, [&](const Access &store) { return cannotReadBack(load, store); }))
      return false;
    // Under any condition, x[global_id(0)] is nobody else's element.
    if (llvm::all_of(stores,
                     [&](const Access &store) { return isOwnElement(load, store, elementBits); }))
      return true;
    if (!wouldRace)
      wouldRace = !liesBetween(fences, stores) &&
                  (!liesBetween(barriers, stores) || areApartInGroup(stores));
    return *wouldRace && writesItself(load, stores, elementBits);
  });
}

} // namespace

std::vector<std::array<uint32_t, 2>> findInPlacePairs(kc::KernelOp kernel) {
  InPlaceProof proof(kernel);
  const std::vector<Parameter> &parameters = signatureOf(kernel).parameters;
  std::vector<std::array<uint32_t, 2>> pairs;
  for (auto [r, reader] : llvm::enumerate(parameters))
    for (auto [w, writer] : llvm::enumerate(parameters))
      if (reader.kind == Parameter::Kind::Buffer && writer.kind == Parameter::Kind::MutableBuffer &&
          reader.type.sizeInBits() == writer.type.sizeInBits() && reader.shape == writer.shape &&
          proof.holds(kernel.getBody()->getArgument(r), kernel.getBody()->getArgument(w),
                      int64_t(reader.type.sizeInBits())))
        pairs.push_back({uint32_t(r), uint32_t(w)});
  return pairs;
}

} // namespace kernelc
