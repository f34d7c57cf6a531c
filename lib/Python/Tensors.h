// What PyTorch needs from code that touches a tensor's memory behind its dispatcher's back.

#pragma once

#include "Support.h"

#include <nanobind/ndarray.h>

namespace kernelc::python {

/// DLPack 1.3's DLPackExchangeAPI, which reaches a tensor without running any Python. A function
/// that returns nonzero has set an exception.
struct ExchangeTable {
  std::uint32_t major, minor;
  void *previous, *allocate, *exportOwned, *importOwned;
  int (*describe)(void *object, nb::dlpack::dltensor *tensor);
  int (*currentStream)(std::int32_t deviceType, std::int32_t ordinal, void **stream);
};

/// Null in older versions. This and the rest need PyTorch to have been imported.
const ExchangeTable *torchExchange();

/// Fails unless the tensor's values are the `bytes` at `address`.
void requirePlainMemory(nb::handle tensor, const void *address, std::uint64_t bytes,
                        bool mayBeComplex);

/// Fails while PyTorch traces a program, since the trace would silently lack our work.
void refuseTracing();

/// Tells autograd that each of `tensors` has been changed in place.
void bumpVersions(const nb::list &tensors);

/// The tensor behind a Buffer.
class BorrowedTensor {
public:
  explicit BorrowedTensor(nb::handle tensor);

  /// Resizing a tensor can move or free its memory under everything that refers to it.
  void requireUnmoved() const;

  const nb::object tensor;
  /// Keeps the memory even if the tensor is given other.
  const nb::object storage;

private:
  std::uintptr_t address;
};

} // namespace kernelc::python
