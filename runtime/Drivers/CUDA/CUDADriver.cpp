// The `cuda` device. It works in the primary context, which the CUDA runtime and so PyTorch use
// too, and leaves each thread's current context as it found it.

#include "ABI/Names.h"
#include "Memory.h"
#include "TensorMaps.h"
#include "kernelc/System/Interrupt.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace kernelc {
namespace {

constexpr unsigned kOldestArch = 61;
constexpr unsigned kFirstMatrixArch = 80;
constexpr unsigned kWarpgroupArch = 90;
/// CUDA 12.3, from which a captured launch may start early.
constexpr int kFirstOverlapInGraphs = 12030;
constexpr std::uint32_t kLocalLimit = 512 * 1024;
constexpr std::uint32_t kStaticSharedLimit = 48 * 1024;

using cuda::api;
using cuda::check;
using cuda::Owned;
using cuda::OwnedEvent;
using cuda::Queue;

/// A handle that is destroyed once neither queued work nor a caller's graph uses it.
template <class Handle, cuda::Result (*cuda::Api::*Destroy)(Handle)>
class Queued {
public:
  explicit Queued(Queue &queue)
      : owned(std::make_shared<Owned<Handle, Destroy>>(queue.context)), queue(queue) {}
  Queued(const Queued &) = delete;
  Queued &operator=(const Queued &) = delete;
  ~Queued() { queue.retire(std::move(owned)); }

  Handle &handle() const { return owned->handle; }

  std::shared_ptr<Owned<Handle, Destroy>> owned;

private:
  Queue &queue;
};

struct LoadedFunction : Executable {
  LoadedFunction(Queue &queue, const Layout &layout)
      : module(queue), hasLog(std::ranges::count(layout.bindings, Layout::kLogBinding)),
        tensors(layout) {}

  cuda::LaunchConfig configure(std::array<std::uint32_t, 3> groups, bool inPairs,
                               cuda::Stream stream) const {
    static constexpr cuda::LaunchAttribute kAttributes[] = {cuda::kInPairs, cuda::kStartEarly};
    return {{groups[0], groups[1], groups[2]},
            {threads, 1, 1},
            dynamicSharedBytes,
            stream,
            &kAttributes[inPairs ? 0 : 1],
            unsigned(inPairs) + unsigned(startsEarly)};
  }

  Queued<cuda::Module, &cuda::Api::cuModuleUnload> module;
  bool hasLog;
  bool startsEarly = false;
  cuda::Function function = nullptr;
  std::uint32_t threads = 0;
  std::uint32_t dynamicSharedBytes = 0;
  /// The most groups to start in the first dimension.
  std::uint32_t maxGroups = UINT32_MAX;
  /// The same in clusters of two, or 0.
  std::uint32_t maxPairedGroups = 0;
  cuda::TensorMaps tensors;
  /// The pointers, then the words, each in the low bytes of an entry.
  std::vector<std::uint64_t> values;
  std::vector<void *> parameters;
};

struct InstantiatedGraph : Recording {
  explicit InstantiatedGraph(Queue &queue) : graph(queue) {}

  Queued<cuda::GraphExec, &cuda::Api::cuGraphExecDestroy> graph;
};

cuda::Ordinal deviceAt(unsigned index) {
  cuda::Ordinal device = 0;
  check(api().cuDeviceGet(&device, static_cast<int>(index)), "find the device");
  return device;
}

unsigned deviceCount() {
  int count = 0;
  check(api().cuDeviceGetCount(&count), "count its devices");
  if (count == 0)
    fail(KC_ERROR_NO_DEVICE, "the CUDA driver has no devices");
  return count;
}

int driverVersion() {
  int version = 0;
  check(api().cuDriverGetVersion(&version), "query the driver");
  return version;
}

/// `arch` may name an older architecture for the device to stand for.
DeviceInfo describe(cuda::Ordinal device, std::string_view arch) {
  auto attribute = [&](int which) {
    int value = 0;
    check(api().cuDeviceGetAttribute(&value, which, device), "query the device");
    return static_cast<std::uint32_t>(value);
  };
  char name[256] = {};
  check(api().cuDeviceGetName(name, sizeof name - 1, device), "query the device");
  unsigned present = attribute(cuda::kComputeMajor) * 10 + attribute(cuda::kComputeMinor);
  unsigned asked = computeCapabilityOf(arch);
  unsigned level = asked ? asked : present;
  if (level > present)
    fail(KC_ERROR_UNSUPPORTED, "{} is sm_{}, and cannot stand for {}", {name, present, arch});

  DeviceInfo info{.description = name,
                  .kind = attribute(cuda::kIntegrated) ? DeviceInfo::Kind::IntegratedGPU
                                                       : DeviceInfo::Kind::DiscreteGPU};
  Capabilities &capabilities = info.capabilities;
  capabilities.target = "ptx";
  capabilities.arch = asked ? std::string(arch) : format("sm_{}", {level});
  capabilities.features = {Feature::Int8,          Feature::Int16,        Feature::Int64,
                           Feature::F16,           Feature::F64,          Feature::NativeConvert,
                           Feature::Subgroups,     Feature::AtomicI64,    Feature::SharedAtomicI64,
                           Feature::AtomicAddF32,  Feature::AtomicAddF64, Feature::Ieee,
                           Feature::Fma,           Feature::Dot4,         Feature::ForwardProgress,
                           Feature::CloseEstimates};
  for (auto [feature, firstVersion] :
       {std::pair{Feature::Ptx81, 12010}, std::pair{Feature::Ptx84, 12040}})
    if (driverVersion() >= firstVersion)
      capabilities.features.insert(feature);
  if (level >= kFirstMatrixArch)
    capabilities.features.insert(Feature::Matrix);
  if (level == kWarpgroupArch && present == kWarpgroupArch && api().cuTensorMapEncodeTiled)
    capabilities.features.insert(Feature::MatrixWarpgroup);
  capabilities.limits = {.groupSize = attribute(cuda::kMaxThreadsPerBlock),
                         .sharedBytes = std::max(attribute(cuda::kMaxSharedPerBlock),
                                                 attribute(cuda::kMaxSharedPerBlockOptIn)),
                         .buffers = 256,
                         .bindingAlignment = 16};
  for (int d = 0; d < 3; ++d)
    info.maxGroups[d] = attribute(cuda::kMaxGridDimX + d);
  return info;
}

class CUDADriver final : public Driver {
public:
  CUDADriver(cuda::Ordinal device, DeviceInfo description) : queue(device) {
    info = std::move(description);
    Queue::Use use(queue);
    check(cu.cuEventCreate(&start.handle, 0), "create an event");
    check(cu.cuEventCreate(&stop.handle, 0), "create an event");
  }

  std::unique_ptr<Memory> allocate(std::uint64_t bytes) override {
    Queue::Use use(queue);
    std::unique_ptr<Memory> memory = pool.take(bytes);
    fill({memory.get(), 0, bytes, 0});
    return memory;
  }

  void write(Memory &memory, std::uint64_t offset, const void *data, std::uint64_t bytes) override {
    Queue::Use use(queue);
    prepareTransfer("write a buffer");
    check(cu.cuMemcpyHtoDAsync_v2(memory.address + offset, data, bytes, queue.stream),
          "write a buffer");
    // Pinned memory would still be read after the call.
    finishTransfer();
  }

  void read(Memory &memory, std::uint64_t offset, void *data, std::uint64_t bytes) override {
    Queue::Use use(queue);
    prepareTransfer("read a buffer");
    check(cu.cuMemcpyDtoHAsync_v2(data, memory.address + offset, bytes, queue.stream),
          "read a buffer");
    finishTransfer();
  }

  void copy(const Copy &copy) override {
    Queue::Use use(queue);
    if (std::shared_ptr<cuda::Capture> capture = queue.capture()) {
      keep(*capture, *copy.to);
      keep(*capture, *copy.from);
    }
    check(cu.cuMemcpyDtoDAsync_v2(copy.to->address + copy.toOffset,
                                  copy.from->address + copy.fromOffset, copy.bytes, queue.stream),
          "copy a buffer");
  }

  void fill(const Fill &fill) override {
    Queue::Use use(queue);
    if (std::shared_ptr<cuda::Capture> capture = queue.capture())
      keep(*capture, *fill.memory);
    bool isOneByte = fill.pattern == std::rotr(fill.pattern, 8);
    cuda::Pointer at = fill.memory->address + fill.offset;
    for (cuda::Pointer end = at + fill.bytes; at < end;) {
      if (!isOneByte && at % 4 == 0 && end - at >= 4) {
        check(cu.cuMemsetD32Async(at, fill.pattern, (end - at) / 4, queue.stream), "fill a buffer");
        at = end - end % 4;
      } else {
        std::size_t count = isOneByte ? end - at : 1;
        check(cu.cuMemsetD8Async(at, fill.pattern >> at % 4 * 8, count, queue.stream),
              "fill a buffer");
        at += count;
      }
    }
  }

  std::unique_ptr<Executable> load(const Signature &signature, const Variant &variant) override {
    if (variant.layout.localBytes > kLocalLimit)
      fail(KC_ERROR_UNSUPPORTED, "'{}' has {} bytes of local arrays, and cuda's limit is {}",
           {signature.instance, variant.layout.localBytes, kLocalLimit});
    Queue::Use use(queue);
    cuda::OutsideCapture outside;
    auto loaded = std::make_unique<LoadedFunction>(queue, variant.layout);
    loaded->module.handle() = loadModule(signature, variant.code);
    check(cu.cuModuleGetFunction(&loaded->function, loaded->module.handle(), variant.entry.c_str()),
          "find a kernel in its module");

    const Layout &layout = variant.layout;
    int maxThreads = 0;
    check(cu.cuFuncGetAttribute(&maxThreads, cuda::kFunctionMaxThreads, loaded->function),
          "query a kernel");
    if (std::cmp_greater(layout.threads, maxThreads))
      fail(KC_ERROR_UNSUPPORTED, "'{}' has groups of {}, but its registers limit them to {} on {}",
           {signature.instance, layout.threads, maxThreads, info.description});
    loaded->threads = layout.threads;
    if (layout.sharedBytes > kStaticSharedLimit) {
      loaded->dynamicSharedBytes = layout.sharedBytes;
      check(cu.cuFuncSetAttribute(loaded->function, cuda::kFunctionMaxDynamicShared,
                                  static_cast<int>(layout.sharedBytes)),
            "reserve shared memory");
    }
    loaded->values.resize(layout.bindings.size() + layout.words.size());
    for (std::uint64_t &value : loaded->values)
      loaded->parameters.push_back(&value);
    for (cuda::TensorMapBytes &map : loaded->tensors.parameters())
      loaded->parameters.push_back(&map);
    if (layout.isPersistent)
      loaded->maxGroups = residentGroups(*loaded);
    if (layout.isPersistent && layout.canPair) {
      int pairs = 0;
      cuda::LaunchConfig config = loaded->configure({2, 1, 1}, /*inPairs=*/true, queue.stream);
      check(cu.cuOccupancyMaxActiveClusters(&pairs, loaded->function, &config), "query a kernel");
      loaded->maxPairedGroups = 2 * pairs;
    }
    loaded->startsEarly = layout.startsEarly && driverVersion() >= kFirstOverlapInGraphs;
    return loaded;
  }

  void dispatch(const Dispatch &dispatch) override {
    auto &loaded = static_cast<LoadedFunction &>(*dispatch.executable);
    std::uint64_t *value = loaded.values.data();
    for (const Binding &binding : dispatch.bindings)
      *value++ = binding.memory->address + binding.offset;
    std::ranges::copy(dispatch.words, value);

    Queue::Use use(queue);
    if (std::shared_ptr<cuda::Capture> capture = queue.capture()) {
      if (loaded.hasLog)
        queue.refuseInCapture("launch a kernel that prints or asserts");
      capture->resources.insert(loaded.module.owned);
      for (const Binding &binding : dispatch.bindings)
        keep(*capture, *binding.memory);
    }
    if (!loaded.tensors.parameters().empty())
      check(loaded.tensors.encode(cu, dispatch), "describe a matrix to the copy engine");
    auto [x, y, z] = dispatch.groups;
    bool inPairs = loaded.maxPairedGroups != 0 && x % 2 == 0;
    x = std::min(x, inPairs ? loaded.maxPairedGroups : loaded.maxGroups);
    if (inPairs || loaded.startsEarly) {
      cuda::LaunchConfig config = loaded.configure({x, y, z}, inPairs, queue.stream);
      return check(cu.cuLaunchKernelEx(&config, loaded.function, loaded.parameters.data(), nullptr),
                   "launch a kernel");
    }
    check(cu.cuLaunchKernel(loaded.function, x, y, z, loaded.threads, 1, 1,
                            loaded.dynamicSharedBytes, queue.stream, loaded.parameters.data(),
                            nullptr),
          "launch a kernel");
  }

  void finish() override {
    Queue::Use use(queue);
    queue.refuseInCapture("wait for the device");
    queue.finish();
    cuda::freeEndedCaptures();
  }

  void startTimer() override {
    Queue::Use use(queue);
    queue.refuseInCapture("time the device");
    check(cu.cuEventRecord(start.handle, queue.stream), "start the timer");
  }

  double stopTimer() override {
    Queue::Use use(queue);
    queue.refuseInCapture("time the device");
    float milliseconds = 0;
    check(cu.cuEventRecord(stop.handle, queue.stream), "stop the timer");
    queue.finish();
    check(cu.cuEventElapsedTime(&milliseconds, start.handle, stop.handle), "read the timer");
    return milliseconds * 1e-3;
  }

  std::unique_ptr<Recording> record(std::span<const Command> commands) override {
    Queue::Use use(queue);
    cuda::OutsideCapture outside;
    auto result = std::make_unique<InstantiatedGraph>(queue);
    // The default stream cannot be captured, and the caller's is not ours to capture.
    Owned<cuda::Stream, &cuda::Api::cuStreamDestroy_v2> capture(queue.context);
    Owned<cuda::Graph, &cuda::Api::cuGraphDestroy> graph(queue.context);
    check(cu.cuStreamCreate(&capture.handle, cuda::kStreamNonBlocking), "create a stream");
    check(cu.cuStreamBeginCapture_v2(capture.handle, cuda::kCaptureRelaxed), "record a graph");

    cuda::Stream usual = std::exchange(queue.stream, capture.handle);
    queue.isOwnCapture = true;
    auto endCapture = [&] {
      queue.isOwnCapture = false;
      queue.stream = usual;
      return cu.cuStreamEndCapture(capture.handle, &graph.handle);
    };
    try {
      Driver::replay(*result, commands);
    } catch (...) {
      endCapture();
      throw;
    }
    check(endCapture(), "record a graph");
    check(cu.cuGraphInstantiateWithFlags(&result->graph.handle(), graph.handle, 0),
          "build a graph");
    return result;
  }

  void replay(Recording &recording, std::span<const Command> commands) override {
    Queue::Use use(queue);
    // The caller's graph must learn what each step uses.
    if (queue.isCapturing())
      return Driver::replay(recording, commands);
    check(
        cu.cuGraphLaunch(static_cast<InstantiatedGraph &>(recording).graph.handle(), queue.stream),
        "launch a graph");
  }

  bool canBorrow() const override { return true; }

  void setStream(void *handle) override {
    bool isLegacy = reinterpret_cast<std::uintptr_t>(handle) == cuda::kLegacyStream;
    queue.moveTo(isLegacy ? nullptr : static_cast<cuda::Stream>(handle));
  }

  bool isCapturing() override {
    if (!queue.stream)
      return false;
    cuda::ContextScope scope(*queue.context);
    return queue.isCapturing();
  }

  std::unique_ptr<Memory> allocateForCapture(std::uint64_t bytes) override {
    Queue::Use use(queue);
    std::shared_ptr<cuda::Capture> capture = queue.capture();
    return capture ? pool.takeScratch(capture, bytes) : allocate(bytes);
  }

private:
  std::uint32_t residentGroups(const LoadedFunction &loaded) const {
    int each = 0;
    int multiprocessors = 0;
    check(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(
              &each, loaded.function, static_cast<int>(loaded.threads), loaded.dynamicSharedBytes),
          "query a kernel");
    check(cu.cuDeviceGetAttribute(&multiprocessors, cuda::kMultiprocessors, queue.context->device),
          "query the device");
    return std::max(each, 1) * multiprocessors;
  }

  /// A copy to or from the host waits for the stream inside CUDA, where nothing can interrupt it.
  void prepareTransfer(const char *action) {
    queue.refuseInCapture(action);
    if (thisThread().canBeInterrupted)
      queue.finish();
  }

  /// Not interrupted, since the copy uses the caller's memory until it ends.
  void finishTransfer() {
    cuda::OutsideCapture outside;
    check(cu.cuStreamSynchronize(queue.stream), "finish its work");
  }

  cuda::Module loadModule(const Signature &signature, const std::string &ptx) const {
    char log[4096] = {};
    int options[] = {cuda::kJitErrorLog, cuda::kJitErrorLogBytes};
    void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
    cuda::Module module = nullptr;
    cuda::Result result = cu.cuModuleLoadDataEx(&module, ptx.c_str(), 2, options, values);
    // Results from 200 to 299 are about the code; others are about the device.
    bool isTooNew = result == cuda::kUnsupportedPTXVersion || result == cuda::kNoBinaryForGPU;
    if (result / 100 == 2)
      fail(isTooNew ? KC_ERROR_UNSUPPORTED : KC_ERROR_INTERNAL,
           "cuda refused the code of '{}': {}{}{}",
           {signature.instance, cuda::describeResult(result), *log ? "\n" : "", log});
    check(result, "load a kernel");
    return module;
  }

  const cuda::Api &cu = api();
  Queue queue;
  cuda::MemoryPool pool{queue};
  OwnedEvent start{queue.context};
  OwnedEvent stop{queue.context};
};

std::vector<DeviceInfo> list() {
  std::vector<DeviceInfo> devices;
  for (unsigned index = 0, count = deviceCount(); index < count; ++index)
    devices.push_back(describe(deviceAt(index), ""));
  return devices;
}

/// The numbers are CUDA's own, so that "cuda:1" is what PyTorch calls so.
std::unique_ptr<Driver> open(unsigned index, const Options &options) {
  checkDeviceIndex(index, deviceCount());
  cuda::Ordinal device = deviceAt(index);
  DeviceInfo info = describe(device, options.arch);
  if (computeCapabilityOf(info.capabilities.arch) < kOldestArch)
    fail(KC_ERROR_UNSUPPORTED, "kernelc needs sm_{} or later, not {}",
         {kOldestArch, info.capabilities.arch});
  return std::make_unique<CUDADriver>(device, std::move(info));
}

} // namespace

static constinit VendorLibrary vendorLibrary{.hangsAtExitInChild = false};

const DriverFactory kCUDADriver = {"cuda", list, open, &vendorLibrary};

} // namespace kernelc
