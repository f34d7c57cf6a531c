#include "Arrays.h"

#include <unordered_map>

namespace kernelc::python {

/// DLPack 1.3's DLPackExchangeAPI, which reaches a tensor without running any Python. A function
/// that returns nonzero has set an exception.
struct ExchangeTable {
  std::uint32_t major, minor;
  void *previous, *allocate, *exportOwned, *importOwned;
  int (*describe)(void *object, nb::dlpack::dltensor *tensor);
  int (*currentStream)(std::int32_t deviceType, std::int32_t ordinal, void **stream);
};

namespace {

/// What a DLPack 1.x capsule points to. One from before has only the tensor at its start.
struct VersionedTensor {
  std::uint32_t major, minor;
  void *context, *deleter;
  std::uint64_t flags;
  nb::dlpack::dltensor tensor;
};
constexpr std::uint64_t kReadOnlyFlag = 1;

/// Attribute names, made once.
struct Names {
  static nb::handle intern(const char *text) { return PyUnicode_InternFromString(text); }

  nb::handle dataPtr = intern("data_ptr"), dtype = intern("dtype"), nbytes = intern("nbytes"),
             isContiguous = intern("is_contiguous");
};

const Names &names() {
  static const Names instance;
  return instance;
}

[[noreturn]] void refuse(std::string why) { throw Failure{KC_ERROR_ARGUMENT, std::move(why)}; }

void requireContiguous(bool isContiguous) {
  if (!isContiguous)
    refuse("the array is not contiguous in row-major order; pass a contiguous copy");
}

/// The element type that an array of `dtype` gives a parameter that wants `wanted`, or anything.
const kc_type *elementType(nb::handle dtype, const kc_type *wanted) {
  static auto &known = *new std::unordered_map<const kc_type *, nb::dict>;
  nb::dict &byDtype = known[wanted];
  if (PyObject *type = PyDict_GetItem(byDtype.ptr(), dtype.ptr()))
    return static_cast<const kc_type *>(PyLong_AsVoidPtr(type));
  nb::object name = arraysHelper("element_type")(dtype, wanted ? kc_type_name(wanted) : "");
  const kc_type *type = parseType(nb::cast<const char *>(name));
  byDtype[dtype] = reinterpret_cast<std::uintptr_t>(type);
  return type;
}

struct TypeFacts {
  Library library = Library::None;
  const ExchangeTable *exchange = nullptr;
};

const TypeFacts &factsOf(nb::handle object) {
  static auto &known = *new std::unordered_map<PyObject *, TypeFacts>;
  nb::handle type = object.type();
  if (auto found = known.find(type.ptr()); found != known.end())
    return found->second;
  TypeFacts facts{static_cast<Library>(nb::cast<int>(arraysHelper("library_of")(type)))};
  // The interface cannot say that a tensor is read-only, which PyTorch's never are.
  nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (facts.library == Library::Torch && PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) {
    auto *table =
        static_cast<ExchangeTable *>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (table->major == 1 && table->describe && table->currentStream)
      facts.exchange = table;
  }
  return known[type.inc_ref().ptr()] = facts;
}

} // namespace

nb::object arraysHelper(const char *name) {
  return nb::module_::import_("kernelc._arrays").attr(name);
}

Library libraryOf(nb::handle object) { return factsOf(object).library; }

Array::Array(nb::handle given, Library givenLibrary)
    : object(nb::borrow(given)), library(givenLibrary) {
  if (library == Library::View) {
    viewedAs = parseType(nb::cast<const char *>(given.attr("type")));
    object = given.attr("array");
    library = libraryOf(object);
  }
  if (library < Library::NumPy)
    refuse(std::string("expected an array or a Buffer, not ") + Py_TYPE(object.ptr())->tp_name);
  if (library == Library::NumPy)
    return;
  exchange = factsOf(object).exchange;
  if (exchange && exchange->describe(object.ptr(), &exchanged) != 0)
    throw nb::python_error();
  if (exchange && exchanged.device.device_type == nb::device::cuda::value)
    cudaOrdinal = exchanged.device.device_id;
  else if (!exchange || exchanged.device.device_type != nb::device::cpu::value)
    cudaOrdinal = nb::cast<int>(arraysHelper("ordinal_of")(object));
}

std::uintptr_t Array::currentStream() const {
  if (!exchange)
    return nb::cast<std::uintptr_t>(
        arraysHelper("current_stream")(library == Library::Torch, cudaOrdinal));
  void *stream = nullptr;
  if (exchange->currentStream(nb::device::cuda::value, cudaOrdinal, &stream) != 0)
    throw nb::python_error();
  return reinterpret_cast<std::uintptr_t>(stream);
}

/// Without the C interface, Tensor.__dlpack__ refuses parameters and may refuse fp8.
void Array::openTorch() {
  owner = object;
  if (exchange)
    return readLayout(exchanged);
  requireContiguous(object.attr(names().isContiguous)().is(Py_True));
  address = reinterpret_cast<void *>(nb::cast<std::uintptr_t>(object.attr(names().dataPtr)()));
  bytes = nb::cast<std::uint64_t>(object.attr(names().nbytes));
  dtype = object.attr(names().dtype);
}

void Array::openNumPy() {
  HostBytes host(object, PyBUF_STRIDES);
  requireContiguous(PyBuffer_IsContiguous(&host.view, 'C'));
  address = host.view.buf;
  bytes = host.view.len;
  isReadOnly = host.view.readonly;
  dtype = object.attr(names().dtype);
  owner = object;
}

/// The capsule is left unconsumed, so dropping it releases the producer's tensor.
void Array::openDLPack(std::uintptr_t stream) {
  owner = arraysHelper("export")(object, cudaOrdinal != Place::kHost, stream);
  const nb::dlpack::dltensor *tensor = nullptr;
  if (PyCapsule_IsValid(owner.ptr(), "dltensor_versioned")) {
    auto *versioned =
        static_cast<VersionedTensor *>(PyCapsule_GetPointer(owner.ptr(), "dltensor_versioned"));
    if (versioned->major != 1)
      refuse("the array speaks DLPack " + std::to_string(versioned->major) + ", not 1");
    isReadOnly = versioned->flags & kReadOnlyFlag;
    tensor = &versioned->tensor;
  } else {
    tensor = static_cast<nb::dlpack::dltensor *>(PyCapsule_GetPointer(owner.ptr(), "dltensor"));
    if (!tensor)
      throw nb::python_error();
  }
  isReadOnly |= library == Library::Jax;
  readLayout(*tensor);
}

void Array::readLayout(const nb::dlpack::dltensor &tensor) {
  std::int64_t count = 1;
  bool isContiguous = true;
  for (std::int32_t axis = tensor.ndim; axis-- > 0; count *= tensor.shape[axis])
    isContiguous &= !tensor.strides || tensor.shape[axis] == 1 || tensor.strides[axis] == count;
  requireContiguous(isContiguous || count == 0);
  std::uint64_t itemBits = std::uint64_t(tensor.dtype.bits) * tensor.dtype.lanes;
  if (itemBits % 8 != 0)
    refuse(
        "libraries differ on how 4-bit arrays are laid out; pass packed bytes in kernelc.view()");
  address = static_cast<char *>(tensor.data) + tensor.byte_offset;
  bytes = count * itemBits / 8;
  dtype = nb::int_(tensor.dtype.bits << 8 | tensor.dtype.code);
}

void Array::open(const kc_type *wanted, std::uintptr_t stream) {
  if (library == Library::Torch)
    openTorch();
  else if (library == Library::NumPy)
    openNumPy();
  else
    openDLPack(stream);
  type = viewedAs ? viewedAs : elementType(dtype, wanted);
  std::uint64_t bits = kc_type_bits(type);
  if (8 * bytes % bits != 0)
    refuse("the array's " + std::to_string(bytes) + " bytes are no multiple of the " +
           std::to_string(bits / 8) + " in one " + kc_type_name(type));
  length = 8 * bytes / bits;
}

} // namespace kernelc::python
