// Recognises `for i in local_id(0)..n step GROUP`, in which a group takes turns over a range.
// With SIMD, all but its last turn then run with no mask. On a GPU the iterations are shared out
// afresh, in runs that make wide accesses, if no result can show which work-item ran which.
// Needs: simplified IR.  Leaves: the same results, bit for bit, except for sums in mode `fast`.

#include "Common/Knob.h"
#include "Groups/Groups.h"
#include "InnerLoops.h"
#include "Sharing.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/Transforms/Lowering.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc {
namespace {

using Access = kc::AccessOpInterface;

/// `for i in origin + rank..origin + count step size`, as the front end counts its iterations:
///   origin + rank < end ? (count - rank - 1) / size + 1 : 0
struct StridedLoop {
  scf::ForOp loop;
  Value rank;
  uint32_t size = 0;
  /// The work-items that take turns.
  Agreement party = Agreement::Group;
  LinearForm origin, count;
  /// The counter's only use, and the sums that are that one's only uses.
  arith::MulIOp offset;
  SmallVector<std::pair<Operation *, LinearForm>> positions;
};

std::optional<Agreement> partyOf(Value rank, uint32_t size, const std::array<uint32_t, 3> &group) {
  auto mask = rank.getDefiningOp<arith::AndIOp>();
  auto id = (mask ? mask.getLhs() : rank).getDefiningOp<kc::IdOp>();
  bool isX = id && id.getKind() == kc::IdKind::local_id && id.getDim() == 0;
  if (mask ? isX && constantOf(mask.getRhs()) == kSubgroupSize - 1 && group[0] % kSubgroupSize == 0
           : id && id.getKind() == kc::IdKind::lane_id)
    return size == kSubgroupSize ? std::optional(Agreement::Subgroup) : std::nullopt;
  if (mask || !isX || size != group[0])
    return std::nullopt;
  return size == kSubgroupSize && group[1] * group[2] > 1 ? Agreement::Subgroup : Agreement::Group;
}

bool matchRange(StridedLoop &strided, const std::array<uint32_t, 3> &group) {
  Value trips = strided.loop.getUpperBound();
  arith::CmpIOp test;
  if (auto choice = trips.getDefiningOp<arith::SelectOp>()) {
    test = choice.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::ult ||
        constantOf(choice.getFalseValue()) != 0)
      return false;
    trips = choice.getTrueValue();
  }
  auto sum = trips.getDefiningOp<arith::AddIOp>();
  auto quotient =
      sum && constantOf(sum.getRhs()) == 1 ? sum.getLhs().getDefiningOp<kc::MathOp>() : nullptr;
  std::optional<uint64_t> by = quotient ? constantOf(quotient.getInputs().back()) : std::nullopt;
  if (!by ||
      !((quotient.getKind() == kc::MathKind::div_u && *by == strided.size) ||
        (quotient.getKind() == kc::MathKind::shr_u && *by < 32 && 1U << *by == strided.size)))
    return false;

  strided.count = LinearForm::of(quotient.getInputs().front());
  strided.count.constant += 1;
  for (auto [term, factor] : strided.count.terms)
    if (std::optional<Agreement> party = partyOf(term, strided.size, group); party && factor == -1)
      std::tie(strided.rank, strided.party) = std::pair(term, *party);
  if (!strided.rank)
    return false;
  strided.count.take(strided.rank);
  if (!test)
    return strided.count.terms.empty() && strided.count.constant >= strided.size;

  strided.origin = LinearForm::of(test.getLhs());
  LinearForm difference = LinearForm::of(test.getRhs());
  bool startsAtRank = strided.origin.take(strided.rank) == 1;
  for (auto [term, factor] : strided.origin.terms)
    difference.add(term, -factor);
  return startsAtRank && difference.hasSameTerms(strided.count) &&
         difference.constant - strided.origin.constant == strided.count.constant;
}

std::optional<StridedLoop> match(scf::ForOp loop, const std::array<uint32_t, 3> &group) {
  StridedLoop strided{loop};
  Value turn = loop.getInductionVar();
  if (constantOf(loop.getLowerBound()) != 0 || !turn.hasOneUse() || loop->hasAttr(kGroupLoopAttr))
    return std::nullopt;
  strided.offset = dyn_cast<arith::MulIOp>(*turn.user_begin());
  strided.size = strided.offset ? constantOf(strided.offset.getRhs()).value_or(0) : 0;
  if (strided.size <= 1 || !matchRange(strided, group))
    return std::nullopt;
  for (Operation *user : strided.offset->getUsers()) {
    if (!isa<arith::AddIOp>(user))
      return std::nullopt;
    LinearForm rest = LinearForm::of(user->getResult(0));
    if (rest.take(strided.rank) != 1 || rest.take(turn) != strided.size)
      return std::nullopt;
    strided.positions.emplace_back(user, rest);
  }
  return strided;
}

/// Decides whether any work-item of the party may run any iteration.
class Independence {
public:
  Independence(const StridedLoop &strided, const Uniformity &uniformity)
      : strided(strided), loop(strided.loop), uniformity(uniformity) {}

  bool holds() {
    return isPlainInnerLoop(loop) && !contains<kc::AtomicOp>(loop) && usesOnlyAgreedValues() &&
           llvm::all_of(loop.getResults(), [&](OpResult result) { return isReduced(result); }) &&
           touchesOwnElements() && (!needsBarriers || isAgreedByGroup);
  }

  /// Whether the rest of the kernel may count on a work-item's seeing its own accesses in order.
  bool needsBarriers = false;

private:
  bool isAgreed(Agreement agreement) {
    isAgreedByGroup &= agreement == Agreement::Group;
    return agreement <= strided.party;
  }
  bool isAgreed(const LinearForm &form) {
    return llvm::all_of(form.terms.keys(), [&](Value term) {
      return loop.isDefinedOutsideOfLoop(term) && isAgreed(uniformity.of(term));
    });
  }

  bool usesOnlyAgreedValues();
  bool isReduced(OpResult result);
  bool touchesOwnElements();

  const StridedLoop &strided;
  scf::ForOp loop;
  const Uniformity &uniformity;
  bool isAgreedByGroup = true;
};

bool Independence::usesOnlyAgreedValues() {
  for (Operation *outer = loop->getParentOp(); !isa<kc::KernelOp>(outer);
       outer = outer->getParentOp())
    if (!isAgreed(uniformity.ofControl(outer)))
      return false;
  if (!isAgreed(strided.origin) || !isAgreed(strided.count) ||
      !llvm::all_of(strided.positions, [&](const auto &entry) { return isAgreed(entry.second); }))
    return false;
  return !loop.getBody()
              ->walk([&](Operation *op) {
                bool isFine = llvm::is_contained(llvm::make_first_range(strided.positions), op) ||
                              llvm::all_of(op->getOperands(), [&](Value operand) {
                                return !loop.isDefinedOutsideOfLoop(operand) ||
                                       isAgreed(uniformity.of(operand));
                              });
                return isFine ? WalkResult::advance() : WalkResult::interrupt();
              })
              .wasInterrupted();
}

/// Whether a carried value only gathers terms for the party to reduce, in an order that is free.
bool Independence::isReduced(OpResult result) {
  Value before = loop.getRegionIterArg(result.getResultNumber());
  Value after = loop.getYieldedValues()[result.getResultNumber()];
  auto reduction = result.hasOneUse() ? dyn_cast<kc::CollectiveOp>(*result.user_begin()) : nullptr;
  if (!reduction || !before.hasOneUse() || !after.hasOneUse() ||
      *before.user_begin() != after.getDefiningOp() ||
      (reduction.getScope() == kc::Scope::subgroup && strided.size != kSubgroupSize))
    return false;
  using Kind = kc::CollectiveKind;
  auto step = after.getDefiningOp<kc::MathOp>();
  if (!step)
    return after.getDefiningOp<arith::AddIOp>() && reduction.getKind() == Kind::sum;
  using enum kc::MathKind;
  if (step.getKind() == add)
    return reduction.getKind() == Kind::sum && step.getMode() == kc::Mode::fast &&
           reduction.getMode() == kc::Mode::fast;
  static constexpr std::pair<kc::MathKind, Kind> kExtremes[] = {
      {min, Kind::min},     {max, Kind::max},     {min_s, Kind::min_s},
      {max_s, Kind::max_s}, {min_u, Kind::min_u}, {max_u, Kind::max_u}};
  return llvm::is_contained(kExtremes, std::pair(step.getKind(), reduction.getKind()));
}

/// Whether each iteration keeps to one element of its own in each memory that the loop writes.
bool Independence::touchesOwnElements() {
  llvm::MapVector<Value, SmallVector<Access>> accesses;
  loop.walk([&](Access access) { accesses[access.getMemory()].push_back(access); });
  bool isRepeated = loop->getParentOfType<scf::ForOp>() || loop->getParentOfType<scf::WhileOp>();
  Hoister hoister(loop);
  for (auto &[memory, own] : accesses) {
    if (cast<kc::MemoryType>(memory.getType()).getSpace() == kc::Space::local)
      return false;
    bool isWritten = llvm::any_of(own, [](Operation *op) { return !isa<kc::LoadOp>(op); });
    needsBarriers |=
        (isWritten && isRepeated) || llvm::any_of(memory.getUsers(), [&](Operation *op) {
          return !loop->isAncestor(op) && !isa<kc::LengthOp>(op) &&
                 (isWritten || !isa<kc::LoadOp>(op));
        });
    if (!isWritten)
      continue;
    LinearForm first = LinearForm::of(Address::of(own.front()));
    int64_t begin = INT64_MAX, end = INT64_MIN;
    for (Access access : own) {
      LinearForm form = LinearForm::of(Address::of(access));
      if (!form.hasSameTerms(first))
        return false;
      begin = std::min(begin, form.constant);
      end = std::max(end, form.constant + bitWidth(access.getAccessType()));
    }
    int64_t step = first.take(strided.rank);
    if (end - begin > step || first.take(loop.getInductionVar()) != step * strided.size ||
        !llvm::all_of(first.terms.keys(), [&](Value term) { return hoister.isInvariant(term); }))
      return false;
  }
  return true;
}

/// A copy whose counter runs over the whole range, from 0.
scf::ForOp copyOverRange(Builder &b, const StridedLoop &strided, Value count) {
  IRMapping mapping;
  auto copy = cast<scf::ForOp>(b.clone(*strided.loop, mapping));
  copy.setUpperBound(count);
  for (auto [position, rest] : strided.positions) {
    Operation *old = mapping.lookup(position);
    Builder here(old);
    LinearForm form;
    form.constant = rest.constant;
    for (auto [term, factor] : rest.terms)
      form.add(mapping.lookupOrDefault(term), factor);
    replace(old, here.add(form.build(here), copy.getInductionVar()));
  }
  return copy;
}

bool share(const StridedLoop &strided, bool needsBarriers, const Capabilities &capabilities) {
  scf::ForOp loop = strided.loop;
  Builder b(loop);
  Value origin = strided.origin.build(b);
  Value count = strided.count.build(b);
  count = b.select(b.ule(origin, b.add(origin, count)), count, b.i32(0));
  scf::ForOp whole = copyOverRange(b, strided, count);
  Sharing sharing{strided.rank, strided.size, chooseRunLength(whole, capabilities)};
  if (sharing.runLength == 1 && !capabilities.has(Feature::Serial)) {
    whole.erase();
    return false;
  }
  if (sharing.runLength > 1) {
    Hoister hoister(whole);
    choosePhase(sharing, whole, hoister, [](Value) { return true; });
  }

  auto barrier = [&] {
    if (needsBarriers)
      b.make<kc::BarrierOp>();
  };
  barrier();
  // Where `origin + rank` wraps, some work-items start again from 0.
  Values results = b.ifElse(
      b.ule(origin, b.i32(UINT32_MAX - strided.size)),
      [&] { return writeShare(b, whole, sharing, capabilities); },
      [&] {
        Operation *old = b.clone(*loop);
        old->setAttr(kSlowPathAttr, b.getUnitAttr());
        return Values(old->getResults());
      });
  barrier();
  whole.erase();
  replace(loop, results);
  return true;
}

} // namespace

LogicalResult shareStridedLoops(ModuleOp module) {
  constexpr size_t kMaxLoops = 16;
  kc::KernelOp kernel = kernelOf(module);
  auto group = signatureOf(kernel).group;
  const Capabilities &capabilities = capabilitiesOf(module);
  bool isSerial = capabilities.has(Feature::Serial);
  if (!group || (isSerial && !capabilities.has(Feature::Simd)))
    return success();

  // All are judged before any is rewritten, which would outdate the analysis.
  SmallVector<std::pair<scf::ForOp, bool>> chosen;
  std::optional<Uniformity> uniformity;
  for (scf::ForOp loop : isSerial ? collect<scf::ForOp>(kernel) : hotLoopsOf(module)) {
    std::optional<StridedLoop> strided =
        chosen.size() < kMaxLoops ? match(loop, *group) : std::nullopt;
    if (!strided)
      continue;
    if (isSerial) {
      if (isPlainInnerLoop(loop))
        chosen.emplace_back(loop, false);
      continue;
    }
    if (!uniformity)
      uniformity.emplace(kernel);
    if (Independence independence(*strided, *uniformity);
        independence.holds() && knob("KC_REMAP", 1))
      chosen.emplace_back(loop, independence.needsBarriers);
  }
  bool changed = false;
  for (auto [loop, needsBarriers] : chosen)
    if (std::optional<StridedLoop> strided = match(loop, *group))
      changed |= share(*strided, needsBarriers, capabilities);
  return changed ? simplify(module) : success();
}

} // namespace kernelc
