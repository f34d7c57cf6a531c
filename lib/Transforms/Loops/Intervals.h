// The values that an i32 takes in a loop, as code that runs before the loop.

#pragma once

#include "Common/SameComputation.h"
#include "Hoister.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Analysis/ValueFacts.h"

namespace kernelc {

/// From `low` to `low + width`, modulo 2^32. A width that would not fit is the largest one.
struct Interval {
  mlir::Value low, width;
};

/// Equal computations give one Value, so that a caller can tell when two tests are the same.
class Intervals {
  using Value = mlir::Value;

public:
  /// `counter` holds the values of the counter of `loop`.
  Intervals(mlir::scf::ForOp loop, Interval counter, Hoister &hoister)
      : b(loop), hoister(hoister), known{{loop.getInductionVar(), counter}} {}

  std::optional<Interval> of(const LinearForm &form) { return of(form, 0); }
  /// `interval`, moved by any amount from `least` to `greatest`.
  Interval spread(Interval interval, int64_t least, int64_t greatest);
  /// Whether all of the interval is below `bound`.
  Value isBelow(Interval interval, Value bound);

  /// The first value that was computed as `value` is.
  Value unique(Value value);
  Value constant(uint64_t bits) { return unique(b.i32(bits)); }
  Value hoisted(Value invariant) { return unique(hoister.hoist(invariant)); }

  Builder b;

private:
  std::optional<Interval> of(const LinearForm &form, unsigned depth);
  std::optional<Interval> ofTerm(Value term, unsigned depth);
  std::optional<Interval> ofClamp(kc::MathOp op);
  Interval between(Value low, Value high) { return {low, unique(b.sub(high, low))}; }
  Value addWidths(Value x, Value y);
  Value multiplyWidth(Value width, Value factor);

  Hoister &hoister;
  ValueFacts facts;
  llvm::DenseMap<Value, std::optional<Interval>> known;
  llvm::DenseSet<mlir::Operation *, SameComputation> computed;
};

} // namespace kernelc
