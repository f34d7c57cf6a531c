// What the units that multiply cooperative matrices share. A fragment is one such matrix, in a
// shape that the device lists.

#pragma once

#include "Tiles/MatrixUnit.h"
#include "kernelc/IR/Hardware.h"

namespace kernelc::tiles {

/// The products that the device lists with one shape of sum.
struct Family {
  CooperativeShape shape;
  llvm::SmallDenseMap<Scalar, unsigned> depths;

  /// f16 holds every 8-bit float.
  mlir::Type storedElement(mlir::Type element) const;
  unsigned depthOf(mlir::Type stored) const { return depths.lookup(factorTypeOf(stored)); }
  unsigned perLane() const { return shape.rows * shape.columns / shape.lanes; }
  bool suits(const Group &group) const;
};

/// Those that have all of the kernel's products, the largest sums first.
llvm::SmallVector<Family> familiesFor(const Group &group);

class FragmentUnit : public MatrixUnit {
public:
  FragmentUnit(Group &group, Family family)
      : MatrixUnit(group), family(std::move(family)), shape(this->family.shape) {}

  bool readsTransposed(mlir::Type element) const override;
  void layOut(mlir::Value matrix, Tile &tile) const override;
  bool feed(llvm::ArrayRef<Pipeline> pipelines) override;
  mlir::Value thread(Builder &b) const override;

protected:
  static mlir::Value declare(Builder &b, kc::FragmentRole role, mlir::Type element, unsigned rows,
                             unsigned columns);
  /// Sets `team` and `lane` at the top of the kernel, and returns the place after that.
  Builder numberThreads();

  /// The team's fragments of an operand in a tile, for the terms from `k` on.
  Values loadFragments(Builder &b, kc::TileMmaOp op, kc::FragmentRole role, unsigned k) const;

  /// Gives those of a left operand, for the terms from its argument on.
  using LeftMaker = llvm::function_ref<Values(unsigned)>;
  /// Adds the product to the fragments `sums`, which are the team's blocks by rows.
  void multiplyFragments(Builder &b, kc::TileMmaOp op, mlir::ValueRange sums,
                         LeftMaker makeLeft = {}) const;

  Family family;
  CooperativeShape shape;
  mlir::Value team, lane;
};

} // namespace kernelc::tiles
