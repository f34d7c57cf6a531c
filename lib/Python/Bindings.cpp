// kernelc._native: the C API as plain functions on handles. The package's classes are in Python,
// and kernelc/_native.pyi declares what is here.

#include "Support.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <mutex>
#include <utility>

namespace kernelc::python {

thread_local kc_device *recordingDevice = nullptr;

namespace {

using Buffer = Handle<kc_buffer>;
using Device = Handle<kc_device>;
using Graph = Handle<kc_graph>;
using Kernel = Handle<kc_kernel>;
using Module = Handle<kc_module>;
using Options = Handle<kc_options>;
using Pairs = std::vector<std::pair<std::string, std::string>>;

thread_local std::vector<std::pair<kc_message_kind, std::string>> pendingMessages;

struct DroppedObjects {
  std::atomic<bool> any = false;
  std::mutex mutex;
  std::vector<PyObject *> objects;
};

/// Never destroyed: a worker may still release a buffer while the process exits.
DroppedObjects &dropped() {
  static auto *objects = new DroppedObjects;
  return *objects;
}

/// Sources and paths can hold any bytes, and messages quote them.
nb::object decode(const std::string &text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

void raiseFailure(const std::exception_ptr &exception, void *) {
  try {
    std::rethrow_exception(exception);
  } catch (const Failure &failure) {
    nb::object type = nb::module_::import_("kernelc._errors").attr("for_status")(+failure.status);
    PyErr_SetObject(type.ptr(), decode(failure.message).ptr());
  }
}

Options makeOptions(const Pairs &settings, const Pairs &defines) {
  Options options = create<kc_options>(kc_options_create);
  for (const auto &[name, value] : settings)
    check(kc_options_set(options.get(), name.c_str(), value.c_str()));
  for (const auto &[name, value] : defines)
    check(kc_options_define(options.get(), name.c_str(), value.c_str()));
  auto collect = [](kc_message_kind kind, const char *text, void *) {
    pendingMessages.emplace_back(kind, text);
  };
  kc_options_on_message(options.get(), collect, nullptr);
  return options;
}

nb::bytes toBytes(const Handle<kc_blob> &blob) {
  return nb::bytes(kc_blob_data(blob.get()), kc_blob_size(blob.get()));
}

/// A copy of kc_device_info that can be made without the GIL.
struct DeviceInfo {
  explicit DeviceInfo(const kc_device_info &info)
      : name(info.name), description(info.description), absent(info.absent ? info.absent : ""),
        target(info.target), arch(info.arch), features(info.features), numbers(info) {}

  nb::tuple toTuple() const {
    return nb::make_tuple(name, decode(description), decode(absent), target, arch, features,
                          numbers.is_gpu != 0, numbers.max_group_size, numbers.max_shared_bytes,
                          numbers.max_view_bytes);
  }

  std::string name, description, absent, target, arch, features;
  kc_device_info numbers;
};

void bindTypes(nb::module_ &m) {
  m.def("type_info", [](const char *text) {
    const kc_type *type = parseType(text);
    nb::list members;
    const char *name = nullptr;
    std::uint64_t offset = 0;
    while (const kc_type *member = kc_type_member(type, members.size(), &name, &offset))
      members.append(nb::make_tuple(name, kc_type_name(member), offset));
    return nb::make_tuple(kc_type_name(type), +kc_type_kind_of(type), kc_type_bits(type), members);
  });
  m.def("float_encode",
        [](const char *type, double value) { return kc_float_encode(parseType(type), value); });
}

void bindDevices(nb::module_ &m) {
  m.def("device_list", [] {
    std::vector<DeviceInfo> infos;
    auto collect = [](const kc_device_info *info, void *list) {
      static_cast<decltype(infos) *>(list)->emplace_back(*info);
    };
    call([&] { return kc_device_list(collect, &infos); });
    nb::list list;
    for (const DeviceInfo &info : infos)
      list.append(info.toTuple());
    return list;
  });
  m.def("device_open", [](const char *name, const Options &options) {
    return create<kc_device>(kc_device_open, name, options.get());
  });
  m.def("device_info", [](const Device &device) {
    return DeviceInfo(*kc_device_get_info(device.get())).toTuple();
  });
  m.def("device_finish",
        [](const Device &device) { call([&] { return kc_device_finish(device.get()); }); });
  m.def("device_set_stream", [](const Device &device, std::uintptr_t stream) {
    call([&] { return kc_device_set_stream(device.get(), reinterpret_cast<void *>(stream)); });
  });
  m.def("timer_start",
        [](const Device &device) { call([&] { return kc_device_timer_start(device.get()); }); });
  m.def("timer_stop", [](const Device &device) {
    double seconds = 0;
    call([&] { return kc_device_timer_stop(device.get(), &seconds); });
    return seconds;
  });
  m.def("graph_begin", [](const Device &device) {
    call([&] { return kc_graph_begin(device.get()); });
    recordingDevice = device.get();
  });
  m.def("graph_end", [](const Device &device) {
    recordingDevice = nullptr;
    return create<kc_graph>(kc_graph_end, device.get());
  });
  m.def("graph_discard", [](const Device &device) {
    recordingDevice = nullptr;
    call([&] { return kc_graph_end(device.get(), nullptr); });
  });
  m.def("graph_launch",
        [](const Graph &graph) { call([&] { return kc_graph_launch(graph.get()); }); });
}

void bindBuffers(nb::module_ &m) {
  m.def("buffer_allocate", [](const Device &device, const char *type, std::uint64_t length) {
    return create<kc_buffer>(kc_buffer_allocate, device.get(), parseType(type), length);
  });
  m.def("buffer_slice", [](const Buffer &buffer, std::uint64_t begin, std::uint64_t end) {
    return create<kc_buffer>(kc_buffer_slice, buffer.get(), begin, end);
  });
  m.def("buffer_view", [](const Buffer &buffer, const char *type) {
    return create<kc_buffer>(kc_buffer_view, buffer.get(), parseType(type));
  });
  m.def("buffer_info", [](const Buffer &buffer) {
    return nb::make_tuple(kc_type_name(kc_buffer_type(buffer.get())),
                          kc_buffer_length(buffer.get()), kc_buffer_bytes(buffer.get()),
                          reinterpret_cast<std::uintptr_t>(kc_buffer_address(buffer.get())));
  });
  m.def("buffer_write", [](const Buffer &buffer, nb::handle data) {
    HostBytes bytes(data);
    call([&] { return kc_buffer_write(buffer.get(), bytes.view.buf, bytes.view.len); });
  });
  m.def("buffer_read", [](const Buffer &buffer, nb::handle data) {
    HostBytes bytes(data, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
    call([&] { return kc_buffer_read(buffer.get(), bytes.view.buf, bytes.view.len); });
  });
  m.def("buffer_copy", [](const Buffer &to, const Buffer &from) {
    call([&] { return kc_buffer_copy(to.get(), from.get()); });
  });
  m.def("buffer_fill", [](const Buffer &buffer, const nb::bytes &element) {
    const char *data = element.c_str();
    call([&] { return kc_buffer_fill(buffer.get(), data); });
  });
}

void bindKernels(nb::module_ &m) {
  m.def("module_load", [](const nb::bytes &data, const nb::bytes &name, const Options &options) {
    return create<kc_module>(kc_module_load, data.c_str(), data.size(),
                             name.size() ? name.c_str() : nullptr, options.get());
  });
  m.def("module_kernels", [](const Module &module) {
    nb::list names;
    while (const char *name = kc_module_kernel_name(module.get(), names.size()))
      names.append(name);
    return names;
  });
  m.def("module_kernel", [](const Module &module, const char *name, const Options &options) {
    return create<kc_kernel>(kc_module_get_kernel, module.get(), name, options.get());
  });
  m.def("kernel_specialize", [](const Kernel &kernel, const std::vector<std::string> &names) {
    std::vector<const kc_type *> types;
    types.reserve(names.size());
    for (const std::string &name : names)
      types.push_back(name.empty() ? nullptr : parseType(name.c_str()));
    return create<kc_kernel>(kc_kernel_specialize, kernel.get(), types.data(), types.size());
  });
  m.def("kernel_name", [](const Kernel &kernel) { return kc_kernel_name(kernel.get()); });
  m.def("kernel_parameters", [](const Kernel &kernel) {
    nb::list list;
    while (const kc_parameter *parameter = kc_kernel_parameter(kernel.get(), list.size()))
      list.append(
          nb::make_tuple(parameter->name, +parameter->kind,
                         parameter->type ? kc_type_name(parameter->type) : parameter->declared));
    return list;
  });
  m.def("kernel_compile",
        [](const Kernel &kernel, const char *target, int output, const Options &options) {
          return toBytes(create<kc_blob>(kc_kernel_compile, kernel.get(), target,
                                         static_cast<kc_output>(output), options.get()));
        });
  m.def("bundle_build", [](const nb::list &handles, const char *targets, const Options &options) {
    std::vector<kc_kernel *> kernels;
    for (nb::handle handle : handles)
      kernels.push_back(nb::cast<const Kernel &>(handle).get());
    return toBytes(
        create<kc_blob>(kc_bundle_build, kernels.data(), kernels.size(), targets, options.get()));
  });
}

} // namespace

void dropLater(void *object) {
  std::lock_guard lock(dropped().mutex);
  dropped().objects.push_back(static_cast<PyObject *>(object));
  dropped().any = true;
}

void runDeferredWork() {
  if (dropped().any) {
    std::unique_lock lock(dropped().mutex);
    std::vector<PyObject *> objects = std::exchange(dropped().objects, {});
    dropped().any = false;
    lock.unlock();
    for (PyObject *object : objects)
      Py_DECREF(object);
  }
  if (pendingMessages.empty())
    return;
  nb::object show = nb::module_::import_("kernelc._errors").attr("show_message");
  for (const auto &[kind, text] : std::exchange(pendingMessages, {}))
    show(+kind, decode(text));
}

} // namespace kernelc::python

NB_MODULE(_native, m) {
  using namespace kernelc::python;
  // The devices that arrays run on are kept for the life of the process.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(raiseFailure);
  nb::class_<Buffer>(m, "Buffer");
  nb::class_<Device>(m, "Device");
  nb::class_<Graph>(m, "Graph");
  nb::class_<Kernel>(m, "Kernel");
  nb::class_<Module>(m, "Module");
  nb::class_<Options>(m, "Options");
  m.def("version", kc_version);
  m.def("has_compiler", [] { return kc_has_compiler() != 0; });
  m.def("options", makeOptions);
  bindTypes(m);
  bindDevices(m);
  bindBuffers(m);
  bindKernels(m);
  bindLaunch(m);
}
