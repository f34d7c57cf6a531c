// Fits one call into the world of the arrays that it uses: queues it in the order of their
// libraries' CUDA streams, and tells PyTorch of what it writes.

#pragma once

#include "Tensors.h"

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace kernelc::python {

/// Borrowed tensors, and whether each is written.
using TensorUses = std::map<std::shared_ptr<const BorrowedTensor>, bool>;

/// What a graph's steps have borrowed. Each replay is a use of all that.
struct Borrowings {
  TensorUses tensors;
  bool hasCuPy = false;
};

struct Recording {
  const Device *device;
  Borrowings borrowings;
};

/// The graphs that this thread is recording.
std::vector<Recording> &recordings();
Recording *recordingOn(const Device &device);

/// Whether it has a current stream. It then frees memory in that stream's order, so a launch there
/// need not be waited for.
inline bool hasStream(Library library) {
  return library == Library::Torch || library == Library::CuPy;
}

class Ordering {
public:
  /// Each notes an argument.
  void add(Library library, int ordinal);
  void add(const Buffer &buffer, bool isWritten);
  void add(const Borrowings &borrowings, int ordinal);
  void addWrittenTensor(nb::handle tensor);

  /// The stream on which `library` must have its arrays ready.
  std::uintptr_t streamFor(Library library, const Device &device) const;

  /// The Device that calls with only arrays run on. Each CUDA stream has its own, so that work on
  /// one never waits for another.
  nb::object arrayDevice(int ordinal);

  /// Calls the C API as call() does.
  template <typename Work>
  void run(Device &device, Work work, Duration duration = Duration::Any) {
    if (streamCount == 0 && !written)
      call(work, duration);
    else
      runWork(device, std::ref(work), duration);
  }

private:
  struct Stream {
    Library library = Library::None;
    std::uintptr_t handle = 0;
  };

  void runWork(Device &device, const std::function<kc_status()> &work, Duration duration);
  void runOnStreams(Device &device, const std::function<kc_status()> &work, Duration duration);
  bool hasSecondStream() const {
    return streamCount == 2 && streams[0].handle != streams[1].handle;
  }

  /// Work goes on the first.
  std::array<Stream, 2> streams;
  unsigned streamCount = 0;
  bool hasTensor = false;
  std::optional<nb::list> written;
};

/// Puts a device on a stream for good, and keeps `owner` until it leaves.
void setStream(Device &device, std::uintptr_t stream, nb::handle owner);

} // namespace kernelc::python
