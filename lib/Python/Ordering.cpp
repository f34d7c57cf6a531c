// A device stays on the stream of the last arrays that it was given, so that calls on its own
// buffers follow them. CuPy destroys a stream with its Python object, so the device keeps that
// object. A stream that the library has only been lent cannot be kept, and is left after the call.

#include "Ordering.h"

#include <algorithm>
#include <utility>

namespace kernelc::python {
namespace {

constexpr std::uintptr_t kLegacyStream = 1, kPerThreadStream = 2;

struct Place {
  int ordinal;
  std::uintptr_t stream;
  /// For the per-thread stream.
  unsigned long thread;

  auto operator<=>(const Place &) const = default;
};

/// Never destroyed, since the streams may be gone by then. A forked child starts afresh.
std::map<Place, nb::object> &arrayDevices() {
  static std::map<Place, nb::object> *devices = nullptr;
  static unsigned forks = 0;
  if (std::exchange(forks, forkCount()) != forkCount() || !devices)
    devices = new std::map<Place, nb::object>;
  return *devices;
}

nb::object askAboutStream(const char *question, Library library, int ordinal) {
  return callPython(helper("kernelc._streams", question), library == Library::Torch, ordinal);
}

std::uintptr_t currentStream(Library library, int ordinal) {
  void *handle = nullptr;
  const ExchangeTable *exchange = library == Library::Torch ? torchExchange() : nullptr;
  if (exchange && exchange->currentStream(nb::device::cuda::value, ordinal, &handle) != 0)
    throw nb::python_error();
  auto stream = exchange
                    ? reinterpret_cast<std::uintptr_t>(handle)
                    : nb::cast<std::uintptr_t>(askAboutStream("current_handle", library, ordinal));
  return stream == kLegacyStream ? 0 : stream;
}

/// Takes the device of a stream that nothing else refers to any more, if there is one.
nb::object takeForsakenDevice(int ordinal) {
  auto found = std::ranges::find_if(arrayDevices(), [&](const auto &entry) {
    nb::handle owner = nb::cast<Device &>(entry.second).streamOwner;
    return entry.first.ordinal == ordinal && owner.is_valid() && Py_REFCNT(owner.ptr()) == 1 &&
           Py_REFCNT(entry.second.ptr()) == 1;
  });
  return found == arrayDevices().end() ? nb::object() : arrayDevices().extract(found).mapped();
}

std::unique_lock<std::recursive_mutex> lockStream(Device &device) {
  std::unique_lock lock(device.streamMutex, std::try_to_lock);
  // After a fork its holder may be gone, and the device refuses every call anyway.
  if (!lock && device.forks == forkCount()) {
    Unlocked unlocked(Duration::Short);
    lock.lock();
  }
  return lock;
}

kc_status moveTo(const Device &device, std::uintptr_t stream) {
  return kc_device_set_stream(device.get(), reinterpret_cast<void *>(stream));
}

} // namespace

std::vector<Recording> &recordings() {
  // Leaked if a thread ends while it records, since it then has no GIL to release tensors under.
  struct List : std::vector<Recording> {
    ~List() {
      if (!empty())
        std::ignore = new std::vector<Recording>(std::move(*this));
    }
  };
  thread_local List list;
  return list;
}

Recording *recordingOn(const Device &device) {
  auto found = std::ranges::find(recordings(), &device, &Recording::device);
  return found == recordings().end() ? nullptr : &*found;
}

void setStream(Device &device, std::uintptr_t stream, nb::handle owner) {
  std::unique_lock lock = lockStream(device);
  call([&] { return moveTo(device, stream); }, Duration::Short);
  device.stream = stream == kLegacyStream ? 0 : stream;
  device.streamOwner = owner.is_none() ? nb::object() : nb::borrow(owner);
}

void Ordering::add(Library library, int ordinal) {
  if (library == Library::Torch && !std::exchange(hasTensor, true))
    refuseTracing();
  if (ordinal < 0 || !hasStream(library) || streams[0].library == library ||
      streams[1].library == library)
    return;
  streams[streamCount++] = {library, currentStream(library, ordinal)};
  // On the other stream the work would run now, and be missing from the graph.
  if (hasSecondStream() && askAboutStream("is_capturing", library, ordinal).is(Py_True))
    std::swap(streams[0], streams[1]);
}

void Ordering::add(const Buffer &buffer, bool isWritten) {
  if (!hasStream(buffer.library))
    return;
  const auto &device = nb::cast<const Device &>(buffer.device);
  if (Recording *recording = recordingOn(device)) {
    recording->borrowings.hasCuPy |= buffer.library == Library::CuPy;
    if (buffer.tensor)
      recording->borrowings.tensors[buffer.tensor] |= isWritten;
    return;
  }
  add(buffer.library, device.ordinal);
  if (buffer.tensor)
    buffer.tensor->requireUnmoved();
  if (buffer.tensor && isWritten)
    addWrittenTensor(buffer.tensor->tensor);
}

void Ordering::add(const Borrowings &borrowings, int ordinal) {
  if (!borrowings.tensors.empty())
    add(Library::Torch, ordinal);
  if (borrowings.hasCuPy)
    add(Library::CuPy, ordinal);
  for (const auto &[borrowed, isWritten] : borrowings.tensors) {
    borrowed->requireUnmoved();
    if (isWritten)
      addWrittenTensor(borrowed->tensor);
  }
}

void Ordering::addWrittenTensor(nb::handle tensor) {
  (written ? *written : written.emplace()).append(tensor);
}

std::uintptr_t Ordering::streamFor(Library library, const Device &device) const {
  if (streamCount == 0)
    return device.stream;
  return streams[streams[1].library == library ? 1 : 0].handle;
}

nb::object Ordering::arrayDevice(int ordinal) {
  std::uintptr_t stream = streams[0].handle;
  Place place{ordinal, stream, stream == kPerThreadStream ? PyThread_get_thread_ident() : 0};
  if (auto found = arrayDevices().find(place); found != arrayDevices().end())
    return found->second;

  nb::object device = takeForsakenDevice(ordinal);
  if (!device.is_valid())
    device = callPython(helper("kernelc._arrays", "open_device"), ordinal);
  if (ordinal != kHost)
    setStream(nb::cast<Device &>(device), stream,
              stream ? askAboutStream("owner", streams[0].library, ordinal) : nb::none());
  return arrayDevices().try_emplace(place, device).first->second;
}

void Ordering::runWork(Device &device, const std::function<kc_status()> &work, Duration duration) {
  try {
    runOnStreams(device, work, duration);
  } catch (const Failure &failure) {
    if (written && (failure.status == KC_ERROR_CHECK || failure.status == KC_ERROR_DEVICE))
      bumpVersions(*written);
    throw;
  } catch (const nb::python_error &) {
    // Such as KeyboardInterrupt, with the work partly done.
    if (written)
      bumpVersions(*written);
    throw;
  }
  if (written)
    bumpVersions(*written);
}

void Ordering::runOnStreams(Device &device, const std::function<kc_status()> &work,
                            Duration duration) {
  if (streamCount == 0)
    return call(std::cref(work), duration);
  std::unique_lock lock = lockStream(device);
  auto [library, stream] = streams[0];
  if (stream != device.stream && askAboutStream("can_keep", library, device.ordinal).is(Py_True))
    setStream(device, stream, askAboutStream("owner", library, device.ordinal));
  if (stream == device.stream && !hasSecondStream())
    return call(std::cref(work), duration);

  // Each move makes the next stream wait for the last, so a visit orders the work with that stream.
  auto visitThen = [&](std::uintptr_t last) {
    kc_status status = hasSecondStream() ? moveTo(device, streams[1].handle) : KC_OK;
    return status == KC_OK ? moveTo(device, last) : status;
  };
  std::uintptr_t home = device.stream;
  call(
      [&] {
        kc_status status = visitThen(stream);
        if (status == KC_OK)
          status = work();
        kc_status back = visitThen(home);
        return status == KC_OK ? back : status;
      },
      duration);
}

} // namespace kernelc::python
