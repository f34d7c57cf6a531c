// The ways in which a GPU can multiply tiles. One serves a whole kernel, and gives all of its
// accumulators their layouts.

#pragma once

#include "TileCopy.h"

namespace kernelc::tiles {

struct Pipeline;

class MatrixUnit {
public:
  explicit MatrixUnit(Group &group) : group(group) {}
  virtual ~MatrixUnit() = default;

  /// Whether a product can read a tile of these elements transposed.
  virtual bool readsTransposed(mlir::Type element) const { return false; }
  /// May change how the tile `matrix` is stored.
  virtual void layOut(mlir::Value matrix, Tile &tile) const {}
  /// Shared memory that the unit needs besides.
  virtual unsigned scratchBytes() const { return 0; }
  /// And that it needs for each stage of a pipeline.
  virtual unsigned bytesPerStage() const { return 0; }
  /// May give tiles their memory, so that it can serve for something else outside their loop.
  virtual void shareMemory(llvm::ArrayRef<Pipeline> pipelines) {}
  /// Runs once all storage exists, before any operation is lowered.
  virtual void prepare() {}

  /// A unit with a way of its own to load tiles ahead replaces the loads of all the pipelines, sets
  /// the stage of their tiles, and returns true. Otherwise the work-items load them.
  virtual bool feed(llvm::ArrayRef<Pipeline> pipelines) { return false; }

  /// The number that layouts know this thread by.
  virtual mlir::Value thread(Builder &b) const { return b.id(kc::IdKind::local_index); }
  Thread self(Builder &b) const { return {thread(b), rowsInBlock, columnsInBlock}; }
  /// With Grain::unknownPlaces: reduces each row or column of some blocks, within the team.
  virtual void reduceBlocks(Builder &b, kc::TileReduceOp op,
                            llvm::MutableArrayRef<mlir::Value> elements) const {}
  virtual void multiply(Builder &b, kc::TileMmaOp op) const = 0;
  virtual void store(Builder &b, kc::TileStoreOp op) { storeAccumulator(b, group, op, self(b)); }
  /// Follows a thread's stores to a tile, ahead of the barrier.
  virtual void publish(Builder &b) const {}

protected:
  Group &group;
  Values rowsInBlock, columnsInBlock;
};

/// Each gives null if the device lacks the unit, or the kernel's types or shapes do not suit it.
/// Otherwise it has planned the group's layouts.
std::unique_ptr<MatrixUnit> createWarpgroupUnit(Group &group);
std::unique_ptr<MatrixUnit> createWarpUnit(Group &group);
std::unique_ptr<MatrixUnit> createElementUnit(Group &group);
std::unique_ptr<MatrixUnit> createCooperativeUnit(Group &group);
/// The order in which they are tried: fastest first.
inline constexpr std::array kHardwareUnits = {createWarpgroupUnit, createWarpUnit,
                                              createElementUnit, createCooperativeUnit};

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

} // namespace kernelc::tiles
