// Which work-item holds which element of an accumulator.
//
// A matrix unit only describes the block that one of its teams holds. Everything that reads or
// writes accumulators, other than the product itself, is written once against these layouts.

#pragma once

#include "kernelc/IR/Tiles.h"

namespace kernelc::tiles {

/// How one side of a matrix is shared out. A thread's first position is made of bit fields of its
/// number, and its other positions are at fixed offsets from there.
struct Axis {
  /// Adds `stride` times the `bits` bits of the thread's number from bit `shift` on.
  struct Field {
    unsigned shift, bits, stride;
  };

  llvm::SmallVector<unsigned> offsets = {0};
  llvm::SmallVector<Field, 3> fields;

  unsigned count() const { return offsets.size(); }
  /// The bits of a thread's number that its positions depend on.
  unsigned threadMask() const;
  mlir::Value first(Builder &b, mlir::Value thread) const;
};

/// What a matrix unit asks of layouts.
struct Grain {
  /// A team of 2^`teamBits` threads holds whole blocks of this size, each laid out as below.
  unsigned blockRows = 1, blockColumns = 1;
  unsigned teamBits = 0;
  Axis rows, columns;
  /// If not 0, a thread has that many elements of each block, and only the driver knows which. They
  /// count as that many columns, and a vector has a value for each of them.
  unsigned unknownPlaces = 0;
  /// Whether the teams take the blocks in turn, rather than a rectangle each.
  bool isInterleaved = false;
  /// Whether teams should hold whole rows where they can, rather than nearly square parts.
  bool prefersWholeRows = false;
  /// Whether the low five bits of a thread's number are its lane.
  bool hasLanes = true;
  /// Whether a 16-bit accumulator can be a left operand, if teams hold whole rows of it.
  bool multipliesRegisters = false;
};

/// A thread holds each of its rows at each of its columns, and numbers those elements by rows.
/// Threads whose numbers differ only in `copyMask` hold the same elements. That is how all the
/// threads along a row hold its value in a vector.
struct AccumulatorLayout {
  Axis rows, columns;
  /// The teams along each side, and the rows and columns that each of them holds.
  unsigned teamsDown = 1, teamsAcross = 1;
  unsigned teamRows = 1, teamColumns = 1;
  unsigned copyMask = 0;
  unsigned unknownPlaces = 0;
  bool hasLanes = true;

  unsigned count() const { return rows.count() * columns.count(); }
  unsigned index(unsigned row, unsigned column) const { return row * columns.count() + column; }
  /// A thread's columns come in aligned runs of this many.
  unsigned run() const;
  /// The first row and column of a team's rectangle.
  mlir::Value rowOfTeam(Builder &b, mlir::Value team) const;
  mlir::Value columnOfTeam(Builder &b, mlir::Value team) const;
  bool hasCopies() const {
    return copyMask != 0 || (unknownPlaces != 0 && (teamRows == 1 || teamColumns == 1));
  }
};

/// The thread that code runs in.
struct Thread {
  mlir::Value number;
  /// With Grain::unknownPlaces: where in a block its elements are.
  Values rows, columns;
};

/// Where a thread's elements are, by the numbers of its row and its column.
class Places {
public:
  Places(Builder &b, AccumulatorLayout layout, Thread thread);

  mlir::Value row(unsigned i, unsigned j) const;
  mlir::Value column(unsigned j) const;
  /// Holds for just one of the copies of an element. Null if there is only one.
  mlir::Value isOwner(unsigned j) const;

  AccumulatorLayout layout;
  mlir::Value firstRow, firstColumn;

private:
  Builder &b;
  Thread thread;
  mlir::Value isFirstCopy;
};

/// The layouts of a kernel. Accumulators that meet in an operation are cut among the teams alike,
/// so no operation has to move elements between threads, except a reduction.
class AccumulatorLayouts {
public:
  AccumulatorLayouts(unsigned threads, Grain grain) : threads(threads), grain(std::move(grain)) {}

  /// Null if some side is no multiple of the grain's.
  static std::unique_ptr<AccumulatorLayouts> plan(kc::KernelOp kernel, unsigned threads,
                                                  const Grain &grain);

  AccumulatorLayout of(mlir::Value accumulator) const {
    return of(accumulator, MatrixType(accumulator));
  }
  /// Of a map that has an accumulator.
  AccumulatorLayout of(kc::TileMapOp map) const;
  /// Whether a product whose left operand is an accumulator can read it where it is.
  bool readsRegisters(kc::TileMmaOp product) const;

private:
  struct Teams {
    unsigned down = 1, across = 1;
  };

  bool mayReadRegisters(kc::TileMmaOp product) const;
  Teams arrange(llvm::ArrayRef<MatrixType> shapes, bool prefersWholeRows) const;
  AccumulatorLayout of(mlir::Value accumulator, const MatrixType &shape) const;

  unsigned threads;
  Grain grain;
  llvm::DenseMap<mlir::Value, Teams> teams;
};

/// The first accumulator among a map's matrices, or null if they are all tiles.
mlir::Value firstAccumulatorOf(kc::TileMapOp map);

/// The greatest power of two that divides `count`.
inline unsigned evenPartOf(unsigned count) { return count & -count; }

} // namespace kernelc::tiles
