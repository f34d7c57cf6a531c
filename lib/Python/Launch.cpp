// Turns a Python call's arguments into a launch. This is the package's one hot path.

#include "Arrays.h"

#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

namespace kernelc::python {
namespace {

using Grid = std::array<std::uint32_t, 3>;

/// The devices that calls with only arrays run on. Each CUDA stream has its own, so that work on
/// one never waits for another. Never destroyed, since the streams may be gone by then.
std::map<Place, kc_device *> &arrayDevices() {
  static auto &devices = *new std::map<Place, kc_device *>;
  return devices;
}

kc_device *deviceAt(Place place) {
  if (auto found = arrayDevices().find(place); found != arrayDevices().end())
    return found->second;
  nb::object handle = arraysHelper("open_device")(place.ordinal, place.stream);
  return arrayDevices()[place] = nb::cast<Handle<kc_device> &>(handle).owned.release();
}

std::string nameOf(int ordinal) {
  return ordinal == Place::kHost ? "the host" : "cuda:" + std::to_string(ordinal);
}

/// Fails unless `device` can reach memory at `ordinal`.
void requireReach(kc_device *device, int ordinal) {
  std::string name = kc_device_get_info(device)->name;
  bool isHost = name.starts_with("cpu") || name.starts_with("ref");
  if (ordinal == Place::kHost ? !isHost : (name == "cuda" ? "cuda:0" : name) != nameOf(ordinal))
    throw Failure{KC_ERROR_ARGUMENT, "the array is on " + nameOf(ordinal) + ", which " + name +
                                         " cannot reach; copy it there with Device.upload()"};
}

std::optional<Grid> toGrid(nb::handle given) {
  if (given.is_none())
    return std::nullopt;
  Grid grid = {1, 1, 1};
  nb::tuple sizes = PyIndex_Check(given.ptr()) ? nb::make_tuple(given) : nb::tuple(given);
  bool isValid = sizes.size() >= 1 && sizes.size() <= grid.size();
  for (std::size_t i = 0; isValid && i < sizes.size(); ++i)
    isValid = nb::try_cast(sizes[i], grid[i]);
  if (!isValid)
    throw Failure{KC_ERROR_ARGUMENT, "a grid is one to three integers from 0 to 2^32 - 1"};
  return grid;
}

class Launch {
public:
  Launch(kc_kernel *kernel, kc_device *device, const nb::tuple &given)
      : kernel(kernel), device(device), arguments(given.size()) {
    if (std::size_t count = kc_kernel_parameter_count(kernel); count != given.size())
      throw Failure{KC_ERROR_ARGUMENT, std::string("'") + kc_kernel_name(kernel) + "' takes " +
                                           std::to_string(count) + " arguments, not " +
                                           std::to_string(given.size())};
    arrays.reserve(given.size());
    for (std::size_t i = 0; i < given.size(); ++i)
      forParameter(i, [&](const kc_parameter &parameter) { take(i, parameter, given[i]); });
    pickDevice();
    for (ArrayArgument &argument : arrays)
      forParameter(argument.index,
                   [&](const kc_parameter &parameter) { borrow(parameter, argument); });
  }

  void run(const std::optional<Grid> &grid, bool onlyPrepare) {
    auto function = onlyPrepare ? kc_kernel_prepare : kc_kernel_launch;
    call([&] {
      kc_status status = function(kernel, device, arguments.data(), arguments.size(),
                                  grid ? grid->data() : nullptr);
      for (const ArrayArgument &argument : arrays)
        if (kc_buffer *copy = argument.buffer.get(); status == KC_OK && argument.mustCopyBack)
          status = kc_buffer_read(copy, argument.array.address, kc_buffer_bytes(copy));
      return status == KC_OK && mustWait ? kc_device_finish(device) : status;
    });
  }

private:
  struct ArrayArgument {
    std::size_t index;
    Array array;
    Handle<kc_buffer> buffer;
    bool mustCopyBack = false;
  };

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
    Library library = libraryOf(given);
    if (library != Library::Own)
      return arrays.push_back({index, Array(given, library), {}});
    static const nb::handle kHandle = PyUnicode_InternFromString("_handle");
    argument.kind = KC_ARGUMENT_BUFFER;
    argument.as.buffer = nb::cast<const Handle<kc_buffer> &>(given.attr(kHandle)).get();
    if (!device)
      device = kc_buffer_device(argument.as.buffer);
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
    nb::object pair = arraysHelper("encode_value")(
        given, parameter.type ? kc_type_name(parameter.type) : parameter.declared);
    argument.type = parseType(nb::cast<const char *>(pair[0]));
    nb::object value = pair[1];
    if (takeNumber(value, argument))
      return;
    argument.kind = KC_ARGUMENT_BYTES;
    argument.as.bytes = nb::cast<nb::bytes>(value).c_str();
    encodedValues.push_back(std::move(value));
  }

  void pickDevice() {
    if (!arrays.empty())
      place.ordinal = arrays[0].array.ordinal();
    bool hasStream = false;
    for (const ArrayArgument &argument : arrays) {
      const Array &array = argument.array;
      bool isQueued = array.ordinal() != Place::kHost && array.hasStream();
      mustWait |= !isQueued;
      if (isQueued && !std::exchange(hasStream, true))
        place.stream = array.currentStream();
      if (device || array.ordinal() != place.ordinal)
        forParameter(argument.index, [&](const kc_parameter &) { checkPlace(array); });
    }
    if (!device)
      device = deviceAt(place);
    else if (!arrays.empty() && place.ordinal != Place::kHost)
      check(kc_device_set_stream(device, reinterpret_cast<void *>(place.stream)));
  }

  void checkPlace(const Array &array) const {
    if (!device)
      throw Failure{KC_ERROR_ARGUMENT, "the array is on " + nameOf(array.ordinal()) +
                                           ", but an earlier one is on " + nameOf(place.ordinal)};
    requireReach(device, array.ordinal());
    if (device == recordingDevice)
      throw Failure{KC_ERROR_ARGUMENT, "a graph must keep its arrays; use Device.borrow()"};
  }

  void borrow(const kc_parameter &parameter, ArrayArgument &argument) {
    Array &array = argument.array;
    array.open(parameter.type, place.stream);
    if (array.isReadOnly && parameter.kind == KC_PARAMETER_MUTABLE_BUFFER)
      throw Failure{KC_ERROR_ARGUMENT, "the kernel writes it, but the array is read-only"};
    kc_buffer *buffer = nullptr;
    kc_status status = kc_buffer_borrow(device, array.type, array.length, array.address, nullptr,
                                        nullptr, &buffer);
    argument.buffer.owned.reset(buffer);
    if (status == KC_ERROR_ARGUMENT && array.address && array.ordinal() == Place::kHost) {
      // It is misaligned, as arrays that came over a network or out of a file often are.
      argument.buffer = create<kc_buffer>(kc_buffer_allocate, device, array.type, array.length);
      argument.mustCopyBack = parameter.kind == KC_PARAMETER_MUTABLE_BUFFER;
      buffer = argument.buffer.get();
      call([&] { return kc_buffer_write(buffer, array.address, kc_buffer_bytes(buffer)); });
    } else {
      check(status);
    }
    arguments[argument.index] = {KC_ARGUMENT_BUFFER, nullptr, {.buffer = buffer}};
  }

  kc_kernel *kernel;
  kc_device *device;
  Place place;
  bool mustWait = false;
  std::vector<kc_argument> arguments;
  std::vector<ArrayArgument> arrays;
  std::vector<nb::object> encodedValues;
};

void launch(const Handle<kc_kernel> &kernel, const nb::tuple &arguments, nb::handle grid,
            nb::handle device, bool onlyPrepare) {
  kc_device *given = device.is_none() ? nullptr : nb::cast<const Handle<kc_device> &>(device).get();
  Launch(kernel.get(), given, arguments).run(toGrid(grid), onlyPrepare);
}

Handle<kc_buffer> borrowArray(const Handle<kc_device> &device, nb::handle object) {
  Array array(object, libraryOf(object));
  requireReach(device.get(), array.ordinal());
  std::uintptr_t stream = 0;
  if (array.ordinal() != Place::kHost) {
    stream = array.hasStream() ? array.currentStream() : 0;
    check(kc_device_set_stream(device.get(), reinterpret_cast<void *>(stream)));
  }
  array.open(nullptr, stream);
  if (array.isReadOnly)
    throw Failure{KC_ERROR_ARGUMENT, "a Buffer can be written, but the array is read-only"};
  kc_buffer *buffer = nullptr;
  check(kc_buffer_borrow(device.get(), array.type, array.length, array.address, dropLater,
                         array.owner.ptr(), &buffer));
  array.owner.inc_ref();
  return {std::unique_ptr<kc_buffer, Release>(buffer)};
}

} // namespace

void bindLaunch(nb::module_ &module) {
  module.def("launch", launch, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
  module.def("buffer_borrow", borrowArray);
  // A forked child has none of its parent's worker threads.
  module.def("forget_devices", [] { arrayDevices().clear(); });
}

} // namespace kernelc::python
