// Turns a Python call's arguments into a launch. This is the package's one hot path.

#include "Arrays.h"
#include "Ordering.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

namespace kernelc::python {
namespace {

using Grid = std::array<std::uint32_t, 3>;

std::optional<Grid> toGrid(nb::handle given) {
  if (given.is_none())
    return std::nullopt;
  Grid grid = {1, 1, 1};
  bool isSequence = PySequence_Check(given.ptr()) && PySequence_Size(given.ptr()) >= 0;
  // An array with no axes has no length.
  PyErr_Clear();
  nb::tuple sizes = isSequence ? nb::tuple(given) : nb::make_tuple(given);
  bool isValid = sizes.size() >= 1 && sizes.size() <= grid.size();
  for (std::size_t i = 0; isValid && i < sizes.size(); ++i)
    isValid = nb::try_cast(sizes[i], grid[i]);
  if (!isValid)
    refuse("a grid is one to three integers from 0 to 2^32 - 1");
  return grid;
}

class Launch {
public:
  Launch(kc_kernel *kernel, const nb::tuple &given, bool onlyPrepare)
      : kernel(kernel), onlyPrepare(onlyPrepare), arguments(given.size()) {
    if (std::size_t count = kc_kernel_parameter_count(kernel); count != given.size())
      refuse(std::string("'") + kc_kernel_name(kernel) + "' takes " + std::to_string(count) +
             " arguments, not " + std::to_string(given.size()));
    arrays.reserve(given.size());
    for (std::size_t i = 0; i < given.size(); ++i)
      forParameter(i, [&](const kc_parameter &parameter) { take(i, parameter, given[i]); });
  }

  /// `given` is a Device, a name or None.
  void pickDevice(nb::handle given) {
    int ordinal = arrays.empty() ? kHost : arrays[0].array.ordinal();
    if (nb::isinstance<nb::str>(given))
      deviceObject = callPython(helper("kernelc._arrays", "named_device"), given,
                                deviceObject.is_valid() ? deviceObject : nb::none(),
                                arrays.empty() ? kElsewhere : ordinal);
    else if (!given.is_none())
      deviceObject = nb::borrow(given);
    if (deviceObject.is_valid() && !deviceObject.is_none())
      device = &nb::cast<Device &>(deviceObject);

    for (const ArrayArgument &argument : arrays)
      forParameter(argument.index, [&](const kc_parameter &) { place(argument.array, ordinal); });
    if (!device) {
      deviceObject = ordering.arrayDevice(ordinal);
      device = &nb::cast<Device &>(deviceObject);
    }
  }

  /// `deduce` is None, or gives the types of the parameters for a description of the arguments.
  void borrowArrays(nb::handle deduce) {
    for (ArrayArgument &argument : arrays)
      forParameter(argument.index, [&](const kc_parameter &parameter) {
        argument.array.open(ordering.streamFor(argument.array.library, *device));
        argument.array.setType(parameter.type);
      });
    auto isGeneric = [&](auto &argument) {
      return !kc_kernel_parameter(kernel, argument.index)->type;
    };
    if (!deduce.is_none() && std::ranges::any_of(arrays, isGeneric))
      regroupArrays(deduce);
    for (ArrayArgument &argument : arrays)
      forParameter(argument.index,
                   [&](const kc_parameter &parameter) { borrow(parameter, argument); });
    for (ArrayArgument &argument : arrays)
      if (!argument.borrowed)
        forParameter(argument.index, [&](const kc_parameter &) { copy(argument); });
  }

  void run(const std::optional<Grid> &grid) {
    auto function = onlyPrepare ? kc_kernel_prepare : kc_kernel_launch;
    auto work = [&] {
      kc_status status = function(kernel, device->get(), arguments.data(), arguments.size(),
                                  grid ? grid->data() : nullptr);
      for (const ArrayArgument &argument : arrays)
        if (kc_buffer *copy = argument.copy.get();
            copy && argument.array.bytes && status == KC_OK && isWritten(argument.index))
          status = kc_buffer_read(copy, argument.array.address, kc_buffer_bytes(copy));
      if (status == KC_OK && mustWait && !onlyPrepare)
        status = kc_device_finish(device->get());
      // The kernel runs on, so its arrays can never be given back.
      if (status == KC_ERROR_INTERRUPTED && device->ordinal != kHost)
        for (ArrayArgument &argument : arrays)
          argument.array.owner.release();
      return status;
    };
    ordering.run(*device, work, mustWait || device->ordinal < 0 ? Duration::Any : Duration::Short);
  }

private:
  struct ReleaseBorrowed {
    void operator()(kc_buffer *buffer) const { kc_buffer_release(buffer); }
  };

  struct ArrayArgument {
    std::size_t index;
    Array array;
    /// At most one of these. The first takes no lock, and so is released under the GIL.
    std::unique_ptr<kc_buffer, ReleaseBorrowed> borrowed;
    Handle<kc_buffer> copy;
  };

  bool isMutable(std::size_t index) const {
    return kc_kernel_parameter(kernel, index)->kind == KC_PARAMETER_MUTABLE_BUFFER;
  }

  bool isWritten(std::size_t index) const { return !onlyPrepare && isMutable(index); }

  /// Runs `step`, and names the parameter in what goes wrong with its argument.
  template <typename Step>
  void forParameter(std::size_t index, Step step) {
    const kc_parameter &parameter = *kc_kernel_parameter(kernel, index);
    auto context = [&] {
      return std::string("parameter '") + parameter.name + "' of '" + kc_kernel_name(kernel) +
             "': ";
    };
    try {
      step(parameter);
    } catch (const Failure &failure) {
      throw Failure{failure.status, context() + failure.message};
    } catch (const nb::python_error &error) {
      if (!error.matches(PyExc_Exception))
        throw;
      throw Failure{KC_ERROR_ARGUMENT, context() + nb::str(error.value()).c_str()};
    }
  }

  void take(std::size_t index, const kc_parameter &parameter, nb::handle given) {
    kc_argument &argument = arguments[index];
    if (parameter.kind == KC_PARAMETER_VALUE)
      return takeValue(parameter, given, argument);
    argument.kind = KC_ARGUMENT_BUFFER;
    Library library = libraryOf(given);
    if (library != Library::Own)
      return arrays.push_back({index, Array(given, library), {}, {}});
    static const nb::handle kHandle = intern("_handle");
    const auto &buffer = nb::cast<const Buffer &>(given.attr(kHandle));
    argument.as.buffer = buffer.get();
    ordering.add(buffer, isWritten(index));
    if (!deviceObject.is_valid())
      deviceObject = buffer.device;
  }

  static bool takeNumber(nb::handle given, kc_argument &argument) {
    if (PyFloat_CheckExact(given.ptr())) {
      argument.kind = KC_ARGUMENT_FLOAT;
      argument.as.f = PyFloat_AsDouble(given.ptr());
    } else if (!PyLong_CheckExact(given.ptr())) {
      return false;
    } else if (nb::try_cast(given, argument.as.i)) {
      argument.kind = KC_ARGUMENT_INT;
    } else if (nb::try_cast(given, argument.as.u)) {
      argument.kind = KC_ARGUMENT_UINT;
    } else {
      throw Failure{KC_ERROR_ARGUMENT, "the integer does not fit in 64 bits"};
    }
    return true;
  }

  void takeValue(const kc_parameter &parameter, nb::handle given, kc_argument &argument) {
    if (takeNumber(given, argument))
      return;
    nb::object pair =
        callPython(helper("kernelc._arrays", "encode_value"), given,
                   parameter.type ? kc_type_name(parameter.type) : parameter.declared);
    argument.type = parseType(nb::cast<const char *>(pair[0]));
    nb::object value = pair[1];
    if (takeNumber(value, argument))
      return;
    argument.kind = KC_ARGUMENT_BYTES;
    argument.as.bytes = nb::cast<nb::bytes>(value).c_str();
    encodedValues.push_back(std::move(value));
  }

  void place(const Array &array, int firstOrdinal) {
    if (device) {
      requireReach(*device, array.ordinal());
      if (recordingOn(*device))
        refuse("a graph must keep its arrays; use Device.borrow()");
    } else if (array.ordinal() != firstOrdinal) {
      refuse("the array is on " + nameOfPlace(array.ordinal()) + ", but an earlier one is on " +
             nameOfPlace(firstOrdinal));
    }
    mustWait |= array.ordinal() == kHost || !hasStream(array.library);
    ordering.add(array.library, array.ordinal());
  }

  /// An array has only the type of its lanes, from which a generic vector cannot be deduced.
  void regroupArrays(nb::handle deduce) {
    nb::list facts;
    auto next = arrays.begin();
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Array *array = next != arrays.end() && next->index == i ? &next++->array : nullptr;
      const kc_type *type = array ? array->type
                            : arguments[i].kind == KC_ARGUMENT_BUFFER
                                ? kc_buffer_type(arguments[i].as.buffer)
                                : arguments[i].type;
      bool isOpen = array && !array->viewedAs && !kc_kernel_parameter(kernel, i)->type;
      facts.append(
          nb::make_tuple(type ? kc_type_name(type) : "",
                         isOpen ? nb::object(nb::tuple(nb::cast(array->shape()))) : nb::none()));
    }
    nb::object types = callPython(deduce, nb::tuple(facts));
    for (ArrayArgument &argument : arrays)
      forParameter(argument.index, [&](const kc_parameter &parameter) {
        if (!parameter.type)
          argument.array.setType(parseType(nb::cast<const char *>(types[argument.index])));
      });
  }

  /// Leaves an array that is empty, or misaligned on the host, to copy().
  void borrow(const kc_parameter &parameter, ArrayArgument &argument) {
    Array &array = argument.array;
    if (array.isReadOnly && parameter.kind == KC_PARAMETER_MUTABLE_BUFFER)
      refuse("the kernel writes it, but the array is read-only");
    if (array.library == Library::Torch && isWritten(argument.index))
      ordering.addWrittenTensor(array.object);
    if (array.length == 0)
      return;
    kc_buffer *buffer = nullptr;
    kc_status status = kc_buffer_borrow(device->get(), array.type, array.length, array.address,
                                        nullptr, nullptr, &buffer);
    if (status != KC_ERROR_ARGUMENT || array.ordinal() != kHost)
      check(status);
    argument.borrowed.reset(buffer);
    arguments[argument.index].as.buffer = buffer;
  }

  /// Arrays that came over a network or out of a file are often misaligned. The runtime cannot see
  /// that a copy's original overlaps another argument, so its rule is applied here.
  void copy(ArrayArgument &argument) {
    const Array &array = argument.array;
    const kc_buffer *&passed = arguments[argument.index].as.buffer;
    for (std::size_t i = 0; i < arguments.size() && array.bytes; ++i) {
      if (i == argument.index || arguments[i].kind != KC_ARGUMENT_BUFFER ||
          !(isMutable(i) || isMutable(argument.index)))
        continue;
      auto other = std::ranges::find(arrays, i, &ArrayArgument::index);
      bool isArray = other != arrays.end();
      auto begin = reinterpret_cast<std::uintptr_t>(array.address);
      auto otherBegin = reinterpret_cast<std::uintptr_t>(
          isArray ? other->array.address : kc_buffer_address(arguments[i].as.buffer));
      std::uint64_t otherBytes =
          isArray ? other->array.bytes : kc_buffer_bytes(arguments[i].as.buffer);
      if (std::max(begin, otherBegin) >= std::min(begin + array.bytes, otherBegin + otherBytes))
        continue;
      if (!isArray || other->borrowed || begin != otherBegin || array.bytes != otherBytes ||
          (isMutable(i) && isMutable(argument.index)))
        refuse(std::string("it overlaps '") + kc_kernel_parameter(kernel, i)->name +
               "', and the kernel writes " + (isMutable(i) ? "that" : "it"));
      // The very same bytes share one copy, and the runtime says if the kernel can work in place.
      if (i < argument.index)
        argument.copy = create<kc_buffer>(kc_buffer_view, other->copy.get(), array.type);
    }
    if (!argument.copy.get()) {
      argument.copy =
          create<kc_buffer>(kc_buffer_allocate, device->get(), array.type, array.length);
      if (array.bytes)
        call([&] { return kc_buffer_write(argument.copy.get(), array.address, array.bytes); });
    }
    passed = argument.copy.get();
  }

  kc_kernel *kernel;
  bool onlyPrepare;
  nb::object deviceObject;
  Device *device = nullptr;
  Ordering ordering;
  bool mustWait = false;
  std::vector<kc_argument> arguments;
  std::vector<ArrayArgument> arrays;
  std::vector<nb::object> encodedValues;
};

/// The base of the package's Kernel. A __call__ in Python would be a quarter of a short launch.
struct Launcher {
  Launcher(nb::handle handle, nb::handle deduce)
      : handle(nb::borrow(handle)), kernel(nb::cast<Handle<kc_kernel> &>(handle).get()),
        deduce(nb::borrow(deduce)) {}

  /// `options` may be null.
  void launch(const nb::tuple &arguments, nb::handle options, bool onlyPrepare) const {
    nb::object grid = nb::none(), device = nb::none();
    if (options.is_valid())
      for (auto [name, value] : nb::borrow<nb::dict>(options)) {
        if (PyUnicode_CompareWithASCIIString(name.ptr(), "grid") == 0)
          grid = nb::borrow(value);
        else if (PyUnicode_CompareWithASCIIString(name.ptr(), "device") == 0)
          device = callPython(helper("kernelc._arrays", "given_device"), value);
        else
          refuse(std::string("a kernel takes its arguments by position, and not as ") +
                 nb::str(name).c_str() + "=");
      }
    Launch launch(kernel, arguments, onlyPrepare);
    launch.pickDevice(device);
    launch.borrowArrays(deduce);
    launch.run(toGrid(grid));
  }

  nb::object handle;
  kc_kernel *kernel;
  nb::object deduce;
};

PyObject *callLauncher(PyObject *self, PyObject *arguments, PyObject *options) {
  try {
    if (!nb::inst_ready(self))
      refuse("a Kernel comes from a Module");
    nb::inst_ptr<Launcher>(self)->launch(nb::borrow<nb::tuple>(arguments), options, false);
    Py_RETURN_NONE;
  } catch (nb::python_error &error) {
    error.restore();
  } catch (const Failure &failure) {
    setError(failure);
  } catch (const std::exception &error) {
    setError({KC_ERROR_INTERNAL, error.what()});
  }
  return nullptr;
}

} // namespace

void bindLaunch(nb::module_ &module) {
  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void *>(callLauncher)}, {}};
  nb::class_<Launcher>(module, "Launcher", nb::type_slots(slots))
      .def(nb::init<nb::handle, nb::handle>(), nb::arg(), nb::arg().none())
      .def("_prepare", [](const Launcher &self, const nb::tuple &arguments,
                          const nb::dict &options) { self.launch(arguments, options, true); });
}

} // namespace kernelc::python
