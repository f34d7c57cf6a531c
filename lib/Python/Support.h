// What the extension's files share: the objects behind the package's classes.

#pragma once

#include "Calls.h"

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>

namespace kernelc::python {

struct Release {
  void operator()(kc_blob *blob) const { kc_blob_release(blob); }
  void operator()(kc_kernel *kernel) const { kc_kernel_release(kernel); }
  void operator()(kc_module *module) const { kc_module_release(module); }
  void operator()(kc_options *options) const { kc_options_release(options); }
  void operator()(kc_buffer *buffer) const { unlocked(kc_buffer_release, buffer); }
  void operator()(kc_device *device) const { unlocked(kc_device_release, device); }
  void operator()(kc_graph *graph) const { unlocked(kc_graph_release, graph); }

private:
  /// These wait while another thread is using the device, which must not stop every other.
  template <typename T>
  static void unlocked(void (*release)(T *), T *object) {
    if (Unlocked::mustLeak())
      return;
    Unlocked unlocked(Duration::Short);
    release(object);
  }
};

struct ReleaseBorrowed {
  void operator()(kc_buffer *buffer) const { kc_buffer_release(buffer); }
};
/// A view of memory that nobody waits for. Releasing it takes no lock, and is done under the GIL.
using Borrowed = std::unique_ptr<kc_buffer, ReleaseBorrowed>;

template <typename T>
struct Handle {
  std::unique_ptr<T, Release> owned;

  T *get() const { return owned.get(); }
};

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

/// The values of kernelc._arrays.Library.
enum class Library : std::uint8_t { None, Own, View, Masked, NumPy, Torch, CuPy, Jax, DLPack };

/// In place of a CUDA device's number.
constexpr int kHost = -1, kElsewhere = -2;

struct Device {
  explicit Device(Handle<kc_device> opened);

  kc_device *get() const { return handle.get(); }
  const char *name() const { return kc_device_get_info(get())->name; }

  /// Where the memory is that it can borrow.
  int ordinal = kElsewhere;
  /// The CUDA stream that it is on, and the Python object that would destroy that, if any.
  std::uintptr_t stream = 0;
  nb::object streamOwner;
  /// Held from a change of stream until the work for that stream is queued.
  std::recursive_mutex streamMutex;
  const unsigned forks = forkCount();
  /// After its stream, so that it goes before that.
  Handle<kc_device> handle;
  /// Views of the dense arrays of recent launches, by a hash of their address. Making them again
  /// would be a third of a short launch. They own no memory, so one may outlast its array.
  std::array<Borrowed, 251> recentViews;
};

class BorrowedTensor;

struct Buffer {
  kc_buffer *get() const { return handle.get(); }

  nb::object device;
  /// Whose memory it has borrowed, if any.
  Library library = Library::None;
  std::shared_ptr<const BorrowedTensor> tensor;
  Handle<kc_buffer> handle;
};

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

void bindXla(nb::module_ &module);
void bindDevices(nb::module_ &module);
void bindLaunch(nb::module_ &module);

} // namespace kernelc::python
