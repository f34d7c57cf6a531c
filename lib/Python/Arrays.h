// Other libraries' arrays, seen without a copy.

#pragma once

#include "Support.h"

#include <nanobind/ndarray.h>

#include <cstdint>

namespace kernelc::python {

/// The values of kernelc._arrays.Library.
enum class Library : std::uint8_t { None, Own, View, NumPy, Torch, CuPy, Jax, DLPack };

/// The library of `object`, by its type.
Library libraryOf(nb::handle object);

/// Where a launch on arrays runs.
struct Place {
  static constexpr int kHost = -1;

  /// The CUDA device's number, or kHost.
  int ordinal = kHost;
  std::uintptr_t stream = 0;

  auto operator<=>(const Place &) const = default;
};

struct ExchangeTable;

class Array {
public:
  /// Finds out where `object` is, and no more.
  Array(nb::handle object, Library library);

  int ordinal() const { return cudaOrdinal; }
  /// Whether its library has a current stream. It then frees memory in that stream's order, so a
  /// launch there need not be waited for.
  bool hasStream() const { return library == Library::Torch || library == Library::CuPy; }
  std::uintptr_t currentStream() const;

  /// Reads the array's layout, as elements of `wanted` unless that is null. Its data will be ready
  /// for work on `stream`.
  void open(const kc_type *wanted, std::uintptr_t stream);

  // Set by open().
  void *address = nullptr;
  const kc_type *type = nullptr;
  std::uint64_t length = 0;
  bool isReadOnly = false;
  /// Keeps `address` valid.
  nb::object owner;

private:
  void openTorch();
  void openNumPy();
  void openDLPack(std::uintptr_t stream);
  void readLayout(const nb::dlpack::dltensor &tensor);

  nb::object object;
  Library library;
  int cudaOrdinal = Place::kHost;
  /// From kernelc.view(), which overrules the array's own type.
  const kc_type *viewedAs = nullptr;
  /// For a library that has DLPack's C interface, with the tensor that it gave.
  const ExchangeTable *exchange = nullptr;
  nb::dlpack::dltensor exchanged;
  /// The library's own object, or an integer made of DLPack's code and bits.
  nb::object dtype;
  std::uint64_t bytes = 0;
};

/// A function of kernelc._arrays.
nb::object arraysHelper(const char *name);

} // namespace kernelc::python
