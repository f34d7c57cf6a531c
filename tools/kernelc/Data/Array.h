// Arrays in host memory: as a kernel takes them, and as a file holds them.

#pragma once

#include "Bytes.h"
#include "Types.h"

#include <optional>

namespace kernelc::cli {

using Shape = std::vector<std::uint64_t>;

/// The product of the sizes. Fails if it is too large for any file or buffer.
std::uint64_t countOf(const Shape &shape);

/// The numbers, such as sizes or indices, with `separator` between them.
std::string joinSizes(const Shape &shape, std::string_view separator = ", ");

/// Elements of one of the language's types, laid out as in a buffer.
struct Array {
  const kc_type *type = nullptr;
  Shape shape;
  Bytes bytes;

  std::uint64_t length() const { return countOf(shape); }
};

/// A scalar within an item of a file.
struct StoredLeaf {
  /// Null if the file gives only a size, as NumPy does for the types of ml_dtypes.
  const kc_type *type = nullptr;
  std::uint64_t bitOffset = 0;
  std::uint64_t bits = 0;
};

/// A field of a file's records, other than padding.
struct StoredField {
  std::string name;
  /// Empty unless it is an array.
  Shape shape;
  /// Empty unless it is a record itself, or an array of them.
  std::vector<StoredField> fields;
  /// Its share of the item's leaves, which are in the order of the fields.
  std::size_t leafCount = 0;
};

/// Where an array is kept.
struct Location {
  std::string path;
  /// Empty unless the file has named tensors.
  std::string tensor;
};

/// What a file holds, little-endian and row-major.
struct StoredArray {
  /// One for a plain array, several for records, none for raw bytes.
  std::vector<StoredLeaf> leaves;
  /// Empty unless the items are records.
  std::vector<StoredField> fields;
  std::uint64_t itemBits = 8;
  /// The item's type in the file's own words.
  std::string typeText;
  Shape shape;
  Bytes bytes;

  /// The type of the items, if they are scalars and the file names it.
  const kc_type *scalarType() const;
};

/// Gives the file's contents as elements of `type`. Never reinterprets what has another type.
/// `isVouchedFor` says that the user gave the type for this file, and it is not just the kernel's.
Array interpretAs(StoredArray stored, const kc_type *type, bool isVouchedFor);

/// The scalar or struct within any vectors and arrays, whose sizes are appended to `shape`.
const kc_type *innermostOf(const kc_type *type, Shape &shape);

/// The same data with a vector's lanes as one more dimension; nothing if `laneOf` gives none.
std::optional<Shape> laneShapeOf(const Array &array);

} // namespace kernelc::cli
