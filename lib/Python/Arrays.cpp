#include "Arrays.h"

#include "Tensors.h"

#include <nanobind/stl/vector.h>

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
  nb::handle dataPtr = intern("data_ptr"), dtype = intern("dtype"), shape = intern("shape"),
             stride = intern("stride"), isContiguous = intern("is_contiguous"),
             elementSize = intern("element_size");
};

const Names &names() {
  static const Names instance;
  return instance;
}

nb::handle arraysHelper(const char *name) { return helper("kernelc._arrays", name); }

struct ElementType {
  const kc_type *type;
  bool needsConversion, isComplex;
};

/// The element type that an array of `dtype` gives a parameter that wants `wanted`, or anything.
ElementType elementType(nb::handle dtype, const kc_type *wanted) {
  // Each answer is kept as one integer, with the flags in the lowest bits of the type's address.
  static auto &known = *new std::unordered_map<const kc_type *, nb::dict>;
  nb::dict &byDtype = known[wanted];
  if (PyObject *found = PyDict_GetItem(byDtype.ptr(), dtype.ptr())) {
    std::uintptr_t word = PyLong_AsSize_t(found);
    return {reinterpret_cast<const kc_type *>(word & ~std::uintptr_t{3}), (word & 1) != 0,
            (word & 2) != 0};
  }
  nb::object row =
      callPython(arraysHelper("element_type"), dtype, wanted ? kc_type_name(wanted) : "");
  ElementType result{parseType(nb::cast<const char *>(row[0])), nb::cast<bool>(row[1]),
                     nb::cast<bool>(row[2])};
  // The dtypes of two structs with the same fields are equal.
  if (wanted || kc_type_kind_of(result.type) != KC_TYPE_STRUCT)
    byDtype[dtype] = reinterpret_cast<std::uintptr_t>(result.type) +
                     (result.needsConversion ? 1 : 0) + (result.isComplex ? 2 : 0);
  return result;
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

void requireReach(const Device &device, int ordinal, std::string_view advice) {
  if (device.ordinal != ordinal)
    refuse("the array is on " + nameOfPlace(ordinal) + ", which " + device.name() +
           " cannot reach; copy it there with Device.upload()" + std::string(advice));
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
    refuse(std::string("expected an array or a Buffer, not ") +
           nb::type_name(object.type()).c_str());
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
    auto sizes = nb::cast<Strides>(object.attr(names().shape));
    Strides strides;
    if (!callMethod(object, names().isContiguous).is(Py_True))
      strides = nb::cast<Strides>(callMethod(object, names().stride));
    address = nb::cast<std::uintptr_t>(callMethod(object, names().dataPtr));
    layout.itemBytes = nb::cast<std::uint64_t>(callMethod(object, names().elementSize));
    layout.assign(static_cast<int>(sizes.size()), sizes.data(),
                  strides.empty() ? nullptr : strides.data(), layout.itemBytes);
    dtype = object.attr(names().dtype);
  }
  if (isNew)
    return;
  bool mayBeComplex =
      !hasTensor || tensor.dtype.code == static_cast<int>(nb::dlpack::dtype_code::Complex);
  // PyTorch has no negative strides, so the span starts at the address.
  requirePlainMemory(object, reinterpret_cast<void *>(address), layout.span(), mayBeComplex);
}

void Array::openNumPy() {
  HostBytes host(object, PyBUF_STRIDES);
  address = reinterpret_cast<std::uintptr_t>(host.view.buf);
  layout.itemBytes = host.view.itemsize;
  layout.assign(host.view.ndim, host.view.shape, host.view.strides, 1);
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
  if (!tensor.data && layout.count)
    refuse("the array has no storage");
}

void Array::readLayout() {
  std::uint64_t itemBits = std::uint64_t(tensor.dtype.bits) * tensor.dtype.lanes;
  if (itemBits % 8 != 0)
    refuse(
        "libraries differ on how 4-bit arrays are laid out; pass packed bytes in kernelc.view()");
  address = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
  layout.itemBytes = itemBits / 8;
  layout.assign(tensor.ndim, tensor.shape, tensor.strides, layout.itemBytes);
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

void Array::setType(const kc_type *wanted) {
  ElementType found = viewedAs ? ElementType{viewedAs, false, false} : elementType(dtype, wanted);
  type = found.type;
  needsConversion = found.needsConversion;
  isComplex = found.isComplex;
}

Shape Array::lanes() const {
  Shape sizes = layout.sizes;
  if (isComplex)
    sizes.push_back(2);
  if (library == Library::NumPy || layout.itemBytes != 1 ||
      kc_type_bits(elementType(dtype, nullptr).type) != 4)
    return sizes;
  // In PyTorch's float4_e2m1fn_x2, each item is two values.
  if (sizes.empty())
    return {2};
  sizes.back() *= 2;
  return sizes;
}

Shape Array::shapeFor(const kc_parameter *parameter) const {
  std::uint32_t rank = parameter ? parameter->rank : 0;
  if (viewedAs)
    return reinterpret(layout, type, rank);
  return rank ? foldLanes(lanes(), type, *parameter) : foldLanes(lanes(), type);
}

kc_status Array::borrow(const Device &device, const Shape &shape, const Strides *strides,
                        void (*release)(void *), kc_buffer **buffer) {
  std::uint64_t bits = kc_type_bits(type), origin = layout.origin();
  kc_buffer *span = nullptr;
  kc_status status =
      kc_buffer_borrow(device.get(), type, 8 * layout.span() / bits,
                       reinterpret_cast<void *>(address - origin), release, owner.ptr(), &span);
  if (status != KC_OK)
    return status;
  if (release)
    owner.release();
  if (!strides && shape.size() == 1) {
    *buffer = span;
    return KC_OK;
  }
  auto rank = static_cast<std::uint32_t>(shape.size());
  status = strides ? kc_buffer_strided(span, static_cast<std::int64_t>(8 * origin / bits),
                                       shape.data(), strides->data(), rank, buffer)
                   : kc_buffer_reshape(span, shape.data(), rank, buffer);
  kc_buffer_release(span);
  return status;
}

} // namespace kernelc::python
