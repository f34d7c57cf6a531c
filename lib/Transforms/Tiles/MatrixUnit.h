// The ways in which a GPU can multiply tiles. One serves a whole kernel, so that accumulators of
// one shape have one layout.

#pragma once

#include "Storage.h"

namespace kernelc::tiles {

class MatrixUnit {
public:
  explicit MatrixUnit(Group &group) : group(group) {}
  virtual ~MatrixUnit() = default;

  /// May change how a tile is stored.
  virtual void layOut(Tile &tile) const {}
  /// Shared memory that the unit needs besides.
  virtual unsigned scratchBytes() const { return 0; }
  /// Runs once all storage exists, before any operation is lowered.
  virtual void prepare() {}

  virtual Spread spread(Builder &b, kc::AccumulatorType type) const = 0;
  virtual void multiply(Builder &b, kc::TileMmaOp op) const = 0;
  /// Follows a thread's stores to a tile, ahead of the barrier.
  virtual void publish(Builder &b) const {}

protected:
  Group &group;
};

/// Each gives null if the device lacks the unit, or the kernel's types or shapes do not suit it.
std::unique_ptr<MatrixUnit> createWarpgroupUnit(Group &group);
std::unique_ptr<MatrixUnit> createWarpUnit(Group &group);
std::unique_ptr<MatrixUnit> createCooperativeUnit(Group &group);
/// Ordinary multiplications and additions, which suit any kernel.
std::unique_ptr<MatrixUnit> createPlainUnit(Group &group);

/// The type by which a matrix shape knows these elements.
inline Scalar factorTypeOf(mlir::Type element) { return scalarOf(element, /*isSigned=*/true); }

inline bool isEightBitFloat(mlir::Type type) { return type.isFloat(8); }

/// Tensor cores add products of 8-bit floats in about 13 bits. So unless the mode is `fast`, they
/// only make short sums from zero, which are then added in f32.
inline bool addsPartialSums(kc::TileMmaOp op, const Tile &stored) {
  return isEightBitFloat(stored.element) && op.getMode() != kc::Mode::fast;
}

// What the producer needs to know of warpgroup products.

/// Marks a product that is left running. Its loop commits it and waits for it.
constexpr llvm::StringLiteral kOverlappedAttr = "kc.overlapped";
/// The registers that each thread needs for the kernel's products.
unsigned registersForWarpgroups(const Group &group);
/// Waits for every product, and gives `sums` back.
Values awaitProducts(Builder &b, mlir::ValueRange sums);

} // namespace kernelc::tiles
