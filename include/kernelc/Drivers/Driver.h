// A device as the runtime sees it: memory, loaded code and one in-order queue.
//
// Argument checks, views, variants, staging and grid splitting are all done before a driver is
// called, so ranges are valid and never empty. Calls on one driver, and the destruction of its
// objects, never overlap, but may come from any thread. Its objects go before it does, though maybe
// while queued work still uses them. Methods fail by throwing Error; destructors never do.

#pragma once

#include "kernelc/ABI/Error.h"
#include "kernelc/ABI/Options.h"

#include <atomic>
#include <chrono>
#include <memory>

namespace kernelc {

struct DeviceInfo {
  /// Fastest first. `Software` is the processor behind a GPU API or an interpreter.
  enum class Kind : std::uint8_t { DiscreteGPU, IntegratedGPU, Processor, Software };

  std::string description;
  Kind kind = Kind::Software;
  Capabilities capabilities;
  std::array<std::uint32_t, 3> maxGroups = {0xffffffff, 0xffffffff, 0xffffffff};
  std::uint64_t maxBindingBytes = std::uint64_t{1} << 60;
  /// Memory that a dispatch writes may appear in none of its other bindings.
  bool exclusiveWrites = false;
  /// It may, but not within the range of the written binding, which is wider than the view.
  bool exclusiveRanges = false;
};

struct Memory {
  virtual ~Memory() = default;

  /// A multiple of 256 where kernels take pointers that the host knows, else 0.
  std::uintptr_t address = 0;
};

struct Executable {
  virtual ~Executable() = default;
};

struct Recording {
  virtual ~Recording() = default;
};

struct Binding {
  Memory *memory;
  /// A multiple of the binding alignment.
  std::uint64_t offset;
  /// A multiple of 16 and never 0.
  std::uint64_t bytes;
  bool isWritten;
};

struct Dispatch {
  Executable *executable = nullptr;
  /// As the variant's layout lists them.
  std::span<const Binding> bindings;
  std::span<const std::uint32_t> words;
  std::array<std::uint32_t, 3> groups = {};
};

/// Offsets and sizes of transfers are any number of bytes. The two ranges do not overlap.
struct Copy {
  Memory *to = nullptr;
  std::uint64_t toOffset = 0;
  Memory *from = nullptr;
  std::uint64_t fromOffset = 0;
  std::uint64_t bytes = 0;
};

/// The byte at offset n of the memory becomes byte n % 4 of `pattern`, low byte first.
struct Fill {
  Memory *memory = nullptr;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
  std::uint32_t pattern = 0;
};

/// One step of a graph.
struct Command {
  enum class Kind : std::uint8_t { Dispatch, Copy, Fill };

  Kind kind = Kind::Dispatch;
  Dispatch dispatch;
  Copy copy;
  Fill fill;
};

class Driver {
public:
  virtual ~Driver() = default;

  /// Zeroed. `bytes` is a multiple of 16.
  virtual std::unique_ptr<Memory> allocate(std::uint64_t bytes) = 0;
  /// Has copied `data` when it returns.
  virtual void write(Memory &memory, std::uint64_t offset, const void *data,
                     std::uint64_t bytes) = 0;
  /// Waits, and reports failures as finish() does.
  virtual void read(Memory &memory, std::uint64_t offset, void *data, std::uint64_t bytes) = 0;
  virtual void copy(const Copy &copy) = 0;
  virtual void fill(const Fill &fill) = 0;

  /// The arguments outlive the result. Throws KC_ERROR_UNSUPPORTED if the driver refuses the code.
  virtual std::unique_ptr<Executable> load(const Signature &signature, const Variant &variant) = 0;
  virtual void dispatch(const Dispatch &dispatch) = 0;
  virtual void finish() = 0;

  /// By default the host's clock, around finish().
  virtual void startTimer();
  virtual double stopTimer();

  /// The commands, and all that they point to, outlive the result. By default nothing is prepared,
  /// and replay() queues them one by one.
  virtual std::unique_ptr<Recording> record(std::span<const Command> commands);
  virtual void replay(Recording &recording, std::span<const Command> commands);

  /// Whether a plain Memory with a caller's address can stand wherever an allocation can.
  virtual bool canBorrow() const { return false; }
  /// Refused by default.
  virtual void setStream(void *stream);
  /// Whether the caller is capturing that stream into a graph of its own. Work then runs only when
  /// the graph does, so nothing can be read, written or waited for. The driver keeps the memory and
  /// code of captured work for as long as the graph lives.
  virtual bool isCapturing() { return false; }
  /// While capturing, memory that only this graph will ever use. It may not be zeroed.
  virtual std::unique_ptr<Memory> allocateForCapture(std::uint64_t bytes) {
    return allocate(bytes);
  }

  /// Whether it and its objects still work in the child of a fork.
  virtual bool survivesFork() const { return false; }

  /// Set by the constructor. The runtime then removes the features that the options hide.
  DeviceInfo info;

private:
  std::chrono::steady_clock::time_point timerStart;
};

/// A driver whose memory is the host's and whose work is done when dispatch() returns.
class HostDriver : public Driver {
public:
  std::unique_ptr<Memory> allocate(std::uint64_t bytes) override;
  void write(Memory &memory, std::uint64_t offset, const void *data, std::uint64_t bytes) override;
  void read(Memory &memory, std::uint64_t offset, void *data, std::uint64_t bytes) override;
  void copy(const Copy &copy) override;
  void fill(const Fill &fill) override;
  void finish() override {}
  bool canBorrow() const override { return true; }
  bool survivesFork() const override { return true; }
};

/// A vendor's library starts threads, or opens the hardware, once for the process. A forked child
/// gets the library's memory without those, and its first call may wait for them for ever.
struct VendorLibrary {
  static constexpr unsigned kNotStarted = ~0U;

  /// Whether the handlers that it registers for `exit` may wait likewise.
  const bool hangsAtExitInChild;
  /// The process's count of forks when the library started.
  std::atomic<unsigned> forksAtStart = kNotStarted;
};

struct DriverFactory {
  /// "cuda".
  const char *name;
  /// Its devices, best first. With none, throws KC_ERROR_NO_DEVICE and the reason.
  std::vector<DeviceInfo> (*list)();
  /// Throws KC_ERROR_NO_DEVICE if list() would, or would be too short for `index`.
  std::unique_ptr<Driver> (*open)(unsigned index, const Options &options);
  /// Null for a driver that loads none.
  VendorLibrary *library = nullptr;
  /// Whether its devices are the host's processor, which an integrated GPU should beat.
  bool isProcessor = false;
};

extern const DriverFactory kCPUDriver, kCUDADriver, kOpenCLDriver, kVulkanDriver, kWasmDriver,
    kWebGLDriver, kWebGPUDriver;

} // namespace kernelc
