// Joins accesses to neighbouring addresses into one: the fields of a struct, an unrolled loop over
// an array, or the lanes of an interleaved pattern such as x[2 * i] and x[2 * i + 1].
// Needs: simplified IR, so that constants are in the offsets.  Leaves: wider accesses.
//
// A load moves up to the first of its kind and a store down to the last. If their guards differ,
// the joined access runs when all of them hold, and the separate ones otherwise.

#include "CombineAccesses.h"

#include "Common/Bits.h"
#include "Common/Regions.h"
#include "Common/Words.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Tiles.h"
#include "kernelc/Transforms/Lowering.h"

#include <numeric>

using namespace mlir;

namespace kernelc {
namespace {

using Access = kc::AccessOpInterface;
using Accesses = SmallVector<Access>;

uint64_t endOf(Access access) { return access.getOffset() + bitWidth(access.getAccessType()); }

class Combiner {
public:
  explicit Combiner(bool isSerial) : isSerial(isSerial) {}

  void visit(Block &block);

private:
  bool isCandidate(Access access) const;
  void combineRuns(Accesses &group);
  size_t combineFirst(ArrayRef<Access> run);
  Value allGuards(Builder &b, ArrayRef<Access> accesses);
  void combine(ArrayRef<Access> accesses, uint64_t bits);

  bool isSerial;
  ValueFacts facts;
};

/// On a processor with SIMD registers, only what moves between memory and a vector gains.
bool Combiner::isCandidate(Access access) const {
  Address address = Address::of(access);
  auto load = dyn_cast<kc::LoadOp>(*access);
  if (isa<kc::AtomicOp, kc::AddressOp>(*access) || (load && load.getUniform()) ||
      isLaneWise(address) || address.space() == kc::Space::table)
    return false;
  if (!isSerial)
    return bitWidth(access.getAccessType()) < 128 && address.space() != kc::Space::local;
  if (load)
    return llvm::all_of(load->getUsers(), llvm::IsaPred<kc::BuildOp>);
  return cast<kc::StoreOp>(*access).getValue().getDefiningOp<kc::ExtractOp>() != nullptr;
}

/// Of `i + 1 < n` and `i + 2 < n`, only the second is tested, provided that it cannot wrap.
Value Combiner::allGuards(Builder &b, ArrayRef<Access> accesses) {
  llvm::SmallMapVector<std::pair<Value, Value>, std::pair<uint64_t, Value>, 4> strongest;
  for (Access access : accesses) {
    Value guard = access.getGuard();
    if (!guard)
      continue;
    std::pair<Value, Value> key = {guard, Value()};
    uint64_t margin = 0;
    if (auto compare = guard.getDefiningOp<arith::CmpIOp>();
        compare && compare.getPredicate() == arith::CmpIPredicate::ult) {
      key = {compare.getLhs(), compare.getRhs()};
      auto sum = key.first.getDefiningOp<arith::AddIOp>();
      if (sum && constantOf(sum.getRhs()) &&
          facts.addsWithoutWrapping(sum.getLhs(), sum.getRhs())) {
        key.first = sum.getLhs();
        margin = constantOf(sum.getRhs()).value_or(0);
      }
    }
    if (auto &known = strongest[key]; !known.second || margin > known.first)
      known = {margin, guard};
  }
  Value all;
  for (const auto &entry : strongest)
    all = b.both(all, entry.second.second);
  return all;
}

/// `accesses` are in address order, and fill exactly `bits`.
void Combiner::combine(ArrayRef<Access> accesses, uint64_t bits) {
  Access lowest = accesses.front();
  bool isLoad = isa<kc::LoadOp>(*lowest);
  Operation *position = *llvm::min_element(accesses, [&](Operation *a, Operation *b) {
    return isLoad ? a->isBeforeInBlock(b) : b->isBeforeInBlock(a);
  });
  if (isLoad && !llvm::all_of(accesses, [&](Access access) {
        return makeAvailable(access.getGuard(), position);
      }))
    return;

  Builder b(position);
  uint64_t partBits = 32;
  for (Access access : accesses)
    partBits = std::gcd(partBits, laneBits(access.getAccessType()));
  Type type = vectorOf(b.getIntegerType(partBits), bits / partBits);
  Address address = Address::of(lowest);
  bool sharesGuard =
      llvm::all_of(accesses, [&](Access a) { return a.getGuard() == address.guard; });
  if (!sharesGuard && lowest->hasAttr(kInFlightAttr))
    return;
  if (!sharesGuard)
    address.guard = {};

  auto hinted = [&](auto whole) {
    if (lowest->hasAttr(kLikelyAlignedAttr) && laneCount(lowest.getAccessType()) == 1)
      whole->setAttr(kLikelyAlignedAttr, b.getUnitAttr());
  };
  auto joined = [&] {
    Values values;
    if (isLoad) {
      Value whole = b.load(type, address);
      hinted(whole.getDefiningOp());
      Values parts = splitBits(b, whole, partBits);
      for (Access access : accesses)
        values.push_back(
            joinBits(b,
                     ArrayRef(parts).slice((access.getOffset() - address.offset) / partBits,
                                           bitWidth(access.getAccessType()) / partBits),
                     access.getAccessType()));
      return values;
    }
    for (Access access : accesses)
      values.append(splitBits(b, cast<kc::StoreOp>(*access).getValue(), partBits));
    hinted(b.store(b.build(values), address));
    return Values();
  };
  auto separate = [&] {
    Values values;
    for (Access access : accesses)
      llvm::append_range(values, b.clone(*access)->getResults());
    return values;
  };
  Values results = b.ifElse(sharesGuard ? Value() : allGuards(b, accesses), joined, separate);
  for (auto [index, access] : llvm::enumerate(accesses))
    facts.replace(access, isLoad ? Values{results[index]} : Values());
}

/// Combines as many accesses from the start of a gapless run as is worthwhile; returns how many.
size_t Combiner::combineFirst(ArrayRef<Access> run) {
  Access first = run.front();
  Address address = Address::of(first);
  unsigned alignment = facts.alignmentOf(address);
  uint64_t begin = std::exchange(address.offset, 0);
  // A GPU moves no more at once than the alignment allows, and a short first piece may improve it
  // for the rest. But what straddles words anyway is best shifted into place in one long piece.
  uint64_t limit = 2048;
  if (!isSerial)
    limit = alignment >= 32 || facts.alignmentOf(address) > alignment ? alignment : 256;
  if (!isSerial && first->hasAttr(kLikelyAlignedAttr) && laneCount(first.getAccessType()) == 1)
    limit = 128;

  size_t count = 1;
  for (size_t index = 1; index < run.size() && endOf(run[index]) - begin <= limit; ++index)
    if (llvm::isPowerOf2_64(endOf(run[index]) - begin))
      count = index + 1;
  if (count > 1 && (endOf(run[count - 1]) - begin) / laneBits(first.getAccessType()) <= 256)
    combine(run.take_front(count), endOf(run[count - 1]) - begin);
  return count;
}

void Combiner::combineRuns(Accesses &group) {
  llvm::stable_sort(group, [](Access a, Access b) { return a.getOffset() < b.getOffset(); });
  for (ArrayRef<Access> rest = group; !rest.empty();) {
    size_t length = 1;
    while (length < rest.size() && Access(rest[length]).getOffset() == endOf(rest[length - 1]))
      ++length;
    ArrayRef<Access> run = rest.take_front(length);
    rest = rest.drop_front(length);
    while (!run.empty())
      run = run.drop_front(combineFirst(run));
  }
  group.clear();
}

/// Whether `access` may join `group` and, if it is a store, be reordered with its members.
bool belongsTo(const Accesses &group, Access access) {
  Access member = group.front();
  return member->getName() == access->getName() && member.getStrides() == access.getStrides() &&
         llvm::equal(member.getIndices(), access.getIndices()) &&
         (isa<kc::LoadOp>(*access) || llvm::none_of(group, [&](Access other) {
            return other.getOffset() < endOf(access) && access.getOffset() < endOf(other);
          }));
}

void Combiner::visit(Block &block) {
  // Bounds the search, and how far a load is moved.
  constexpr size_t kMaxOpenGroups = 64;
  SmallVector<Accesses> closed;
  llvm::MapVector<Value, SmallVector<Accesses>> open;
  // Closes the groups on `memory` that cannot move past a read of it, or a write.
  auto touch = [&](Value memory, bool writes, const Accesses *except = nullptr) {
    for (Accesses &group : open[memory])
      if (&group != except && !group.empty() && (writes || isa<kc::StoreOp>(*group.front())))
        closed.push_back(std::exchange(group, {}));
  };

  for (Operation &op : block) {
    auto access = dyn_cast<Access>(op);
    if (access && isCandidate(access)) {
      SmallVector<Accesses> &groups = open[access.getMemory()];
      llvm::erase_if(groups, [](const Accesses &group) { return group.empty(); });
      if (groups.size() == kMaxOpenGroups)
        touch(access.getMemory(), true);
      auto *group = llvm::find_if(groups, [&](const Accesses &candidate) {
        return !candidate.empty() && belongsTo(candidate, access);
      });
      if (group == groups.end())
        group = &groups.emplace_back();
      group->push_back(access);
      touch(access.getMemory(), isa<kc::StoreOp>(op), group);
      continue;
    }
    op.walk([&](Operation *inner) {
      auto load = dyn_cast<kc::LoadOp>(inner);
      if (isa<kc::BarrierOp, kc::FenceOp>(inner) ||
          (hardwareFamilyOf(inner) && !isMemoryEffectFree(inner)) || (load && load.getUniform())) {
        for (Value memory : llvm::to_vector(open.keys()))
          touch(memory, true);
      } else if (auto other = dyn_cast<Access>(inner)) {
        touch(other.getMemory(), !load);
      }
    });
  }
  for (auto &entry : open)
    llvm::append_range(closed, entry.second);
  for (Accesses &group : closed)
    combineRuns(group);
}

} // namespace

void combineAccessesIn(Block &block) { Combiner(/*isSerial=*/false).visit(block); }

LogicalResult combineAccesses(ModuleOp module) {
  Combiner combiner(capabilitiesOf(module).has(Feature::Serial));
  SmallVector<Block *> blocks;
  module.walk([&](Block *block) { blocks.push_back(block); });
  for (Block *block : blocks)
    if (block != module.getBody())
      combiner.visit(*block);
  return success();
}

} // namespace kernelc
