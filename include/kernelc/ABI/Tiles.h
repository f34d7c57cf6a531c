// Which tiles and accumulators there are, and which can be multiplied. The front end reports these
// rules in the user's terms, and the IR's verifiers enforce them.

#pragma once

#include "kernelc/ABI/Type.h"

namespace kernelc {

/// Each side of a tile or accumulator is a multiple of the first, up to the second. An accumulator
/// may also be a vector, with one side of 1.
constexpr unsigned kMinTileSide = 16;
constexpr unsigned kMaxTileSide = 256;
/// The depth of one matrix instruction.
constexpr unsigned kMinTileRowBytes = 32;
constexpr unsigned kMinTileGroup = 32;
constexpr unsigned kMaxElementsPerItem = 256;

struct MatrixShape {
  Scalar element;
  unsigned rows;
  unsigned columns;

  /// Whether it is a vector with a value for each row of `matrix`, or for each column.
  bool isVectorOf(MatrixShape matrix) const {
    return matrix.rows != 1 && matrix.columns != 1 &&
           ((rows == matrix.rows && columns == 1) || (rows == 1 && columns == matrix.columns));
  }
  bool hasSidesOf(MatrixShape other) const {
    return rows == other.rows && columns == other.columns;
  }
};

// Each of these gives the reason, or "" if there is none.
std::string whyNoTile(MatrixShape tile);
std::string whyNoAccumulator(MatrixShape accumulator);
std::string whyNoTilesInGroup(unsigned groupSize);
std::string whyNoAccumulatorInGroup(MatrixShape accumulator, unsigned groupSize);
std::string whyNoProduct(MatrixShape sums, MatrixShape left, MatrixShape right);
std::string whyNoReduction(MatrixShape vector, MatrixShape matrix);

/// Whether a load can make a tile's elements from those of memory.
bool canLoadAs(Scalar source, Scalar element);

} // namespace kernelc
