// Everything that the copy assumes has one form: some i32 stays below an invariant bound. Those
// that differ only by a constant make a family, which needs one test.

#include "FastPath.h"

#include "Common/Regions.h"
#include "Common/Words.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/MathKinds.h"

using namespace mlir;

namespace kernelc {
namespace {

using Access = kc::AccessOpInterface;
using kc::MathKind;

/// Further than this, a step from one element to the next is no use in an address.
constexpr int64_t kMaxStep = 1 << 20;

/// What decides whether a block of the loop runs.
struct Reach {
  /// The conditions that are known before the loop, or null. Where they fail, nothing is assumed.
  Value invariant;
  bool hasOthers = false, isInLoop = false, isCold = false;
};

/// `terms + c` is below `bound`, and does not wrap, for each c from `least` to `greatest`.
struct Family {
  LinearForm terms;
  Value bound, reach;
  Interval interval;
  int64_t least, greatest;
};

/// An index of an access, which is `constant` more than the terms of its family.
struct Member {
  unsigned family;
  int64_t constant;
};

/// One for each index of an access.
using Members = SmallVector<std::optional<Member>>;

class Specializer {
public:
  Specializer(scf::ForOp loop, Interval counter, unsigned lanes)
      : loop(loop), lanes(lanes), hoister(loop), intervals(loop, counter, hoister), b(intervals.b) {
    result.loop = loop;
  }

  FastPath run();

private:
  Reach reachOf(Block *block);
  std::optional<Member> assumeBelow(LinearForm form, Value bound, const Reach &reach);

  bool followsLanes(const LinearForm &form) const;
  bool removeClamp(kc::MathOp op, const Reach &reach);
  bool removeDivision(kc::MathOp op, const Reach &reach);
  void removeEdges();

  Value removeChecks(Value guard, Access access, DenseMap<Value, Member> &checked,
                     unsigned depth = 0);
  void visit(Access access);
  bool isSplitOff(Value term, int64_t factor) const;
  Value baseOf(unsigned family, Operation *user);
  void rebase(Access access, ArrayRef<std::optional<Member>> members);

  scf::ForOp loop;
  /// 0 unless the loop is over work-items.
  unsigned lanes;
  Hoister hoister;
  Intervals intervals;
  Builder &b;
  FastPath result;
  DenseMap<Block *, Reach> reaches;
  SmallVector<Family> families;
  Values earlyLoads;
  SmallVector<std::pair<Access, Members>> accesses;
  DenseMap<std::pair<unsigned, Block *>, Value> bases;
};

Reach Specializer::reachOf(Block *block) {
  Operation *owner = block->getParentOp();
  if (owner == loop)
    return {};
  if (auto found = reaches.find(block); found != reaches.end())
    return found->second;
  Reach reach = reachOf(owner->getBlock());
  reach.isCold |= isCold(owner);
  reach.isInLoop |= !isa<scf::IfOp>(owner);
  Value condition;
  auto branch = dyn_cast<scf::IfOp>(owner);
  auto inner = dyn_cast<scf::ForOp>(owner);
  if (branch && hoister.isInvariant(branch.getCondition())) {
    condition = intervals.hoisted(branch.getCondition());
    if (block != branch.thenBlock())
      condition = b.bitNot(condition);
  } else if (inner && hoister.isInvariant(inner.getLowerBound()) &&
             hoister.isInvariant(inner.getUpperBound())) {
    Value begin = intervals.hoisted(inner.getLowerBound());
    condition = b.ult(begin, intervals.hoisted(inner.getUpperBound()));
  }
  reach.hasOthers |= !condition;
  if (condition && constantOf(condition) != 1)
    reach.invariant = intervals.unique(b.both(reach.invariant, intervals.unique(condition)));
  return reaches[block] = reach;
}

std::optional<Member> Specializer::assumeBelow(LinearForm form, Value bound, const Reach &reach) {
  // Bounds the search, and the values that the tests keep in registers.
  constexpr size_t kMaxFamilies = 64;
  int64_t constant = std::exchange(form.constant, 0);
  bound = intervals.unique(bound);
  for (auto [number, family] : llvm::enumerate(families))
    if (family.bound == bound && family.reach == reach.invariant &&
        family.terms.hasSameTerms(form)) {
      family.least = std::min(family.least, constant);
      family.greatest = std::max(family.greatest, constant);
      return Member{unsigned(number), constant};
    }
  std::optional<Interval> interval = intervals.of(form);
  if (!interval || families.size() == kMaxFamilies)
    return std::nullopt;
  families.push_back({form, bound, reach.invariant, *interval, constant, constant});
  return Member{unsigned(families.size() - 1), constant};
}

bool Specializer::followsLanes(const LinearForm &form) const {
  int64_t step = form.terms.lookup(scf::ForOp(loop).getInductionVar());
  return step > 0 && step <= kMaxStep;
}

bool Specializer::removeClamp(kc::MathOp op, const Reach &reach) {
  Value moving = op.getInputs().front(), limit = op.getInputs().back();
  if (hoister.isInvariant(moving))
    std::swap(moving, limit);
  LinearForm form = LinearForm::of(moving);
  if (!hoister.isInvariant(limit) || !followsLanes(form))
    return false;
  limit = intervals.hoisted(limit);
  // Adding this makes a signed order an unsigned one.
  int64_t bias = kc::infoOf(op.getKind()).isSigned ? int64_t(1) << 31 : 0;
  Value bound;
  if (op.getKind() == MathKind::min_s || op.getKind() == MathKind::min_u) {
    form.constant += bias;
    bound = b.add(limit, intervals.constant(bias + 1));
  } else {
    form.add(limit, -1);
    bound = b.sub(intervals.constant(UINT32_MAX - bias), limit);
  }
  if (!assumeBelow(form, bound, reach))
    return false;
  op.replaceAllUsesWith(moving);
  return true;
}

/// Within a row, all lanes have the first one's quotient.
bool Specializer::removeDivision(kc::MathOp op, const Reach &reach) {
  constexpr unsigned kMinVectorsInRow = 4;
  Value dividend = op.getInputs().front(), divisor = op.getInputs().back();
  LinearForm form = LinearForm::of(dividend);
  if (!hoister.isInvariant(divisor) || !followsLanes(form))
    return false;
  std::optional<Interval> interval = intervals.of(form);
  std::optional<uint64_t> width = interval ? constantOf(interval->width) : std::nullopt;
  if (!width || constantOf(divisor).value_or(UINT32_MAX) < kMinVectorsInRow * (*width + 1))
    return false;

  bool isSigned = kc::infoOf(op.getKind()).isSigned;
  divisor = intervals.hoisted(divisor);
  if (isSigned)
    divisor = intervals.unique(b.math(MathKind::max_s, {divisor, intervals.constant(0)}));
  Value quotient = intervals.unique(b.math(MathKind::div_u, {interval->low, divisor}));
  Value rowStart = intervals.unique(b.mul(quotient, divisor));
  if (!assumeBelow(form, intervals.constant(isSigned ? 1U << 31 : UINT32_MAX), reach))
    return false;
  form.add(rowStart, -1);
  if (!assumeBelow(form, divisor, reach))
    return false;
  bool isQuotient = op.getKind() == MathKind::div_s || op.getKind() == MathKind::div_u;
  op.replaceAllUsesWith(isQuotient ? quotient : Builder(op).sub(dividend, rowStart));
  return true;
}

/// Only on the way to an address: elsewhere, a clamp may well be reached all the time.
void Specializer::removeEdges() {
  llvm::SetVector<Value> sources;
  loop.walk([&](Access access) { sources.insert_range(access.getIndices()); });
  for (size_t next = 0; next < sources.size(); ++next)
    if (Operation *op = sources[next].getDefiningOp();
        op && isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, kc::MathOp>(op) &&
        loop->isAncestor(op))
      sources.insert_range(op->getOperands());

  for (kc::MathOp op : collect<kc::MathOp>(loop)) {
    using enum MathKind;
    bool isDivision = kc::infoOf(op.getKind()).isDivision;
    bool isClamp = llvm::is_contained({min_s, min_u, max_s, max_u}, op.getKind());
    if (!op.getType().isInteger(32) || !(isDivision || (isClamp && sources.contains(op))))
      continue;
    Reach reach = reachOf(op->getBlock());
    if (!reach.isCold && (isDivision ? removeDivision(op, reach) : removeClamp(op, reach)))
      ++result.edges;
  }
}

/// Returns what is left of `guard`.
Value Specializer::removeChecks(Value guard, Access access, DenseMap<Value, Member> &checked,
                                unsigned depth) {
  constexpr unsigned kMaxDepth = 6;
  if (auto both = guard.getDefiningOp<arith::AndIOp>(); both && depth < kMaxDepth) {
    Value first = removeChecks(both.getLhs(), access, checked, depth + 1);
    Value second = removeChecks(both.getRhs(), access, checked, depth + 1);
    return first == both.getLhs() && second == both.getRhs() ? guard
                                                             : Builder(access).both(first, second);
  }
  auto compare = guard.getDefiningOp<arith::CmpIOp>();
  if (!compare || !compare.getLhs().getType().isInteger(32))
    return guard;
  Value index = compare.getLhs(), bound = compare.getRhs();
  if (compare.getPredicate() == arith::CmpIPredicate::ugt)
    std::swap(index, bound);
  else if (compare.getPredicate() != arith::CmpIPredicate::ult)
    return guard;
  if (!hoister.isInvariant(bound))
    return guard;
  Reach reach = reachOf(access->getBlock());
  std::optional<Member> member =
      assumeBelow(LinearForm::of(index), intervals.hoisted(bound), reach);
  if (!member)
    return guard;
  checked[index] = *member;
  ++result.checks;
  result.checksInBranches += reach.hasOthers ? 1 : 0;
  result.checksInLoops += reach.isInLoop ? 1 : 0;
  return {};
}

void Specializer::visit(Access access) {
  Reach reach = reachOf(access->getBlock());
  Address address = Address::of(access);
  if (reach.isCold || address.align != 0 || isLaneWise(address) || isa<kc::AddressOp>(*access))
    return;
  // A test ahead of the loop may need this value, and must load it with its checks still on.
  if (auto load = dyn_cast<kc::LoadOp>(*access); load && hoister.isInvariant(load))
    earlyLoads.push_back(hoister.hoist(load));
  DenseMap<Value, Member> checked;
  if (address.guard) {
    address.guard = removeChecks(address.guard, access, checked);
    address.assignTo(access);
  }
  if (lanes > 1 && reach.hasOthers && !address.guard && isa<kc::LoadOp>(*access))
    if (Value index = elementIndexOf(address, bitWidth(access.getAccessType()));
        index && assumeBelow(LinearForm::of(index),
                             b.make<kc::LengthOp>(b.getI32Type(), address.memory), reach))
      access->setAttr(kInRangeAttr, b.getUnitAttr());

  // In other memory, the code generators know that an index is small.
  if (!isa<BlockArgument>(address.memory))
    return;
  auto &members = accesses.emplace_back(access, Members()).second;
  for (Value index : address.indices) {
    std::optional<Member> &member = members.emplace_back();
    LinearForm form = LinearForm::of(index);
    if (auto found = checked.find(index); found != checked.end())
      member = found->second;
    else if (index.getDefiningOp() && llvm::any_of(form.terms, [&](const auto &term) {
               return isSplitOff(term.first, term.second);
             }))
      member = assumeBelow(form, intervals.constant(UINT32_MAX), reach);
  }
}

bool Specializer::isSplitOff(Value term, int64_t factor) const {
  scf::ForOp owner = loopCountedBy(term);
  return owner && (owner == loop ? lanes == 0 : loop->isAncestor(owner)) &&
         constantOf(owner.getLowerBound()) == 0 && factor > 0 && factor <= kMaxStep;
}

/// The least member of a family, with the counters that are split off at 0.
Value Specializer::baseOf(unsigned family, Operation *user) {
  Value &base = bases[{family, user->getBlock()}];
  if (base)
    return base;
  LinearForm fixed, moving;
  for (auto [term, factor] : families[family].terms.terms) {
    if (hoister.isInvariant(term))
      fixed.add(intervals.hoisted(term), factor);
    else if (!isSplitOff(term, factor))
      moving.add(term, factor);
  }
  (moving.terms.empty() ? fixed : moving).constant = families[family].least;
  base = fixed.build(b);
  if (!moving.terms.empty()) {
    moving.add(base, 1);
    Builder here(user);
    base = moving.build(here);
  }
  return base;
}

/// No member wraps, so its parts can be added up as the terms of an address are.
void Specializer::rebase(Access access, ArrayRef<std::optional<Member>> members) {
  Address old = Address::of(access);
  Address address{.memory = old.memory, .offset = old.offset, .guard = old.guard};
  for (auto [index, stride, member] : llvm::zip(old.indices, old.strides, members)) {
    if (!member) {
      address = address.plus(index, stride);
      continue;
    }
    const Family &family = families[member->family];
    address = address.plus(baseOf(member->family, access), stride)
                  .plus(uint64_t(member->constant - family.least) * stride);
    for (auto [term, factor] : family.terms.terms)
      if (isSplitOff(term, factor))
        address = address.plus(term, factor * stride);
  }
  address.assignTo(access);
}

FastPath Specializer::run() {
  if (lanes != 0)
    removeEdges();
  for (Access access : collect<Access>(loop))
    visit(access);
  for (auto &[access, members] : accesses)
    rebase(access, members);

  llvm::SetVector<Value> tests;
  for (const Family &family : families) {
    Value holds = intervals.isBelow(
        intervals.spread(family.interval, family.least, family.greatest), family.bound);
    if (constantOf(holds) != 1)
      tests.insert(family.reach ? b.bitOr(b.bitNot(family.reach), holds) : holds);
  }
  for (Value test : tests)
    result.condition = b.both(result.condition, test);
  result.tests = tests.size();
  for (Value load : earlyLoads)
    if (load.use_empty())
      load.getDefiningOp()->erase();
  return result;
}

FastPath specializeCopy(Builder &b, scf::ForOp loop, Interval counter, unsigned lanes) {
  FastPath path = Specializer(cast<scf::ForOp>(b.clone(*loop)), counter, lanes).run();
  // Callers judge the copy by its size.
  SmallVector<Operation *> ops = collect<Operation *>(path.loop);
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty() && canSpeculate(op))
      op->erase();
  return path;
}

} // namespace

FastPath makeFastPath(Builder &b, scf::ForOp loop, Interval counter) {
  return specializeCopy(b, loop, counter, 0);
}

FastPath makeFastPath(Builder &b, scf::ForOp loop, Value first, unsigned lanes) {
  return specializeCopy(b, loop, {first, b.i32(lanes - 1)}, lanes);
}

scf::ForOp copyFromZero(Builder &b, scf::ForOp loop, Value origin, Value count) {
  Value zero = b.i32(0);
  auto copy = cast<scf::ForOp>(b.clone(*loop));
  copy.setLowerBound(zero);
  copy.setUpperBound(count);
  Value step = copy.getInductionVar();
  if (Value counter = Builder::atStartOf(copy.getBody()).add(origin, step); counter != step)
    step.replaceAllUsesExcept(counter, counter.getDefiningOp());
  return copy;
}

Value countOf(Builder &b, scf::ForOp loop) {
  Value begin = loop.getLowerBound(), end = loop.getUpperBound();
  return constantOf(begin) == 0 ? end : b.sub(b.math(MathKind::max_u, {begin, end}), begin);
}

} // namespace kernelc
