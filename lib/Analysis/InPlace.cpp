// If a work-item is sure to write every element that it reads, then no other work-item writes one
// of them, or the kernel would race even on separate buffers. What remains is the order of one
// work-item's own accesses.

#include "kernelc/Analysis/InPlace.h"

#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/IR/ModuleInfo.h"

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

class InPlaceProof {
public:
  explicit InPlaceProof(kc::KernelOp kernel);

  bool holds(Value reader, Value writer, int64_t elementBits);

private:
  Value counterOf(scf::ForOp loop);
  bool isSureToWrite(const Access &load, const Access &store, int64_t elementBits);
  bool cannotReadBack(const Access &load, const Access &store);

  DenseMap<Value, SmallVector<Access, 2>> accesses;
  DenseMap<std::pair<Value, Value>, Value> counters;
  Value globalId;
  bool isOneDimensional = true;
};

InPlaceProof::InPlaceProof(kc::KernelOp kernel) {
  unsigned position = 0;
  kernel.walk([&](Operation *op) {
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
  return counters.try_emplace({loop.getLowerBound(), loop.getUpperBound()}, loop.getInductionVar())
      .first->second;
}

bool InPlaceProof::isSureToWrite(const Access &load, const Access &store, int64_t elementBits) {
  auto elementOf = [&](const Access &access) {
    return llvm::divideFloorSigned(access.address.constant, elementBits);
  };
  if (!load.address.hasSameTerms(store.address) || elementOf(load) != elementOf(store) ||
      load.bits > std::max(store.bits, elementBits))
    return false;
  // Under any condition, x[global_id(0)] is nobody else's element.
  if (isOneDimensional && load.address.terms.size() == 1 && globalId &&
      load.address.terms.lookup(globalId) == elementBits &&
      llvm::all_of(
          accesses[cast<kc::AccessOpInterface>(store.op).getMemory()], [&](const Access &other) {
            return other.address.hasSameTerms(load.address) && elementOf(other) == elementOf(load);
          }))
    return true;
  for (Operation *inner = store.op; !inner->getParentRegion()->findAncestorOpInRegion(*load.op);
       inner = inner->getParentOp()) {
    auto loop = dyn_cast<scf::ForOp>(inner->getParentOp());
    if (!loop || !load.address.terms.contains(counterOf(loop)))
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

bool InPlaceProof::holds(Value reader, Value writer, int64_t elementBits) {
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
  return loads.size() * stores.size() <= kMaxPairs && llvm::all_of(loads, [&](const Access &load) {
           return llvm::any_of(stores,
                               [&](const Access &store) {
                                 return isa<kc::StoreOp>(store.op) &&
                                        isSureToWrite(load, store, elementBits);
                               }) &&
                  llvm::all_of(stores,
                               [&](const Access &store) { return cannotReadBack(load, store); });
         });
}

} // namespace

std::vector<std::array<uint32_t, 2>> findInPlacePairs(kc::KernelOp kernel) {
  InPlaceProof proof(kernel);
  std::vector<Parameter> parameters = signatureOf(kernel).parameters;
  std::vector<std::array<uint32_t, 2>> pairs;
  for (auto [r, reader] : llvm::enumerate(parameters))
    for (auto [w, writer] : llvm::enumerate(parameters))
      if (reader.kind == Parameter::Kind::Buffer && writer.kind == Parameter::Kind::MutableBuffer &&
          reader.type.sizeInBits() == writer.type.sizeInBits() &&
          proof.holds(kernel.getBody()->getArgument(r), kernel.getBody()->getArgument(w),
                      int64_t(reader.type.sizeInBits())))
        pairs.push_back({uint32_t(r), uint32_t(w)});
  return pairs;
}

} // namespace kernelc
