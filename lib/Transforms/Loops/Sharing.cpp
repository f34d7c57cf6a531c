#include "Sharing.h"

#include "Batch.h"
#include "Common/Cost.h"
#include "Common/Words.h"
#include "FastPath.h"
#include "InnerLoops.h"

using namespace mlir;

namespace kernelc {
namespace {

using Access = kc::AccessOpInterface;

constexpr uint64_t kWideBits = 128;

/// An access that moves through a buffer, or shared memory, in step with the counter.
struct Stream {
  Access access;
  /// In bits: the element of iteration 0, and the step to the next one.
  LinearForm start;
  uint64_t step;

  bool isStore() const { return isa<kc::StoreOp>(*access); }
  /// x[row + i] may be aligned where a run starts. Then x[row + i + 1] is not.
  bool mayBeAligned() const { return llvm::isPowerOf2_64(step) && start.constant % kWideBits == 0; }
};

SmallVector<Stream> streamsOf(scf::ForOp loop) {
  SmallVector<Stream> streams;
  Hoister hoister(loop);
  loop.walk([&](Access access) {
    LinearForm start = LinearForm::of(Address::of(access));
    int64_t step = start.take(loop.getInductionVar());
    if (step <= 0 || uint64_t(step) > 2 * kWideBits ||
        access.getMemory().getType().getSpace() == kc::Space::local ||
        !llvm::all_of(start.terms.keys(), [&](Value term) { return hoister.isInvariant(term); }))
      return;
    start.constant -= llvm::mod(start.constant, step);
    streams.push_back({access, start, uint64_t(step)});
  });
  return streams;
}

bool isWorthCopying(scf::ForOp loop, uint32_t copies) {
  constexpr uint64_t kMaxCost = 2048;
  return isPlainInnerLoop(loop) && totalCostOf(loop) * copies <= kMaxCost;
}

StringRef whyItStaysNarrow(Operation *access, scf::ForOp loop) {
  if (isa<kc::AtomicOp>(access))
    return "this access is an atomic";
  return access->getParentOfType<scf::ForOp>() != loop ||
                 access->getParentOfType<scf::WhileOp>() != loop->getParentOfType<scf::WhileOp>()
             ? "this access is in an inner loop"
             : "this access is in a branch, or after a 'continue'";
}

class ShareWriter {
public:
  ShareWriter(Builder &b, const Sharing &sharing, const Capabilities &capabilities)
      : b(b), sharing(sharing), isSerial(capabilities.has(Feature::Serial)) {}

  Values write(scf::ForOp loop);

private:
  using Body = function_ref<Values(Iteration, ValueRange)>;

  void mark(StringRef attribute);
  Values tail(Value condition, ValueRange carried, function_ref<Values()> body);
  Values inTurn(Value rank, Value count, ValueRange carried, Body body);
  Values singly(scf::ForOp loop, Value origin, Value rank, Value count, ValueRange carried);
  Values unrolledRuns(scf::ForOp loop, Value runs, ValueRange carried);
  Values rolledRuns(scf::ForOp loop, Value runs, ValueRange carried);
  Value assumeAligned(scf::ForOp loop);
  Values wideRuns(scf::ForOp loop, Value runs, ValueRange carried);

  Builder &b;
  const Sharing &sharing;
  bool isSerial;
};

/// Marks the branch or loop that was written last.
void ShareWriter::mark(StringRef attribute) {
  std::prev(b.getInsertionPoint())->setAttr(attribute, b.getUnitAttr());
}

Values ShareWriter::tail(Value condition, ValueRange carried, function_ref<Values()> body) {
  Values results = b.ifElse(condition, body, [&] { return Values(carried); });
  if (!constantOf(condition))
    mark(kTailAttr);
  return results;
}

/// Runs `body` for `rank`, `rank + size` and so on, while they are below `count`.
Values ShareWriter::inTurn(Value rank, Value count, ValueRange carried, Body body) {
  auto take = [&](Value turn, ValueRange in) {
    return body({.terms = {{rank, 1}, {turn, sharing.size}}}, in);
  };
  Value whole = b.div(count, sharing.size);
  Value hasLast = b.ult(rank, b.rem(count, sharing.size));
  if (!isSerial)
    return b.forRange(b.i32(0), b.add(whole, b.resize(hasLast, b.getI32Type())), carried, take);

  // Work-items that are lanes then need a mask only in the last turn.
  Values state = b.forRange(b.i32(0), whole, carried, [&](Value turn, ValueRange in) {
    Values next = take(turn, in);
    // The thread then goes through memory in order, which is what its prefetcher follows.
    if (sharing.isUniform)
      b.make<kc::BarrierOp>();
    return next;
  });
  return tail(hasLast, state, [&] { return take(whole, state); });
}

/// For a head or a tail, which is shorter than a run unless it is no longer than `size`.
Values ShareWriter::singly(scf::ForOp loop, Value origin, Value rank, Value count,
                           ValueRange carried) {
  scf::ForOp part = copyFromZero(b, loop, origin, count);
  auto one = [&](const Iteration &iteration, ValueRange in) {
    return Batch(part).write(b, iteration, in);
  };
  Values results =
      sharing.size < sharing.runLength
          ? inTurn(rank, count, carried, one)
          : tail(b.ult(rank, count), carried, [&] { return one({.terms = {{rank, 1}}}, carried); });
  part.erase();
  return results;
}

Values ShareWriter::unrolledRuns(scf::ForOp loop, Value runs, ValueRange carried) {
  Batch batch(loop);
  return inTurn(sharing.rank, runs, carried, [&](Iteration run, ValueRange in) {
    if (sharing.runLength > 1 && !isSerial)
      b.getInsertionBlock()->getParentOp()->setAttr(kUnrolledAttr, b.getUnitAttr());
    for (uint32_t &factor : llvm::make_second_range(run.terms))
      factor *= sharing.runLength;
    SmallVector<Iteration> iterations;
    for (; run.constant < sharing.runLength; ++run.constant)
      iterations.push_back(run);
    return batch.write(b, iterations, in);
  });
}

Values ShareWriter::rolledRuns(scf::ForOp loop, Value runs, ValueRange carried) {
  return inTurn(sharing.rank, runs, carried, [&](Iteration run, ValueRange in) {
    for (uint32_t &factor : llvm::make_second_range(run.terms))
      factor *= sharing.runLength;
    return b.forRange(b.i32(0), b.i32(sharing.runLength), in, [&](Value index, ValueRange state) {
      b.getInsertionBlock()->getParentOp()->setAttr(kUnrolledAttr, b.getUnitAttr());
      run.terms.emplace_back(index, 1);
      return Batch(loop).write(b, run, state);
    });
  });
}

/// Rewrites the addresses that are likely to be aligned at the start of each run so that they show
/// it, and returns the condition under which that is right.
Value ShareWriter::assumeAligned(scf::ForOp loop) {
  Builder ahead(loop);
  Hoister hoister(loop);
  ValueFacts facts;
  Value holds;
  SmallVector<std::pair<Address, Address>> rounded;
  for (Access access : loop.getBody()->getOps<Access>()) {
    Address old = Address::of(access);
    Address start{old.memory};
    uint64_t step = 0;
    bool isRegular = access->hasAttr(kLikelyAlignedAttr);
    for (auto [index, stride] : llvm::zip(old.indices, old.strides)) {
      if (index == loop.getInductionVar())
        step += stride;
      else if ((isRegular &= hoister.isInvariant(index)))
        start = start.plus(hoister.hoist(index), stride);
    }
    if (!isRegular || step == 0)
      continue;
    start = start.plus(old.offset - old.offset % step);
    // The fields of one element must keep the same terms, to be joined later.
    auto *known = llvm::find_if(rounded, [&](const auto &entry) {
      const Address &other = entry.first;
      return other.memory == start.memory && other.indices == start.indices &&
             other.strides == start.strides && other.offset == start.offset;
    });
    if (known == rounded.end()) {
      auto [unit, shift] =
          roundDown(ahead, start, std::min(kWideBits, step * sharing.runLength), facts);
      holds = ahead.both(holds, ahead.eq(shift, ahead.i32(0)));
      unit.align = 0;
      known = &rounded.emplace_back(start, unit);
    }
    Address address = known->second.plus(loop.getInductionVar(), step).plus(old.offset % step);
    address.guard = old.guard;
    address.assignTo(access);
  }
  return holds;
}

/// Three versions: with every stream aligned, with each tested by itself, and with bounds checks.
Values ShareWriter::wideRuns(scf::ForOp loop, Value runs, ValueRange carried) {
  FastPath fast = makeFastPath(b, loop, {b.i32(0), b.sub(loop.getUpperBound(), b.i32(1))});
  auto aligned = cast<scf::ForOp>(b.clone(*fast.loop));
  Value isAligned = assumeAligned(aligned);
  auto inRange = [&] {
    return b.ifElse(
        isAligned, [&] { return unrolledRuns(aligned, runs, carried); },
        [&] {
          Values results = unrolledRuns(fast.loop, runs, carried);
          mark(kSlowPathAttr);
          return results;
        });
  };
  Values results = b.ifElse(fast.condition, inRange, [&] {
    Values checked = rolledRuns(loop, runs, carried);
    mark(kSlowPathAttr);
    return checked;
  });
  aligned.erase();
  fast.loop.erase();
  return results;
}

Values ShareWriter::write(scf::ForOp loop) {
  Value origin = loop.getLowerBound();
  Value count = countOf(b, loop);
  Values carried = loop.getInitArgs();
  if (sharing.period > 1) {
    Value toAligned = b.rem(b.sub(b.i32(0), b.add(origin, sharing.phase)), sharing.period);
    Value head = b.math(kc::MathKind::min_u, {toAligned, count});
    carried = singly(loop, origin, b.sub(b.i32(sharing.size - 1), sharing.rank), head, carried);
    origin = b.add(origin, head);
    count = b.sub(count, head);
  }

  Value runs = b.div(count, sharing.runLength);
  if (sharing.spreadsShortRanges)
    runs = b.select(b.ule(count, b.i32(sharing.size)), b.i32(0), runs);
  Value inRuns = b.mul(runs, b.i32(sharing.runLength));
  SmallVector<Stream> streams = streamsOf(loop);
  bool isWide = sharing.runLength > 1 && !isSerial && !streams.empty();
  for (const Stream &stream : streams)
    if (isWide && stream.mayBeAligned())
      stream.access->setAttr(kLikelyAlignedAttr, b.getUnitAttr());
    else if (isWide && llvm::isPowerOf2_64(stream.step))
      emitRemark(stream.access->getLoc(), "this access to '")
          << nameOf(Address::of(stream.access).memory)
          << "' may move one element at a time: its offset is no multiple of 16 bytes";
  scf::ForOp middle = copyFromZero(b, loop, origin, inRuns);
  for (const Stream &stream : streams)
    stream.access->removeAttr(kLikelyAlignedAttr);
  if (sharing.runLength > 1 && !isWorthCopying(loop, sharing.runLength))
    carried = rolledRuns(middle, runs, carried);
  else
    carried = isWide ? wideRuns(middle, runs, carried) : unrolledRuns(middle, runs, carried);
  middle.erase();
  if (sharing.runLength == 1)
    return carried;

  Value turn = b.rem(b.sub(b.add(sharing.rank, b.i32(sharing.size)), b.rem(runs, sharing.size)),
                     sharing.size);
  return singly(loop, b.add(origin, inRuns), turn, b.sub(count, inRuns), carried);
}

} // namespace

uint32_t chooseRunLength(ArrayRef<scf::ForOp> loops, const Capabilities &capabilities) {
  constexpr uint64_t kMaxRunLength = 16;
  if (capabilities.has(Feature::Serial))
    return 1;
  // A buffer with one declared type is an array of words once anything stores less than a vector.
  bool storesWords =
      !capabilities.has(Feature::Pointers) && !capabilities.has(Feature::AliasedBuffers);
  uint64_t widestStore = storesWords ? 32 : kWideBits;
  uint64_t length = kMaxRunLength, narrowest = kWideBits;
  auto oneAtATime = [](Operation *cause, StringRef reason) {
    emitRemark(cause->getLoc(), "the group moves one element for each work-item at a time: ")
        << reason;
    return 1;
  };
  for (scf::ForOp loop : loops)
    for (Stream &stream : streamsOf(loop)) {
      // These stay one access for each iteration, and would no longer be beside their neighbours'.
      if (stream.access->getParentOp() != loop || isa<kc::AtomicOp>(*stream.access))
        return oneAtATime(stream.access, whyItStaysNarrow(stream.access, loop));
      narrowest = std::min(narrowest, stream.step);
      // A second 16-byte load finds its line in the cache, but a second store would leave the
      // first one's sectors half written.
      length = std::min(length, (stream.isStore() ? widestStore : 2 * kWideBits) / stream.step);
    }
  length = llvm::bit_floor(
      std::clamp<uint64_t>(kWideBits / narrowest, 1, std::max<uint64_t>(length, 1)));
  for (scf::ForOp loop : loops)
    if (length > 1 && !isWorthCopying(loop, length))
      return oneAtATime(loop, hasInnerLoop(loop) ? "this loop has an inner loop"
                                                 : "this loop is too long to copy");
  return length;
}

void choosePhase(Sharing &sharing, ArrayRef<scf::ForOp> loops, Hoister &hoister,
                 function_ref<bool(Value)> isAgreed) {
  std::optional<Stream> best;
  // The narrowest store has the most to lose.
  auto rankOf = [](const Stream &stream) { return std::pair(!stream.isStore(), stream.step); };
  for (scf::ForOp loop : loops)
    for (const Stream &stream : streamsOf(loop))
      if (stream.mayBeAligned() && stream.step < kWideBits &&
          (!best || rankOf(stream) < rankOf(*best)) &&
          llvm::all_of(
              stream.start.terms,
              [&](const auto &term) {
                return term.second % int64_t(stream.step) == 0 && hoister.isInvariant(term.first) &&
                       isAgreed(term.first);
              }))
        best = stream;
  if (!best)
    return;
  sharing.period = std::min<uint64_t>(sharing.runLength, kWideBits / best->step);
  LinearForm phase;
  for (auto [term, factor] : best->start.terms)
    phase.add(hoister.hoist(term), factor / int64_t(best->step) % sharing.period);
  Builder b = hoister.builder();
  sharing.phase = phase.build(b);
}

Values writeShare(Builder &b, scf::ForOp loop, const Sharing &sharing,
                  const Capabilities &capabilities) {
  return ShareWriter(b, sharing, capabilities).write(loop);
}

} // namespace kernelc
