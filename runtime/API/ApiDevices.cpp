// The C API: devices, buffers, graphs, and interrupting work on them.

#include "Api.h"
#include "Launch/Graph.h"
#include "Launch/Transfers.h"

using namespace kernelc;

static_assert(KC_MAX_RANK == kMaxRank);

namespace {

template <class Body>
kc_status withDevice(Device *device, Body body) {
  return guard([&] {
    std::scoped_lock lock(KC_REQUIRED(device).mutex);
    body();
  });
}

template <class Body>
kc_status withBuffer(const Buffer *buffer, Body body) {
  return guard([&] {
    std::scoped_lock lock(KC_REQUIRED(buffer).device().mutex);
    body();
  });
}

template <class MakeView>
kc_status makeBuffer(Buffer **buffer, MakeView makeView) {
  return guard([&] {
    Buffer *&result = KC_REQUIRED(buffer);
    result = new Buffer(makeView());
  });
}

void checkHostData(const View &view, const void *data, std::uint64_t bytes) {
  if (bytes != view.bytes())
    fail(KC_ERROR_ARGUMENT, "{} elements of {} are {} bytes, but the host's data is {} bytes",
         {view.length, view.type->name, view.bytes(), bytes});
  if (bytes && !data)
    fail(KC_ERROR_USAGE, "'data' is null");
}

} // namespace

kc_thread *kc_thread_current() {
  kc_thread &thread = thisThread();
  thread.allowInterrupts();
  return &thread;
}

void kc_thread_interrupt(kc_thread *thread) { thread->interrupt(); }

kc_status kc_device_list(void (*visit)(const kc_device_info *, void *), void *user) {
  return guard([&] { listDevices(KC_REQUIRED(visit), user); });
}

kc_status kc_device_open(const char *name, const kc_options *options, kc_device **device) {
  return guard([&] {
    Device *&result = KC_REQUIRED(device);
    result = openDevice(&KC_REQUIRED(name), optionsOrDefault(options));
  });
}

void kc_device_retain(kc_device *device) { device->retain(); }

void kc_device_release(kc_device *device) {
  if (device && !device->mutex.isLostToFork())
    device->release();
}

const kc_device_info *kc_device_get_info(const kc_device *device) {
  return &device->description.view;
}

kc_status kc_device_finish(kc_device *device) {
  return withDevice(device, [&] { device->driver->finish(); });
}

kc_status kc_device_timer_start(kc_device *device) {
  return withDevice(device, [&] {
    device->driver->startTimer();
    device->isTiming = true;
  });
}

kc_status kc_device_timer_stop(kc_device *device, double *seconds) {
  return withDevice(device, [&] {
    double &result = KC_REQUIRED(seconds);
    if (!std::exchange(device->isTiming, false))
      fail(KC_ERROR_USAGE, "the device's timer has not been started");
    result = device->driver->stopTimer();
  });
}

kc_status kc_device_set_stream(kc_device *device, void *stream) {
  return withDevice(device, [&] { device->driver->setStream(stream); });
}

kc_status kc_buffer_allocate(kc_device *device, const kc_type *type, uint64_t length,
                             kc_buffer **buffer) {
  return makeBuffer(
      buffer, [&] { return View::allocate(KC_REQUIRED(device), &KC_REQUIRED(type), length); });
}

kc_status kc_buffer_borrow(kc_device *device, const kc_type *type, uint64_t length, void *address,
                           void (*release)(void *), void *user, kc_buffer **buffer) {
  kc_status status = makeBuffer(buffer, [&] {
    return View::borrow(KC_REQUIRED(device), &KC_REQUIRED(type), length, address);
  });
  if (status == KC_OK) {
    (*buffer)->allocation->release = release;
    (*buffer)->allocation->user = user;
  }
  return status;
}

kc_status kc_buffer_slice(const kc_buffer *buffer, uint64_t begin, uint64_t end,
                          kc_buffer **slice) {
  return makeBuffer(slice, [&] { return KC_REQUIRED(buffer).slice(begin, end); });
}

kc_status kc_buffer_view(const kc_buffer *buffer, const kc_type *type, kc_buffer **view) {
  return makeBuffer(view, [&] { return KC_REQUIRED(buffer).reinterpret(&KC_REQUIRED(type)); });
}

kc_status kc_buffer_reshape(const kc_buffer *buffer, const uint64_t *shape, uint32_t rank,
                            kc_buffer **view) {
  return makeBuffer(view,
                    [&] { return KC_REQUIRED(buffer).reshape(arrayOf(shape, rank, "shape")); });
}

kc_status kc_buffer_narrow(const kc_buffer *buffer, uint32_t dimension, uint64_t begin,
                           uint64_t end, int64_t step, kc_buffer **view) {
  return makeBuffer(view, [&] { return KC_REQUIRED(buffer).narrow(dimension, begin, end, step); });
}

kc_status kc_buffer_select(const kc_buffer *buffer, uint32_t dimension, uint64_t index,
                           kc_buffer **view) {
  return makeBuffer(view, [&] { return KC_REQUIRED(buffer).select(dimension, index); });
}

kc_status kc_buffer_transpose(const kc_buffer *buffer, uint32_t first, uint32_t second,
                              kc_buffer **view) {
  return makeBuffer(view, [&] { return KC_REQUIRED(buffer).transpose(first, second); });
}

kc_status kc_buffer_strided(const kc_buffer *buffer, int64_t offset, const uint64_t *shape,
                            const int64_t *strides, uint32_t rank, kc_buffer **view) {
  return makeBuffer(view, [&] {
    return KC_REQUIRED(buffer).strided(offset, arrayOf(shape, rank, "shape"),
                                       arrayOf(strides, rank, "strides"));
  });
}

void kc_buffer_retain(kc_buffer *buffer) { buffer->retain(); }

void kc_buffer_release(kc_buffer *buffer) {
  if (buffer && !buffer->device().mutex.isLostToFork())
    buffer->release();
}

const kc_type *kc_buffer_type(const kc_buffer *buffer) { return buffer->type; }

uint64_t kc_buffer_length(const kc_buffer *buffer) { return buffer->length; }

uint64_t kc_buffer_bytes(const kc_buffer *buffer) { return buffer->bytes(); }

uint32_t kc_buffer_rank(const kc_buffer *buffer) { return buffer->geometry.rank; }

const uint64_t *kc_buffer_shape(const kc_buffer *buffer) { return buffer->geometry.sizes.data(); }

const int64_t *kc_buffer_strides(const kc_buffer *buffer) {
  return buffer->geometry.strides.data();
}

int kc_buffer_is_dense(const kc_buffer *buffer) { return buffer->isDense; }

kc_device *kc_buffer_device(const kc_buffer *buffer) { return &buffer->device(); }

void *kc_buffer_address(const kc_buffer *buffer) {
  if (!buffer->device().driver->canBorrow())
    return nullptr;
  return reinterpret_cast<void *>(buffer->allocation->memory()->address + buffer->startBit / 8);
}

kc_status kc_buffer_write(kc_buffer *buffer, const void *data, uint64_t bytes) {
  return withBuffer(buffer, [&] {
    checkHostData(*buffer, data, bytes);
    writeElements(*buffer, data);
  });
}

kc_status kc_buffer_read(const kc_buffer *buffer, void *data, uint64_t bytes) {
  return withBuffer(buffer, [&] {
    checkHostData(*buffer, data, bytes);
    readElements(*buffer, data);
  });
}

kc_status kc_buffer_copy(kc_buffer *to, const kc_buffer *from) {
  return withBuffer(to, [&] { copyElements(*to, KC_REQUIRED(from)); });
}

kc_status kc_buffer_fill(kc_buffer *buffer, const void *element) {
  return withBuffer(buffer, [&] { fillElements(*buffer, element); });
}

kc_status kc_graph_begin(kc_device *device) {
  return withDevice(device, [&] {
    if (device->recording())
      fail(KC_ERROR_USAGE, "this thread is already recording a graph on '{}'", {device->name()});
    device->recordings.reserve(device->recordings.size() + 1);
    device->recordings.push_back(new Graph(*device));
  });
}

kc_status kc_graph_end(kc_device *device, kc_graph **graph) {
  // Outlives the lock, since freeing borrowed memory calls the caller.
  std::unique_ptr<Graph> recorded;
  return withDevice(device, [&] {
    recorded.reset(device->recording());
    if (!recorded)
      fail(KC_ERROR_USAGE, "this thread is not recording a graph on '{}'", {device->name()});
    std::erase(device->recordings, recorded.get());
    if (graph) {
      recorded->finishRecording();
      *graph = recorded.release();
    }
  });
}

kc_status kc_graph_launch(kc_graph *graph) {
  return guard([&] {
    std::scoped_lock lock(KC_REQUIRED(graph).device->mutex);
    graph->launch();
  });
}

void kc_graph_retain(kc_graph *graph) { graph->retain(); }

void kc_graph_release(kc_graph *graph) {
  if (graph && !graph->device->mutex.isLostToFork())
    graph->release();
}
