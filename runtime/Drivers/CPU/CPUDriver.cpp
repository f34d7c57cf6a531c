// The `cpu` device: native code on a thread pool, in which the calling thread works too.

#include "ABI/Support.h"
#include "ObjectLoader.h"
#include "Processor.h"
#include "ThreadPool.h"

#include <algorithm>
#include <utility>

namespace kernelc {
namespace {

struct NativeCode : Executable {
  using Entry = void(void *const *bindings, const std::uint32_t *words, std::uint32_t xBegin,
                     std::uint32_t xEnd, std::uint32_t y, std::uint32_t z, void *scratch);

  LoadedObject object;
  /// From its latest launch outside a graph.
  double secondsPerGroup = 0;
};

/// The workers' scratch memory, which grows to suit the most demanding kernel.
struct Scratch {
  HostMemory memory;
  std::size_t stride = 0;
};

class DispatchTask final : public Task {
public:
  explicit DispatchTask(const Scratch &scratch) : scratch(scratch) {}

  void assign(const Dispatch &dispatch) {
    auto &code = static_cast<NativeCode &>(*dispatch.executable);
    entry = reinterpret_cast<NativeCode::Entry *>(code.object.entry);
    words = dispatch.words.data();
    groups = dispatch.groups;
    if (__builtin_mul_overflow(std::uint64_t{groups[0]} * groups[1], groups[2], &units))
      fail(KC_ERROR_UNSUPPORTED, "a launch on cpu must have fewer than 2^64 groups");
    pointers.clear();
    for (const Binding &binding : dispatch.bindings)
      pointers.push_back(reinterpret_cast<void *>(binding.memory->address + binding.offset));
  }

  // Generated code has no type signature for the sanitizer to read.
  [[clang::no_sanitize("function")]] void run(std::uint64_t begin, std::uint64_t end,
                                              unsigned worker) const override {
    while (begin < end) {
      std::uint64_t row = begin / groups[0];
      std::uint32_t x = begin % groups[0];
      std::uint32_t count = std::min<std::uint64_t>(groups[0] - x, end - begin);
      entry(pointers.data(), words, x, x + count, row % groups[1], row / groups[1],
            scratch.memory.data() + worker * scratch.stride);
      begin += count;
    }
  }

private:
  const Scratch &scratch;
  NativeCode::Entry *entry = nullptr;
  std::vector<void *> pointers;
  const std::uint32_t *words = nullptr;
  std::array<std::uint32_t, 3> groups = {};
};

/// One core cannot use all of the memory's bandwidth.
class TransferTask final : public Task {
public:
  TransferTask(HostDriver &driver, const Command &command) : driver(driver), command(command) {
    bytes = command.kind == Command::Kind::Copy ? command.copy.bytes : command.fill.bytes;
    units = divideUp(bytes, kUnitBytes);
  }

  void run(std::uint64_t begin, std::uint64_t end, unsigned) const override {
    std::uint64_t skip = begin * kUnitBytes;
    std::uint64_t count = std::min(end * kUnitBytes, bytes) - skip;
    const Copy &copy = command.copy;
    const Fill &fill = command.fill;
    if (command.kind == Command::Kind::Copy)
      driver.HostDriver::copy(
          {copy.to, copy.toOffset + skip, copy.from, copy.fromOffset + skip, count});
    else
      driver.HostDriver::fill({fill.memory, fill.offset + skip, count, fill.pattern});
  }

private:
  static constexpr std::uint64_t kUnitBytes = 1 << 20;

  HostDriver &driver;
  Command command;
  std::uint64_t bytes;
};

struct TaskList : Recording {
  std::vector<std::unique_ptr<Task>> owned;
  std::vector<Task *> tasks;
};

DeviceInfo describe(const Options &options, unsigned threads) {
  DeviceInfo info = describeProcessor(options.arch);
  info.description += format(threads == 1 ? ", {} thread" : ", {} threads", {threads});
  return info;
}

class CPUDriver final : public HostDriver {
public:
  explicit CPUDriver(const Options &options)
      : threads(options.threads ? options.threads : availableCores()) {
    info = describe(options, threads);
  }

  ~CPUDriver() override { abandonPoolAfterFork(); }

  std::unique_ptr<Executable> load(const Signature &, const Variant &variant) override {
    auto code = std::make_unique<NativeCode>();
    code->object = loadObject(variant.code, variant.entry);
    // Two cache lines apart, which is what processors fetch together.
    std::size_t stride = roundUp(variant.layout.sharedBytes, 128);
    if (stride > scratch.stride)
      scratch = {HostMemory(stride * threads), stride};
    return code;
  }

  void dispatch(const Dispatch &dispatch) override {
    double &estimate = static_cast<NativeCode &>(*dispatch.executable).secondsPerGroup;
    immediate.assign(dispatch);
    immediate.secondsPerUnit = estimate;
    runOne(immediate);
    estimate = immediate.secondsPerUnit;
  }

  void copy(const Copy &copy) override {
    TransferTask task(*this, {.kind = Command::Kind::Copy, .copy = copy});
    runOne(task);
  }

  void fill(const Fill &fill) override {
    TransferTask task(*this, {.kind = Command::Kind::Fill, .fill = fill});
    runOne(task);
  }

  std::unique_ptr<Recording> record(std::span<const Command> commands) override {
    auto list = std::make_unique<TaskList>();
    for (const Command &command : commands) {
      if (command.kind == Command::Kind::Dispatch) {
        auto task = std::make_unique<DispatchTask>(scratch);
        task->assign(command.dispatch);
        list->owned.push_back(std::move(task));
      } else {
        list->owned.push_back(std::make_unique<TransferTask>(*this, command));
      }
      list->tasks.push_back(list->owned.back().get());
    }
    return list;
  }

  void replay(Recording &recording, std::span<const Command>) override {
    run(static_cast<TaskList &>(recording).tasks);
  }

private:
  /// The child of a fork has none of the workers, so it can neither wake nor join them.
  void abandonPoolAfterFork() {
    if (std::exchange(forks, forkCount()) != forkCount())
      std::ignore = pool.release();
  }

  void run(std::span<Task *const> tasks) {
    abandonPoolAfterFork();
    if (!pool)
      pool = std::make_unique<ThreadPool>(threads);
    pool->run(tasks);
  }

  void runOne(Task &task) { run(std::array{&task}); }

  unsigned threads;
  unsigned forks = forkCount();
  Scratch scratch;
  DispatchTask immediate{scratch};
  std::unique_ptr<ThreadPool> pool;
};

} // namespace

const DriverFactory kCPUDriver = {
    .name = "cpu",
    .list = [] { return std::vector{describe({}, availableCores())}; },
    .open = [](unsigned index, const Options &options) -> std::unique_ptr<Driver> {
      checkDeviceIndex(index, 1);
      return std::make_unique<CPUDriver>(options);
    },
    .isProcessor = true,
};

} // namespace kernelc
