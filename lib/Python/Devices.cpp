// The part of kernelc._native for devices, buffers and graphs.

#include "Arrays.h"
#include "Ordering.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <charconv>
#include <string_view>
#include <utility>
#include <vector>

namespace kernelc::python {
namespace {

struct Graph {
  nb::object device;
  Borrowings borrowings;
  Handle<kc_graph> handle;
};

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

/// Gives a function of the C API that takes only a device.
auto onDevice(kc_status (*function)(kc_device *)) {
  return [function](const Device &device) { call([&] { return function(device.get()); }); };
}

template <typename Work>
void useBuffer(const Buffer &buffer, bool isWritten, Work work, Ordering ordering = {}) {
  ordering.add(buffer, isWritten);
  ordering.run(nb::cast<Device &>(buffer.device), work);
}

Buffer partOf(const Buffer &whole, Handle<kc_buffer> part) {
  return {whole.device, whole.library, whole.tensor, std::move(part)};
}

Buffer borrowArray(nb::handle deviceObject, nb::handle object) {
  auto &device = nb::cast<Device &>(deviceObject);
  Array array(object, libraryOf(object));
  requireReach(device, array.ordinal());
  Ordering ordering;
  ordering.add(array.library, array.ordinal());
  array.open(ordering.streamFor(array.library, device));
  array.setType(nullptr);
  if (array.isReadOnly)
    refuse("a Buffer can be written, but the array is read-only");
  if (array.needsConversion)
    refuse("the array has another byte order than this machine, or a whole byte for each 4-bit "
           "value; copy it with Device.upload()");
  Shape shape = array.shapeFor(nullptr);
  std::optional<Strides> strides;
  if (!array.layout.isDense()) {
    strides = array.layout.stridesFor(shape, kc_type_bits(array.type));
    if (!strides)
      refuse("a Buffer has up to " + std::to_string(KC_MAX_RANK) +
             " dimensions, with strides of whole elements; copy the array with Device.upload()");
  }

  Buffer buffer{nb::borrow(deviceObject), array.library, {}, {}};
  if (array.library == Library::Torch) {
    buffer.tensor = std::make_shared<BorrowedTensor>(array.object);
    array.owner = buffer.tensor->storage;
  }
  ordering.run(device, [&] {
    kc_buffer *borrowed = nullptr;
    kc_status status =
        array.borrow(device, shape, strides ? &*strides : nullptr, dropLater, &borrowed);
    buffer.handle.owned.reset(borrowed);
    return status;
  });
  return buffer;
}

/// An object with `__dlpack__`, for the buffer's memory as items of DLPack's `code` and `bits`.
nb::ndarray<nb::array_api> exportBuffer(nb::pointer_and_handle<Buffer> buffer,
                                        const std::vector<std::size_t> &shape,
                                        const Strides &strides, std::uint8_t code,
                                        std::uint8_t bits) {
  auto &device = nb::cast<Device &>(buffer.p->device);
  // The consumer's stream knows nothing of the device's queue.
  useBuffer(*buffer.p, false, [&] { return kc_device_finish(device.get()); });
  bool isOnHost = device.ordinal == kHost;
  return {kc_buffer_address(buffer.p->get()),
          shape.size(),
          shape.data(),
          buffer.h,
          strides.data(),
          {code, bits, 1},
          isOnHost ? nb::device::cpu::value : nb::device::cuda::value,
          isOnHost ? 0 : device.ordinal};
}

Borrowings endRecording(const Device &device) {
  Recording *recording = recordingOn(device);
  if (!recording)
    refuse("a recording must end on the thread that began it");
  Borrowings borrowings = std::move(recording->borrowings);
  recordings().erase(recordings().begin() + (recording - recordings().data()));
  return borrowings;
}

void bindGraphs(nb::module_ &m) {
  m.def("graph_begin", [](const Device &device) {
    onDevice(kc_graph_begin)(device);
    recordings().push_back({&device, {}});
  });
  m.def("graph_end", [](nb::handle object) {
    const auto &device = nb::cast<const Device &>(object);
    return Graph{nb::borrow(object), endRecording(device),
                 create<kc_graph>(kc_graph_end, device.get())};
  });
  m.def("graph_discard", [](const Device &device) {
    endRecording(device);
    call([&] { return kc_graph_end(device.get(), nullptr); });
  });
  m.def("graph_launch", [](const Graph &graph) {
    auto &device = nb::cast<Device &>(graph.device);
    Ordering ordering;
    ordering.add(graph.borrowings, device.ordinal);
    ordering.run(device, [&] { return kc_graph_launch(graph.handle.get()); });
  });
}

void bindBuffers(nb::module_ &m) {
  m.def("buffer_allocate", [](nb::handle device, const char *type, std::uint64_t length) {
    return Buffer{nb::borrow(device),
                  Library::None,
                  {},
                  create<kc_buffer>(kc_buffer_allocate, nb::cast<Device &>(device).get(),
                                    parseType(type), length)};
  });
  m.def("buffer_borrow", borrowArray, nb::arg(), nb::arg().none());
  m.def("buffer_at",
        [](nb::handle device, const char *type, std::uint64_t length, std::uintptr_t address) {
          return Buffer{nb::borrow(device),
                        Library::None,
                        {},
                        create<kc_buffer>(kc_buffer_borrow, nb::cast<Device &>(device).get(),
                                          parseType(type), length,
                                          reinterpret_cast<void *>(address), nullptr, nullptr)};
        });
  m.def("buffer_reshape", [](const Buffer &buffer, const Shape &shape) {
    return partOf(buffer, create<kc_buffer>(kc_buffer_reshape, buffer.get(), shape.data(),
                                            static_cast<std::uint32_t>(shape.size())));
  });
  m.def("buffer_strided",
        [](const Buffer &buffer, std::int64_t offset, const Shape &shape, Strides strides) {
          strides.resize(shape.size());
          return partOf(buffer, create<kc_buffer>(kc_buffer_strided, buffer.get(), offset,
                                                  shape.data(), strides.data(),
                                                  static_cast<std::uint32_t>(shape.size())));
        });
  m.def("buffer_slice", [](const Buffer &buffer, std::uint64_t begin, std::uint64_t end) {
    return partOf(buffer, create<kc_buffer>(kc_buffer_slice, buffer.get(), begin, end));
  });
  m.def("buffer_view", [](const Buffer &buffer, const char *type) {
    return partOf(buffer, create<kc_buffer>(kc_buffer_view, buffer.get(), parseType(type)));
  });
  m.def("buffer_info", [](const Buffer &buffer) {
    const kc_buffer *view = buffer.get();
    nb::list shape, strides;
    for (std::uint32_t d = 0; d < kc_buffer_rank(view); ++d) {
      shape.append(kc_buffer_shape(view)[d]);
      strides.append(kc_buffer_strides(view)[d]);
    }
    return nb::make_tuple(kc_type_name(kc_buffer_type(view)), nb::tuple(shape), nb::tuple(strides),
                          kc_buffer_is_dense(view) != 0, kc_buffer_bytes(view),
                          reinterpret_cast<std::uintptr_t>(kc_buffer_address(view)));
  });
  m.def("buffer_export", exportBuffer);
  m.def("buffer_write", [](const Buffer &buffer, nb::handle data) {
    HostBytes bytes(data);
    useBuffer(buffer, true,
              [&] { return kc_buffer_write(buffer.get(), bytes.view.buf, bytes.view.len); });
  });
  m.def("buffer_read", [](const Buffer &buffer, nb::handle data) {
    HostBytes bytes(data, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
    useBuffer(buffer, false,
              [&] { return kc_buffer_read(buffer.get(), bytes.view.buf, bytes.view.len); });
  });
  m.def("buffer_copy", [](const Buffer &to, const Buffer &from) {
    Ordering ordering;
    if (from.device.is(to.device))
      ordering.add(from, false);
    useBuffer(to, true, [&] { return kc_buffer_copy(to.get(), from.get()); }, ordering);
  });
  m.def("buffer_fill", [](const Buffer &buffer, const nb::bytes &element) {
    const char *data = element.c_str();
    useBuffer(buffer, true, [&] { return kc_buffer_fill(buffer.get(), data); });
  });
}

} // namespace

Device::Device(Handle<kc_device> opened) : handle(std::move(opened)) {
  std::string_view text = name();
  if (text == "cpu" || text == "ref") {
    ordinal = kHost;
  } else if (text.starts_with("cuda")) {
    ordinal = 0;
    std::from_chars(text.data() + text.find(':') + 1, text.data() + text.size(), ordinal);
  }
}

void bindDevices(nb::module_ &m) {
  nb::class_<Buffer>(m, "Buffer");
  nb::class_<Device>(m, "Device");
  nb::class_<Graph>(m, "Graph");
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
  m.def("device_open", [](const char *name, const Handle<kc_options> &options) {
    return new Device(create<kc_device>(kc_device_open, name, options.get()));
  });
  m.def("device_info", [](const Device &device) {
    return DeviceInfo(*kc_device_get_info(device.get())).toTuple();
  });
  m.def("device_finish", onDevice(kc_device_finish));
  m.def("device_set_stream", setStream, nb::arg(), nb::arg(), nb::arg().none());
  m.def("timer_start", onDevice(kc_device_timer_start));
  m.def("timer_stop", [](const Device &device) {
    double seconds = 0;
    call([&] { return kc_device_timer_stop(device.get(), &seconds); });
    return seconds;
  });
  bindBuffers(m);
  bindGraphs(m);
}

} // namespace kernelc::python
