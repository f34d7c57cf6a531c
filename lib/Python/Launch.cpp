// Turns a Python call's arguments into a launch. This is the package's one hot path.

#include "Arrays.h"
#include "Keywords.h"
#include "Measure.h"
#include "Ordering.h"
#include "Outputs.h"

#include <nanobind/stl/optional.h>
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
  /// `given` has an argument or None for each parameter. `self` is the package's Kernel.
  Launch(nb::handle self, kc_kernel *kernel, std::vector<nb::handle> &given, bool onlyPrepare)
      : self(self), kernel(kernel), onlyPrepare(onlyPrepare), given(given),
        arguments(given.size(), {.kind = KC_ARGUMENT_DEFAULT}) {
    arrays.reserve(given.size());
    for (std::size_t i = 0; i < given.size(); ++i)
      forParameter(i, [&](const kc_parameter &parameter) { take(i, parameter, given[i]); });
  }

  /// `named` is a Device, a name or None.
  void pickDevice(nb::handle named) {
    int ordinal = arrays.empty() ? kHost : arrays[0].array.ordinal();
    copiesFromHost = !named.is_none();
    for (std::size_t i = 1; copiesFromHost && ordinal == kHost && i < arrays.size(); ++i)
      ordinal = arrays[i].array.ordinal();
    if (nb::isinstance<nb::str>(named))
      deviceObject = callPython(helper("kernelc._arrays", "named_device"), named,
                                deviceObject.is_valid() ? deviceObject : nb::none(),
                                arrays.empty() ? kElsewhere : ordinal);
    else if (!named.is_none())
      deviceObject = nb::borrow(named);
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
  }

  /// Allocates the `mut` tensors that were left out, and takes them as arguments.
  void addOutputs(KnownPlans &known) {
    if (!lacksOutputs)
      return;
    const Array *array = modelArray();
    model = array ? nb::handle(array->object) : firstBuffer;
    plans = &plansFor(known, array);
    for (const OutputPlan &plan : plans->outputs) {
      nb::object output = callPython(plan.allocate, model, shapeOf(plan));
      given[plan.index] = outputs.emplace_back(std::move(output));
      forParameter(plan.index, [&](const kc_parameter &parameter) {
        take(plan.index, parameter, given[plan.index]);
        if (plans->library == Library::Own)
          return;
        ArrayArgument &argument = arrays.back();
        argument.array.isNew = true;
        place(argument.array, device->ordinal);
        argument.array.open(ordering.streamFor(argument.array.library, *device));
        argument.array.setType(plan.type);
        borrow(parameter, argument);
      });
    }
  }

  /// None, the one output that was allocated, or a tuple of them.
  nb::object result() {
    if (outputs.empty() || onlyPrepare)
      return nb::none();
    for (std::size_t i = 0; i < outputs.size(); ++i)
      if (nb::handle finish = plans->outputs[i].finish; !finish.is_none())
        outputs[i] = callPython(finish, model, outputs[i]);
    return outputs.size() == 1 ? outputs[0] : tupleOf({outputs.begin(), outputs.end()});
  }

  /// Has kernelc._copies replace the arguments that cannot be used where they are.
  void makeCopies(nb::handle kernelObject, bool willRead) {
    if (!needsCopies)
      return;
    nb::dict descriptions;
    for (const ArrayArgument &argument : arrays) {
      const Array &array = argument.array;
      Shape shape = array.shapeFor(kc_kernel_parameter(kernel, argument.index));
      descriptions[nb::int_(argument.index)] = nb::make_tuple(
          array.object, static_cast<int>(array.library), array.ordinal() == kHost, array.address,
          array.layout.itemBytes, array.layout.sizes, array.layout.strides, array.needsConversion,
          kc_type_name(array.type), shape, array.layout.stridesFor(shape, kc_type_bits(array.type)),
          !argument.borrowed);
      // Such an array is ready on the launch's stream, which the device must join before it copies.
      if (!argument.borrowed && array.ordinal() != kHost && !hasStream(array.library))
        ordering.run(*device, [] { return KC_OK; });
    }
    copies = callPython(helper("kernelc._copies", "Copies"), kernelObject, deviceObject,
                        tupleOf(given), descriptions, willRead);
    for (auto [index, buffer] : nb::cast<nb::dict>(copies.attr("buffers")))
      arguments[nb::cast<std::size_t>(index)].as.buffer = nb::cast<const Buffer &>(buffer).get();
  }

  void run(const std::optional<Grid> &grid) {
    auto function = onlyPrepare ? kc_kernel_prepare : kc_kernel_launch;
    auto work = [&] {
      kc_status status = function(kernel, device->get(), arguments.data(), arguments.size(),
                                  grid ? grid->data() : nullptr);
      if (status == KC_OK && mustWait && !onlyPrepare)
        status = kc_device_finish(device->get());
      return status;
    };
    perform(work, mustWait || device->ordinal < 0 ? Duration::Any : Duration::Short);
    if (copies.is_valid() && !onlyPrepare) {
      static const nb::handle kWriteBack = intern("write_back");
      callMethod(copies, kWriteBack);
    }
  }

  void lend(const Borrower &borrower, const std::optional<Grid> &grid) {
    borrower({kernel, device->get(), arguments, grid ? grid->data() : nullptr,
              [&](const Work &work) { perform(work, Duration::Any); }});
  }

private:
  /// Calls the C API on the arguments.
  template <typename Function>
  void perform(const Function &function, Duration duration) {
    auto work = [&] {
      kc_status status = function();
      // The kernel runs on, so its arrays can never be given back.
      if (status == KC_ERROR_INTERRUPTED && device->ordinal != kHost)
        for (ArrayArgument &argument : arrays)
          argument.array.owner.release();
      return status;
    };
    try {
      ordering.run(*device, work, duration);
    } catch (Failure &failure) {
      if (failure.status == KC_ERROR_ARGUMENT)
        explainShapes(failure.message);
      if (failure.status == KC_ERROR_SOURCE)
        callPython(helper("kernelc._instances", "refuse"), self, describe(argumentTypes()),
                   decode(failure.message));
      throw;
    }
  }

  struct ArrayArgument {
    std::size_t index;
    Array array;
    /// Null if it needs a copy.
    Borrowed borrowed;
  };

  /// The array whose library and place the outputs get. Null if they are Buffers, as an input is.
  const Array *modelArray() const {
    if (arrays.empty() || !firstBuffer.is_none())
      return nullptr;
    auto onDevice = std::ranges::find_if(
        arrays, [](const ArrayArgument &argument) { return argument.array.ordinal() != kHost; });
    return &(onDevice == arrays.end() ? arrays.front() : *onDevice).array;
  }

  std::vector<ArgumentType> argumentTypes() const {
    std::vector<ArgumentType> types;
    types.reserve(arguments.size());
    for (const kc_argument &argument : arguments) {
      bool isBuffer = argument.kind == KC_ARGUMENT_BUFFER && argument.as.buffer;
      types.push_back(
          {argument.kind, isBuffer ? kc_buffer_type(argument.as.buffer) : argument.type, false});
    }
    for (const ArrayArgument &argument : arrays)
      types[argument.index] = {KC_ARGUMENT_BUFFER, argument.array.type, argument.array.isComplex};
    return types;
  }

  /// As a kernelc._instances.Hint for each.
  static nb::list describe(const std::vector<ArgumentType> &types) {
    nb::list hints;
    for (auto [kind, type, isComplex] : types) {
      const char *number = kind == KC_ARGUMENT_INT     ? "i32"
                           : kind == KC_ARGUMENT_UINT  ? "u32"
                           : kind == KC_ARGUMENT_FLOAT ? "f32"
                                                       : "";
      hints.append(nb::make_tuple(type ? kc_type_name(type) : number, *number != 0, isComplex));
    }
    return hints;
  }

  const OutputPlans &plansFor(KnownPlans &known, const Array *array) const {
    Library noArray = firstBuffer.is_none() ? Library::NumPy : Library::Own;
    OutputPlans wanted{argumentTypes(), array ? array->library : noArray,
                       !array || array->ordinal() == kHost};
    for (const OutputPlans &other : known)
      if (other.arguments == wanted.arguments && other.library == wanted.library &&
          other.isOnHost == wanted.isOnHost)
        return other;
    for (nb::handle plan :
         callPython(helper("kernelc._outputs", "plan"), self, describe(wanted.arguments),
                    static_cast<int>(wanted.library), wanted.isOnHost))
      wanted.outputs.emplace_back(plan);
    return known.emplace_front(std::move(wanted));
  }

  nb::object shapeOf(const OutputPlan &plan) {
    auto shape = nb::steal(PyTuple_New(std::ssize(plan.sizes)));
    if (!shape.is_valid())
      throw nb::python_error();
    Py_ssize_t axis = 0;
    for (auto [parameter, value] : plan.sizes) {
      nb::int_ size(parameter == OutputPlan::Size::kFixed ? value : sizeOf(parameter, value));
      PyTuple_SetItem(shape.ptr(), axis++, size.release().ptr());
    }
    return shape;
  }

  std::uint64_t sizeOf(std::size_t index, std::size_t dimension) {
    std::uint64_t size = 0;
    forParameter(index, [&](const kc_parameter &parameter) {
      Shape copied;
      const kc_buffer *buffer = arguments[index].as.buffer;
      if (!buffer)
        copied =
            std::ranges::find(arrays, index, &ArrayArgument::index)->array.shapeFor(&parameter);
      std::span<const std::uint64_t> shape =
          buffer ? std::span(kc_buffer_shape(buffer), kc_buffer_rank(buffer)) : copied;
      if (shape.size() != parameter.rank)
        refuse("it has " + std::to_string(parameter.rank) + " dimensions and was given " +
               spell(shape));
      size = shape[dimension];
    });
    return size;
  }

  /// The runtime's messages have shapes in elements, which the caller has not seen if the elements
  /// are vectors or come from kernelc.view().
  void explainShapes(std::string &message) const {
    for (const ArrayArgument &argument : arrays) {
      const Array &array = argument.array;
      const kc_parameter &parameter = *kc_kernel_parameter(kernel, argument.index);
      std::string name = std::string("'") + parameter.name + "'";
      if (!parameter.rank || message.find(name) == std::string::npos)
        continue;
      if (Shape shape = array.shapeFor(&parameter); shape != array.layout.sizes)
        message += ". The array for " + name + " has shape " + spell(array.layout.sizes) +
                   ", which is " + spell(shape) + " of " + kc_type_name(array.type);
    }
  }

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

  void take(std::size_t index, const kc_parameter &parameter, nb::handle object) {
    kc_argument &argument = arguments[index];
    if (object.is_none()) {
      lacksOutputs |= parameter.kind != KC_PARAMETER_VALUE;
      return;
    }
    if (parameter.kind == KC_PARAMETER_VALUE)
      return takeValue(parameter, object, argument);
    argument.kind = KC_ARGUMENT_BUFFER;
    Library library = libraryOf(object);
    if (library != Library::Own)
      return arrays.push_back({index, Array(object, library), {}});
    static const nb::handle kHandle = intern("_handle");
    const auto &buffer = nb::cast<const Buffer &>(object.attr(kHandle));
    argument.as.buffer = buffer.get();
    needsCopies |= !parameter.rank && !kc_buffer_is_dense(buffer.get());
    ordering.add(buffer, isWritten(index));
    if (firstBuffer.is_none()) {
      firstBuffer = object;
      deviceObject = buffer.device;
    }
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
    if (PyBool_Check(given.ptr())) {
      static const kc_type *const kBool = parseType("bool");
      static constexpr std::array<char, 2> kBytes = {0, 1};
      argument = {KC_ARGUMENT_BYTES, kBool, {.bytes = &kBytes[given.is(Py_True) ? 1 : 0]}};
      return;
    }
    nb::object pair =
        callPython(helper("kernelc._arrays", "encode_value"), given,
                   parameter.type ? kc_type_name(parameter.type) : parameter.declared);
    if (pair.is_none())
      return;
    argument.type = parseType(nb::cast<const char *>(pair[0]));
    nb::object value = pair[1];
    if (takeNumber(value, argument))
      return;
    argument.kind = KC_ARGUMENT_BYTES;
    argument.as.bytes = nb::cast<nb::bytes>(value).c_str();
    encodedValues.push_back(std::move(value));
  }

  void place(const Array &array, int firstOrdinal) {
    bool mayTravel = copiesFromHost && array.ordinal() == kHost;
    if (device) {
      if (!mayTravel)
        requireReach(*device, array.ordinal(),
                     array.ordinal() == kHost ? ", or for one call give device=" : "");
      if (recordingOn(*device))
        refuse("a graph must keep its arrays; use Device.borrow()");
    } else if (array.ordinal() != firstOrdinal && !mayTravel) {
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
      bool isOpen =
          array && !array->viewedAs && !array->isComplex && !kc_kernel_parameter(kernel, i)->type;
      facts.append(
          nb::make_tuple(type ? kc_type_name(type) : "",
                         isOpen ? nb::object(nb::tuple(nb::cast(array->lanes()))) : nb::none()));
    }
    nb::object types = callPython(deduce, nb::tuple(facts));
    for (ArrayArgument &argument : arrays)
      forParameter(argument.index, [&](const kc_parameter &parameter) {
        if (!parameter.type)
          argument.array.setType(parseType(nb::cast<const char *>(types[argument.index])));
      });
  }

  /// Uses the array's own memory, or else notes that it needs a copy.
  void borrow(const kc_parameter &parameter, ArrayArgument &argument) {
    Array &array = argument.array;
    if (array.isReadOnly && parameter.kind == KC_PARAMETER_MUTABLE_BUFFER)
      refuse("the kernel writes it, but the array is read-only");
    if (array.library == Library::Torch && isWritten(argument.index) && !array.isNew)
      ordering.addWrittenTensor(array.object);
    // The commonest array has one element for each item, and so is in the right shape already.
    const Layout &layout = array.layout;
    std::size_t rank = layout.sizes.size();
    bool isPlain = (parameter.rank ? rank == parameter.rank : rank >= 1 && rank <= KC_MAX_RANK) &&
                   kc_type_bits(array.type) == 8 * layout.itemBytes &&
                   kc_type_member_count(array.type) == 0;
    Shape folded = isPlain ? Shape() : array.shapeFor(&parameter);
    const Shape &shape = isPlain ? layout.sizes : folded;

    if (layout.count && !array.needsConversion && array.ordinal() == device->ordinal) {
      if (layout.isDense())
        argument.borrowed = denseViewOf(array, shape);
      else if (std::optional<Strides> strides = layout.stridesFor(shape, kc_type_bits(array.type));
               strides && parameter.rank)
        argument.borrowed = viewOf(array, shape, &*strides);
    }
    needsCopies |= !argument.borrowed;
    arguments[argument.index].as.buffer = argument.borrowed.get();
  }

  /// Null if the array is misaligned, as those from a network or a file often are.
  Borrowed viewOf(Array &array, const Shape &shape, const Strides *strides) const {
    kc_buffer *view = nullptr;
    if (kc_status status = array.borrow(*device, shape, strides, nullptr, &view);
        status != KC_ERROR_ARGUMENT)
      check(status);
    return Borrowed(view);
  }

  Borrowed denseViewOf(Array &array, const Shape &shape) const {
    Borrowed &view = device->recentViews[array.address % device->recentViews.size()];
    if (!view || reinterpret_cast<std::uintptr_t>(kc_buffer_address(view.get())) != array.address ||
        kc_buffer_type(view.get()) != array.type ||
        !std::ranges::equal(shape,
                            std::span(kc_buffer_shape(view.get()), kc_buffer_rank(view.get()))))
      view = viewOf(array, shape, nullptr);
    if (view)
      kc_buffer_retain(view.get());
    return Borrowed(view.get());
  }

  nb::handle self;
  kc_kernel *kernel;
  bool onlyPrepare;
  std::vector<nb::handle> &given;
  nb::handle firstBuffer = Py_None;
  nb::object deviceObject;
  Device *device = nullptr;
  Ordering ordering;
  bool mustWait = false;
  /// A call that names its device may take host arrays there.
  bool copiesFromHost = false;
  bool needsCopies = false;
  nb::object copies;
  std::vector<kc_argument> arguments;
  std::vector<ArrayArgument> arrays;
  std::vector<nb::object> encodedValues;
  bool lacksOutputs = false;
  /// The input that the outputs take after, or None.
  nb::handle model;
  const OutputPlans *plans = nullptr;
  std::vector<nb::object> outputs;
};

/// The base of the package's Kernel. A __call__ in Python would be a quarter of a short launch.
struct Launcher {
  Launcher(nb::handle handle, nb::handle deduce, const nb::tuple &names)
      : handle(nb::borrow(handle)), kernel(nb::cast<Handle<kc_kernel> &>(handle).get()),
        deduce(nb::borrow(deduce)), keywords(kernel, names) {}

  nb::object handle;
  kc_kernel *kernel;
  nb::object deduce;
  Keywords keywords;
  KnownPlans plans;
};

/// The Kernel that has a call's generic arguments. `self` keeps those that it has been asked for in
/// a dict, where the garbage collector can see them.
nb::object variantOf(nb::handle self, const BoundCall &call) {
  static const nb::handle kVariants = intern("_variants");
  nb::tuple key = tupleOf(call.generics);
  if (PyObject *known = PyDict_GetItemWithError(nb::getattr(self, kVariants).ptr(), key.ptr()))
    return nb::borrow(known);
  // A value may be unhashable.
  PyErr_Clear();
  return callPython(helper("kernelc._signature", "add_variant"), self, key);
}

/// `keywords` may be null. A `borrower` gets the prepared arguments in place of the launch.
nb::object launch(nb::handle self, const nb::tuple &positional, nb::handle keywords,
                  bool onlyPrepare, const Borrower *borrower = nullptr) {
  if (!nb::inst_ready(self))
    refuse("a Kernel comes from a Module");
  BoundCall call;
  if (!nb::inst_ptr<Launcher>(self)->keywords.bind(positional, keywords, call)) {
    callPython(helper("kernelc._signature", "refuse_call"), self, positional,
               keywords.is_valid() ? nb::borrow(keywords) : nb::dict());
    throw Failure{KC_ERROR_INTERNAL, "the arguments do not fit, and nothing says why"};
  }
  nb::object variant = call.generics.empty() ? nb::borrow(self) : variantOf(self, call);
  Launcher &launcher = *nb::inst_ptr<Launcher>(variant);
  nb::object device = call.device.is_none()
                          ? nb::none()
                          : callPython(helper("kernelc._arrays", "given_device"), call.device);
  Launch launch(variant, launcher.kernel, call.arguments, onlyPrepare);
  launch.pickDevice(device);
  launch.borrowArrays(launcher.deduce);
  std::optional<Grid> grid = toGrid(call.grid);
  launch.addOutputs(launcher.plans);
  launch.makeCopies(launcher.handle, !onlyPrepare || borrower);
  if (borrower)
    launch.lend(*borrower, grid);
  else
    launch.run(grid);
  return launch.result();
}

PyObject *callLauncher(PyObject *self, PyObject *positional, PyObject *keywords) {
  try {
    return launch(self, nb::borrow<nb::tuple>(positional), keywords, false).release().ptr();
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

void lendCall(nb::handle self, const nb::tuple &positional, const nb::dict &keywords,
              const Borrower &borrower) {
  launch(self, positional, keywords, true, &borrower);
}

void bindLaunch(nb::module_ &module) {
  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void *>(callLauncher)}, {}};
  nb::class_<Launcher>(module, "Launcher", nb::type_slots(slots))
      .def(nb::init<nb::handle, nb::handle, const nb::tuple &>(), nb::arg(), nb::arg().none(),
           nb::arg())
      .def("_prepare",
           [](nb::pointer_and_handle<Launcher> self, const nb::tuple &positional,
              const nb::dict &keywords) { launch(self.h, positional, keywords, true); });
}

} // namespace kernelc::python
