#include "Arrays.h"

#include "Tensors.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <unordered_map>

namespace kernelc::python {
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
  nb::handle dataPtr = intern("data_ptr"), dtype = intern("dtype"), nbytes = intern("nbytes"),
             isContiguous = intern("is_contiguous"), shape = intern("shape");
};

const Names &names() {
  static const Names instance;
  return instance;
}

nb::handle arraysHelper(const char *name) { return helper("kernelc._arrays", name); }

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
  nb::object name =
      callPython(arraysHelper("element_type"), dtype, wanted ? kc_type_name(wanted) : "");
  const kc_type *type = parseType(nb::cast<const char *>(name));
  byDtype[dtype] = reinterpret_cast<std::uintptr_t>(type);
  return type;
}

bool isSequence(const kc_type *type) {
  kc_type_kind kind = kc_type_kind_of(type);
  return kind == KC_TYPE_VECTOR || kind == KC_TYPE_ARRAY;
}

/// How many lanes one of `type` has, and one of each of its dimensions, in rising order.
std::vector<std::int64_t> spansOf(const kc_type *type) {
  if (!isSequence(type))
    return {1};
  std::vector<std::int64_t> spans = spansOf(kc_type_member(type, 0, nullptr, nullptr));
  spans.push_back(spans.back() * kc_type_member_count(type));
  return spans;
}

} // namespace

Library libraryOf(nb::handle object) {
  static auto &known = *new std::unordered_map<PyObject *, Library>;
  nb::handle type = object.type();
  if (auto found = known.find(type.ptr()); found != known.end())
    return found->second;
  auto library = static_cast<Library>(nb::cast<int>(callPython(arraysHelper("library_of"), type)));
  return known[type.inc_ref().ptr()] = library;
}

std::string nameOfPlace(int ordinal) {
  return ordinal == kHost ? "the host" : "cuda:" + std::to_string(ordinal);
}

void requireReach(const Device &device, int ordinal) {
  if (device.ordinal != ordinal)
    refuse("the array is on " + nameOfPlace(ordinal) + ", which " + device.name() +
           " cannot reach; copy it there with Device.upload()");
}

// From the last axis on, the array's axes follow the element's dimensions, until one holds a whole
// number of the next. So f32x4 fits (N, 4), (N, 2, 2), (H, 4 * W) and (4 * N), but not (N, 3) or
// (N, 2).
void requireWholeRows(std::span<const std::int64_t> shape, const kc_type *type) {
  if (std::ranges::count_if(shape, [](std::int64_t size) { return size != 1; }) < 2 ||
      std::ranges::count(shape, 0))
    return;
  std::vector<std::int64_t> rows = {1};
  for (std::size_t axis = shape.size(); axis-- > 0;)
    rows.push_back(rows.back() * shape[axis]);
  std::vector<std::int64_t> spans = spansOf(type);
  for (std::int64_t span : spans) {
    auto row = std::ranges::lower_bound(rows, span);
    if (row == rows.end() || *row == span ||
        (*row % span == 0 && std::ranges::count(spans, row[-1])))
      continue;
    std::string sizes;
    for (std::int64_t size : shape)
      sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
    refuse("the rows of an array of shape (" + sizes + ") do not hold whole elements of " +
           kc_type_name(type) + "; reshape it to one axis if elements are meant to span rows");
  }
}

Array::Array(nb::handle given, Library givenLibrary)
    : object(nb::borrow(given)), library(givenLibrary) {
  if (library == Library::View) {
    viewedAs = parseType(nb::cast<const char *>(given.attr("type")));
    object = given.attr("array");
    library = libraryOf(object);
  }
  if (library == Library::Masked) {
    callPython(helper("kernelc._types", "refuse_masked"), object);
    library = Library::NumPy;
  }
  if (library < Library::NumPy)
    refuse(std::string("expected an array or a Buffer, not ") + Py_TYPE(object.ptr())->tp_name);
  if (library == Library::NumPy)
    return;
  // The interface cannot say that a tensor is read-only, which PyTorch's never are.
  if (const ExchangeTable *exchange = library == Library::Torch ? torchExchange() : nullptr) {
    hasTensor = exchange->describe(object.ptr(), &tensor) == 0;
    if (!hasTensor) {
      nb::python_error error;
      callPython(helper("kernelc._torch", "require_memory"), object);
      throw error;
    }
  }
  if (hasTensor && tensor.device.device_type == nb::device::cuda::value)
    cudaOrdinal = tensor.device.device_id;
  else if (!hasTensor || tensor.device.device_type != nb::device::cpu::value)
    cudaOrdinal = nb::cast<int>(callPython(arraysHelper("ordinal_of"), object));
}

/// Without the C interface, Tensor.__dlpack__ refuses parameters and may refuse fp8.
void Array::openTorch() {
  owner = object;
  if (hasTensor) {
    readLayout();
  } else {
    requireContiguous(callMethod(object, names().isContiguous).is(Py_True));
    address =
        reinterpret_cast<void *>(nb::cast<std::uintptr_t>(callMethod(object, names().dataPtr)));
    bytes = nb::cast<std::uint64_t>(object.attr(names().nbytes));
    dtype = object.attr(names().dtype);
  }
  requirePlainMemory(object, address, bytes, viewedAs);
}

void Array::openNumPy() {
  HostBytes host(object, PyBUF_STRIDES);
  requireContiguous(PyBuffer_IsContiguous(&host.view, 'C'));
  address = host.view.buf;
  bytes = host.view.len;
  isReadOnly = host.view.readonly;
  dtype = object.attr(names().dtype);
  if (viewedAs && nb::cast<bool>(dtype.attr("hasobject")))
    refuse("the array holds Python objects, whose bytes are addresses");
  owner = object;
}

/// The capsule is left unconsumed, so dropping it releases the producer's tensor.
void Array::openDLPack(std::uintptr_t stream) {
  owner = callPython(arraysHelper("export"), object, cudaOrdinal != kHost, stream);
  if (PyCapsule_IsValid(owner.ptr(), "dltensor_versioned")) {
    auto *versioned =
        static_cast<VersionedTensor *>(PyCapsule_GetPointer(owner.ptr(), "dltensor_versioned"));
    if (versioned->major != 1)
      refuse("the array speaks DLPack " + std::to_string(versioned->major) + ", not 1");
    isReadOnly = versioned->flags & kReadOnlyFlag;
    tensor = versioned->tensor;
  } else if (void *plain = PyCapsule_GetPointer(owner.ptr(), "dltensor")) {
    tensor = *static_cast<nb::dlpack::dltensor *>(plain);
  } else {
    throw nb::python_error();
  }
  hasTensor = true;
  isReadOnly |= library == Library::Jax;
  readLayout();
  if (!tensor.data && bytes)
    refuse("the array has no storage");
}

void Array::readLayout() {
  std::int64_t count = 1;
  bool isContiguous = true;
  for (std::int32_t axis = tensor.ndim; axis-- > 0; count *= tensor.shape[axis])
    isContiguous &= !tensor.strides || tensor.shape[axis] == 1 || tensor.strides[axis] == count;
  requireContiguous(isContiguous || count == 0);
  std::uint64_t itemBits = std::uint64_t(tensor.dtype.bits) * tensor.dtype.lanes;
  if (itemBits % 8 != 0)
    refuse(
        "libraries differ on how 4-bit arrays are laid out; pass packed bytes in kernelc.view()");
  address =
      reinterpret_cast<void *>(reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset);
  bytes = count * itemBits / 8;
  dtype = nb::int_(tensor.dtype.bits << 8 | tensor.dtype.code);
}

void Array::open(std::uintptr_t stream) {
  if (library == Library::Torch)
    openTorch();
  else if (library == Library::NumPy)
    openNumPy();
  else
    openDLPack(stream);
}

std::vector<std::int64_t> Array::shape() const {
  std::vector<std::int64_t> sizes;
  if (hasTensor)
    sizes.assign(tensor.shape, tensor.shape + tensor.ndim);
  else
    sizes = nb::cast<std::vector<std::int64_t>>(object.attr(names().shape));
  // In PyTorch's float4_e2m1fn_x2, each item is two values.
  if (!sizes.empty() && library != Library::NumPy && kc_type_bits(elementType(dtype, nullptr)) == 4)
    sizes.back() *= 2;
  return sizes;
}

void Array::setType(const kc_type *wanted) {
  type = viewedAs ? viewedAs : elementType(dtype, wanted);
  if (!viewedAs && isSequence(type))
    requireWholeRows(shape(), type);
  std::uint64_t bits = kc_type_bits(type);
  if (8 * bytes % bits != 0)
    refuse("the array's " + std::to_string(bytes) + " bytes are no multiple of the " +
           std::to_string(bits / 8) + " in one " + kc_type_name(type));
  length = 8 * bytes / bits;
}

} // namespace kernelc::python
