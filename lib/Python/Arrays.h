// Other libraries' arrays, seen without a copy.

#pragma once

#include "Support.h"

#include <nanobind/ndarray.h>

#include <cstdint>
#include <span>
#include <vector>

namespace kernelc::python {

/// The library of `object`, by its type.
Library libraryOf(nb::handle object);

/// Fails unless `device` can reach memory at `ordinal`.
void requireReach(const Device &device, int ordinal);
std::string nameOfPlace(int ordinal);

/// Fails if an element of `type` would take its lanes from two rows of an array of `shape`.
void requireWholeRows(std::span<const std::int64_t> shape, const kc_type *type);

class Array {
public:
  /// Finds out where `object` is, and no more.
  Array(nb::handle object, Library library);

  int ordinal() const { return cudaOrdinal; }

  /// Reads the array's layout. Its data will be ready for work on `stream`.
  void open(std::uintptr_t stream);
  /// Then sees it as elements of `wanted`, or if that is null of its own type.
  void setType(const kc_type *wanted);
  std::vector<std::int64_t> shape() const;

  nb::object object;
  Library library;
  /// From kernelc.view(), which overrules the array's own type and shape.
  const kc_type *viewedAs = nullptr;

  // Set by open().
  void *address = nullptr;
  std::uint64_t bytes = 0;
  bool isReadOnly = false;
  /// Keeps `address` valid.
  nb::object owner;

  // Set by setType().
  const kc_type *type = nullptr;
  std::uint64_t length = 0;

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
