// Arrays in host memory: as a kernel takes them, and as a file holds them.

#pragma once

#include "Types.h"

#include <optional>

namespace kernelc::cli {

using Shape = std::vector<std::uint64_t>;

/// The product of the sizes. Fails if it is too large for any file or buffer.
std::uint64_t countOf(const Shape &shape);

/// Elements of one of the language's types, laid out as in a buffer.
struct Array {
  const kc_type *type = nullptr;
  Shape shape;
  std::string bytes;

  std::uint64_t length() const { return countOf(shape); }
};

/// A scalar within an item of a file.
struct StoredLeaf {
  /// Null if the file gives only a size, as NumPy does for the types of ml_dtypes.
  const kc_type *type = nullptr;
  std::uint64_t bitOffset = 0;
  std::uint64_t bits = 0;
  /// The file says that it is a float, though not which.
  bool isFloat = false;
};

/// What a file holds, little-endian and row-major.
struct StoredArray {
  /// One for a plain array, several for records, none for raw bytes.
  std::vector<StoredLeaf> leaves;
  std::uint64_t itemBits = 8;
  /// The item's type in the file's own words.
  std::string typeText;
  Shape shape;
  std::string bytes;

  /// The type of the items, if they are scalars and the file names it.
  const kc_type *scalarType() const;
};

/// Gives the file's contents as elements of `type`. Never reinterprets what has another type.
Array interpretAs(StoredArray stored, const kc_type *type);

/// The same data with a vector's lanes as one more dimension; nothing if `laneOf` gives none.
std::optional<Shape> laneShapeOf(const Array &array);

} // namespace kernelc::cli
