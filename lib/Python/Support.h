// What both halves of the extension share: owning handles, and calls into the C API.

#pragma once

#include "kernelc/kernelc.h"

#include <nanobind/nanobind.h>

#include <memory>
#include <string>

namespace kernelc::python {

namespace nb = nanobind;

/// Becomes the exception of kernelc._errors that stands for `status`.
struct Failure {
  kc_status status;
  std::string message;
};

struct Release {
  void operator()(kc_blob *blob) const { kc_blob_release(blob); }
  void operator()(kc_buffer *buffer) const { kc_buffer_release(buffer); }
  void operator()(kc_device *device) const { kc_device_release(device); }
  void operator()(kc_graph *graph) const { kc_graph_release(graph); }
  void operator()(kc_kernel *kernel) const { kc_kernel_release(kernel); }
  void operator()(kc_module *module) const { kc_module_release(module); }
  void operator()(kc_options *options) const { kc_options_release(options); }
};

template <typename T>
struct Handle {
  std::unique_ptr<T, Release> owned;

  T *get() const { return owned.get(); }
};

inline void check(kc_status status) {
  if (status != KC_OK)
    throw Failure{status, kc_last_error()};
}

/// Does what the library asked for while it ran without the GIL: shows messages, and drops the
/// owners of borrowed memory.
void runDeferredWork();
/// A release callback that drops a reference to a Python object later, under the GIL. Taking the
/// GIL on a worker thread could deadlock with a caller that holds it and waits for that worker.
void dropLater(void *object);

/// Calls the C API without the GIL.
template <typename Work>
void call(Work work) {
  Failure failure{};
  {
    nb::gil_scoped_release unlocked;
    failure.status = work();
    if (failure.status != KC_OK)
      failure.message = kc_last_error();
  }
  runDeferredWork();
  if (failure.status != KC_OK)
    throw std::move(failure);
}

/// Calls a function whose last parameter receives a new handle.
template <typename T, typename Function, typename... Arguments>
Handle<T> create(Function function, Arguments... arguments) {
  Handle<T> handle;
  call([&] {
    T *object = nullptr;
    kc_status status = function(arguments..., &object);
    handle.owned.reset(object);
    return status;
  });
  return handle;
}

inline const kc_type *parseType(const char *name) {
  const kc_type *type = nullptr;
  check(kc_type_parse(name, &type));
  return type;
}

/// The bytes of an object with the buffer protocol. It asks for no format, which NumPy cannot give
/// for the types of ml_dtypes.
class HostBytes {
public:
  explicit HostBytes(nb::handle object, int flags = PyBUF_C_CONTIGUOUS) {
    if (PyObject_GetBuffer(object.ptr(), &view, flags) != 0)
      throw nb::python_error();
  }
  HostBytes(const HostBytes &) = delete;
  HostBytes &operator=(const HostBytes &) = delete;
  ~HostBytes() { PyBuffer_Release(&view); }

  Py_buffer view{};
};

/// The device on which this thread records a graph, if any.
extern thread_local kc_device *recordingDevice;

void bindLaunch(nb::module_ &module);

} // namespace kernelc::python
