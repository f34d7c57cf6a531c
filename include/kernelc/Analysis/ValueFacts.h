// What is known of an integer without running the kernel: its bits and its unsigned range.

#pragma once

#include "kernelc/IR/Builder.h"

#include "llvm/Support/KnownBits.h"

namespace kernelc {

/// Holds for every lane of a vector.
struct Fact {
  llvm::KnownBits bits;
  uint64_t min = 0;
  uint64_t max = 0;

  unsigned trailingZeros() const { return bits.countMinTrailingZeros(); }
};

/// Works on demand and remembers, so a pass keeps one for all its questions. A new value may get
/// the address of an erased one, so the pass must erase through `replace` while it does. Asking in
/// program order gives the most: each question looks only so far back.
class ValueFacts {
public:
  ValueFacts() = default;
  ValueFacts(const ValueFacts &) = delete;

  Fact of(mlir::Value value) { return of(value, 0); }

  /// The largest power of two, up to 128, that the address is a multiple of.
  unsigned alignmentOf(const Address &address);
  /// Whether `a + b` is the same on unbounded integers.
  bool addsWithoutWrapping(mlir::Value a, mlir::Value b);
  /// Whether an access of `bits` stays inside an allocation or table whatever its indices are.
  bool isInside(const Address &address, uint64_t bits);

  /// Erases `op`, which has no region, and gives its users `values`, which equal its results.
  void replace(mlir::Operation *op, mlir::ValueRange values);

private:
  Fact of(mlir::Value value, unsigned depth);
  Fact ofArgument(mlir::BlockArgument argument, unsigned depth);
  Fact ofResult(mlir::OpResult result, unsigned depth);
  Fact ofMath(kc::MathOp op, unsigned depth);

  llvm::DenseMap<mlir::Value, Fact> known;
};

} // namespace kernelc
