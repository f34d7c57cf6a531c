// Other libraries' arrays, seen without a copy.

#pragma once

#include "Layout.h"

#include <nanobind/ndarray.h>

#include <cstdint>
#include <string_view>

namespace kernelc::python {

/// The library of `object`, by its type.
Library libraryOf(nb::handle object);

/// Fails unless `device` can reach memory at `ordinal`.
void requireReach(const Device &device, int ordinal, std::string_view advice = {});
std::string nameOfPlace(int ordinal);

class Array {
public:
  /// Finds out where `object` is, and no more.
  Array(nb::handle object, Library library);

  int ordinal() const { return cudaOrdinal; }

  /// Reads the array's layout. Its data will be ready for work on `stream`.
  void open(std::uintptr_t stream);
  /// Then sees it as elements of `wanted`, or if that is null of its own type.
  void setType(const kc_type *wanted);
  /// In values of its own type.
  Shape lanes() const;
  /// In elements of `type`, for that parameter or for none.
  Shape shapeFor(const kc_parameter *parameter) const;

  /// Makes a buffer of `shape` in the array's own memory, as kc_buffer_borrow() does. `strides` is
  /// null for a dense array. `release`, if given, takes over `owner`.
  kc_status borrow(const Device &device, const Shape &shape, const Strides *strides,
                   void (*release)(void *), kc_buffer **buffer);

  nb::object object;
  Library library;
  /// From kernelc.view(), which overrules the array's own type and shape.
  const kc_type *viewedAs = nullptr;
  /// Whether the call has just allocated it.
  bool isNew = false;

  // Set by open().
  /// Of the item whose indices are all 0.
  std::uintptr_t address = 0;
  Layout layout;
  bool isReadOnly = false;
  /// Keeps `address` valid.
  nb::object owner;

  // Set by setType().
  const kc_type *type = nullptr;
  /// Whether its values have another byte order than elements of `type`, or a byte for 4 bits.
  bool needsConversion = false;
  /// Whether each item is a complex number, and so a vector of two lanes.
  bool isComplex = false;

private:
  void openTorch();
  void openNumPy();
  void openDLPack(std::uintptr_t stream);
  void readLayout();

  int cudaOrdinal = kHost;
  /// Whether `tensor` describes it.
  bool hasTensor = false;
  nb::dlpack::dltensor tensor;
  /// The library's own object, or an integer made of DLPack's code and bits.
  nb::object dtype;
};

} // namespace kernelc::python
