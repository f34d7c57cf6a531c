#include "Tensors.h"

#include <array>
#include <tuple>

namespace kernelc::python {
namespace {

/// Looked up once, since every launch on a tensor needs them.
struct Torch {
  static nb::handle function(const char *name) { return helper("kernelc._torch", name); }

  static const ExchangeTable *findExchange() {
    nb::object capsule =
        nb::getattr(helper("torch", "Tensor"), "__dlpack_c_exchange_api__", nb::none());
    if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api"))
      return nullptr;
    auto *table =
        static_cast<ExchangeTable *>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    return table->major == 1 && table->describe && table->currentStream ? table : nullptr;
  }

  /// A method that is called as a function skips the search through the classes.
  static nb::handle method(const char *type, const char *name) {
    return nb::getattr(helper("torch", type), name).release();
  }

  nb::handle isNeg = method("Tensor", "is_neg"), isConj = method("Tensor", "is_conj"),
             storage = method("Tensor", "untyped_storage"),
             dataPtr = method("UntypedStorage", "data_ptr"),
             nbytes = method("UntypedStorage", "nbytes");
  nb::handle signsOfTracing = function("SIGNS_OF_TRACING"),
             refuseTracing = function("refuse_tracing"),
             incrementVersion = function("increment_version");
  const ExchangeTable *exchange = findExchange();
};

/// The guard of a static would deadlock with the GIL, which importing lets go of.
const Torch &torch() {
  static const Torch *instance = nullptr;
  if (!instance)
    instance = new Torch;
  return *instance;
}

std::uintptr_t numberFrom(nb::handle object, nb::handle method) {
  return nb::cast<std::uintptr_t>(callPython(method, object));
}

} // namespace

const ExchangeTable *torchExchange() { return torch().exchange; }

void requirePlainMemory(nb::handle tensor, const void *address, std::uint64_t bytes,
                        bool mayBeComplex) {
  if (bytes == 0)
    return;
  if (callPython(torch().isNeg, tensor).is(Py_True))
    refuse("the tensor's memory holds the negatives of its values; pass resolve_neg() of it");
  if (mayBeComplex && callPython(torch().isConj, tensor).is(Py_True))
    refuse("the tensor's memory holds the conjugates of its values; pass resolve_conj() of it");
  // The storage takes three more calls to reach. Freeing or resizing it changes the address, so a
  // tensor that comes again with the same memory is not asked again.
  using Memory = std::tuple<PyObject *, const void *, std::uint64_t>;
  static std::array<Memory, 509> seen;
  Memory &last = seen[reinterpret_cast<std::uintptr_t>(tensor.ptr()) % seen.size()];
  if (last == Memory(tensor.ptr(), address, bytes))
    return;
  nb::object storage = callPython(torch().storage, tensor);
  std::uintptr_t start = numberFrom(storage, torch().dataPtr);
  if (start == 0)
    refuse("the tensor has no storage");
  std::uint64_t needed = reinterpret_cast<std::uintptr_t>(address) - start + bytes;
  if (std::uint64_t present = numberFrom(storage, torch().nbytes); needed > present)
    refuse("the tensor needs " + std::to_string(needed) + " bytes of storage, but has only " +
           std::to_string(present));
  last = {tensor.ptr(), address, bytes};
}

void refuseTracing() {
  for (nb::handle sign : nb::borrow<nb::tuple>(torch().signsOfTracing))
    if (PyObject_IsTrue(callPython(sign).ptr())) {
      callPython(torch().refuseTracing);
      return;
    }
}

void bumpVersions(const nb::list &tensors) { callPython(torch().incrementVersion, tensors); }

BorrowedTensor::BorrowedTensor(nb::handle given)
    : tensor(nb::borrow(given)), storage(callPython(torch().storage, given)),
      address(numberFrom(storage, torch().dataPtr)) {}

void BorrowedTensor::requireUnmoved() const {
  if (numberFrom(storage, torch().dataPtr) != address)
    refuse("the buffer's tensor has been resized or moved since it was borrowed; borrow it again");
}

} // namespace kernelc::python
