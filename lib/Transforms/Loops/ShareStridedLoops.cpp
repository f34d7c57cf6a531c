// Recognises `for i in local_id(0)..n step GROUP`, in which a group takes turns over a range.
// With SIMD, all but its last turn then run with no mask. On a GPU the iterations are shared out
// afresh, in runs that make wide accesses, if no result can show which work-item ran which.
// Needs: simplified IR.  Leaves: the same results, bit for bit, except for sums in mode `fast`.

#include "Groups/Groups.h"
#include "InnerLoops.h"
#include "Sharing.h"
#include "StridedLoop.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/Transforms/Lowering.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc {
namespace {

using Access = kc::AccessOpInterface;

/// Decides whether any work-item of the party may run any iteration.
class Independence {
public:
  Independence(const StridedLoop &strided, const Uniformity &uniformity)
      : strided(strided), loop(strided.loop), uniformity(uniformity) {}

  /// What ties an iteration to its work-item, or nothing.
  StringRef findTie() {
    if (!isPlainInnerLoop(loop) || contains<kc::AtomicOp>(loop))
      return "it has an atomic or a barrier";
    if (!llvm::all_of(loop.getResults(),
                      [&](OpResult result) { return isOnlyReduced(strided, result); }))
      return "what a work-item carries from one iteration to the next depends on their order";
    if (!usesOnlyAgreedValues())
      return "it uses a value that differs between work-items";
    if (!touchesOwnElements() || (needsBarriers && !isAgreedByGroup))
      return "one iteration may use memory that another wrote";
    return {};
  }

  /// Whether the rest of the kernel may count on a work-item's seeing its own accesses in order.
  bool needsBarriers = false;

private:
  bool isAgreed(Agreement agreement) {
    isAgreedByGroup &= agreement == Agreement::Group;
    return agreement <= strided.party;
  }

  bool usesOnlyAgreedValues();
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
  return llvm::all_of(inputsOf(strided),
                      [&](Value input) { return isAgreed(uniformity.of(input)); });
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
  for (const auto &[position, rest] : strided.positions) {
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

/// Whether neighbouring work-items access neighbouring elements of a buffer, of less than 16 bytes.
bool hasNarrowStreams(const StridedLoop &strided) {
  return llvm::any_of(collect<Access>(strided.loop), [&](Access access) {
    int64_t step = LinearForm::of(Address::of(access)).take(strided.rank);
    return isa<BlockArgument>(access.getMemory()) && step > 0 && step < 128;
  });
}

/// A loop to rewrite, as it was judged.
struct Choice {
  scf::ForOp loop;
  bool needsBarriers = false, isUniform = false;
};

bool isUniform(const StridedLoop &strided, const Uniformity &uniformity) {
  for (Operation *outer = strided.loop->getParentOp(); !isa<kc::KernelOp>(outer);
       outer = outer->getParentOp())
    if (uniformity.ofControl(outer) != Agreement::Group)
      return false;
  auto isAgreed = [&](Value term) { return uniformity.of(term) == Agreement::Group; };
  return llvm::all_of(strided.origin.terms.keys(), isAgreed) &&
         llvm::all_of(strided.count.terms.keys(), isAgreed);
}

bool share(const StridedLoop &strided, const Choice &choice, const Capabilities &capabilities) {
  scf::ForOp loop = strided.loop;
  Builder b(loop);
  Value origin = strided.origin.build(b);
  Value count = strided.count.build(b);
  count = b.select(b.ule(origin, b.add(origin, count)), count, b.i32(0));
  scf::ForOp whole = copyOverRange(b, strided, count);
  Sharing sharing{strided.rank, strided.size, chooseRunLength(whole, capabilities)};
  sharing.isUniform = choice.isUniform;
  if (sharing.runLength == 1 && !capabilities.has(Feature::Serial)) {
    whole.erase();
    return false;
  }
  if (sharing.runLength > 1) {
    Hoister hoister(whole);
    choosePhase(sharing, whole, hoister, [](Value) { return true; });
  }

  auto barrier = [&] {
    if (choice.needsBarriers)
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
  SmallVector<Choice> chosen;
  std::optional<Uniformity> uniformity;
  for (scf::ForOp loop : isSerial ? collect<scf::ForOp>(kernel) : hotLoopsOf(module)) {
    std::optional<StridedLoop> strided =
        chosen.size() < kMaxLoops ? matchStridedLoop(loop, *group) : std::nullopt;
    if (!strided)
      continue;
    if (!uniformity)
      uniformity.emplace(kernel);
    if (isSerial) {
      if (isPlainInnerLoop(loop))
        chosen.push_back({.loop = loop, .isUniform = isUniform(*strided, *uniformity)});
      continue;
    }
    Independence independence(*strided, *uniformity);
    if (StringRef tie = independence.findTie(); tie.empty())
      chosen.push_back({loop, independence.needsBarriers});
    else if (hasNarrowStreams(*strided))
      emitRemark(loop.getLoc(), "this loop moves one element at a time, since ")
          << tie << "; 'for i in group(a..b)' lets the compiler share out the iterations";
  }
  bool changed = false;
  for (const Choice &choice : chosen)
    if (std::optional<StridedLoop> strided = matchStridedLoop(choice.loop, *group))
      changed |= share(*strided, choice, capabilities);
  return changed ? simplify(module) : success();
}

} // namespace kernelc
