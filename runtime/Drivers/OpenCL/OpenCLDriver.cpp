// The `opencl` device. OpenCL keeps an object alive until the commands that use it have run, so
// nothing here waits before it releases.

#include "ABI/Support.h"
#include "Drivers/LocalMemory.h"
#include "OpenCLApi.h"
#include "System/System.h"
#include "kernelc/Drivers/Driver.h"
#include "kernelc/System/Interrupt.h"

#include <algorithm>
#include <map>
#include <mutex>

namespace kernelc {
namespace {

namespace cl = opencl;

const cl::Api &api() {
  static const cl::Api loaded = [] {
    SharedLibrary library({"libOpenCL.so.1", "libOpenCL.so"});
    cl::Api api;
#define KC_LOAD(result, name, ...) library.require(api.name, #name);
    KC_OPENCL_FUNCTIONS(KC_LOAD)
#undef KC_LOAD
    return api;
  }();
  return loaded;
}

void check(cl::Status status, std::string_view action) {
  switch (status) {
  case cl::kSuccess:
    return;
  case cl::kAllocationFailure:
  case cl::kOutOfHostMemory:
  case cl::kInvalidBufferSize:
    fail(KC_ERROR_OUT_OF_MEMORY, "opencl failed to {}: out of memory", {action});
  case cl::kInvalidWorkGroupSize:
    fail(KC_ERROR_UNSUPPORTED, "opencl failed to {}: its group is too large", {action});
  case cl::kOutOfResources:
    fail(KC_ERROR_DEVICE, "opencl failed to {}: the device is out of resources or lost", {action});
  default:
    fail(KC_ERROR_DEVICE, "opencl failed to {}: error {}", {action, status});
  }
}

template <class Handle, cl::Status (*cl::Api::*Release)(Handle)>
struct Releaser {
  void operator()(Handle handle) const { (api().*Release)(handle); }
};
template <class Handle, cl::Status (*cl::Api::*Release)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<Handle, Release>>;
using OwnedBuffer = Owned<cl::Buffer, &cl::Api::clReleaseMemObject>;
using OwnedEvent = Owned<cl::Event, &cl::Api::clReleaseEvent>;

/// Calls a function that returns a new object, and its status through a last parameter.
template <class Function, class... Arguments>
auto create(std::string_view action, Function function, Arguments... arguments) {
  cl::Status status = cl::kSuccess;
  auto handle = function(arguments..., &status);
  check(status, action);
  return handle;
}

template <class Function, class... Arguments>
std::string queryText(Function function, Arguments... arguments) {
  cl::Size size = 0;
  function(arguments..., 0, nullptr, &size);
  std::vector<char> text(size + 1);
  function(arguments..., size, text.data(), nullptr);
  return text.data();
}

/// Zero if the device does not know the name.
template <class T>
T query(cl::Device device, cl::Name name) {
  T value{};
  api().clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return value;
}

struct Candidate {
  cl::Device device;
  DeviceInfo info;
};

DeviceInfo describe(cl::Platform platform, cl::Device device) {
  auto text = [&](cl::Name name) { return queryText(api().clGetDeviceInfo, device, name); };
  std::string extensions = " " + text(cl::kExtensions) + " ";
  auto hasExtension = [&](const std::string &name) {
    return extensions.find(" " + name + " ") != std::string::npos;
  };

  DeviceInfo info;
  std::string platformName = queryText(api().clGetPlatformInfo, platform, cl::kPlatformName);
  info.description = format("{} ({})", {text(cl::kDeviceName), platformName});
  bool isGPU = query<cl::Flags>(device, cl::kDeviceType) & cl::kDeviceGPU;
  if (isGPU)
    info.kind = query<cl::Bool>(device, cl::kUnifiedMemory) ? DeviceInfo::Kind::IntegratedGPU
                                                            : DeviceInfo::Kind::DiscreteGPU;
  // NVIDIA passes these on to hardware with CUDA's limits, and size_t may have 32 bits.
  info.maxGroups = {1 << 21, 65535, 65535};
  // What a kernel writes through one sub-buffer may be in no other, nor in the whole buffer.
  info.exclusiveRanges = true;
  info.maxBindingBytes = query<std::uint64_t>(device, cl::kMaxAllocation);

  Capabilities &capabilities = info.capabilities;
  capabilities.target = "opencl";
  capabilities.features = {Feature::Int8, Feature::Int16, Feature::F16, Feature::NativeConvert};
  auto addIf = [&](bool condition, Feature feature) {
    if (condition)
      capabilities.features.insert(feature);
  };
  auto floats = query<cl::Flags>(device, cl::kSingleConfig);
  auto vendor = query<std::uint32_t>(device, cl::kVendorId);
  bool hasWideAtomics =
      hasExtension("cl_khr_int64_base_atomics") && hasExtension("cl_khr_int64_extended_atomics");
  addIf(text(cl::kProfile) == "FULL_PROFILE" || hasExtension("cles_khr_int64"), Feature::Int64);
  addIf(hasExtension("cl_khr_fp64"), Feature::F64);
  addIf(hasWideAtomics, Feature::AtomicI64);
  addIf(hasWideAtomics, Feature::SharedAtomicI64);
  addIf(floats & cl::kDenormals && floats & cl::kCorrectDivideAndSqrt, Feature::Ieee);
  addIf(floats & cl::kFusedMultiplyAdd, Feature::Fma);
  addIf(isGPU && hasCloseEstimates(vendor), Feature::CloseEstimates);
  // Their code is inline PTX, which only NVIDIA's compiler takes.
  addIf(isGPU && hasExtension("cl_nv_compiler_options"), Feature::Subgroups);
  addIf(isGPU && keepsGroupsRunning(vendor), Feature::ForwardProgress);
  // To make loops of work-items, PoCL copies all the code that follows a conditional barrier. That
  // takes exponential time, and can send every work-item the way that the first one goes.
  addIf(!isGPU && platformName == "Portable Computing Language", Feature::StraightBarriers);

  auto atMost = [](std::uint64_t value, std::uint32_t most) {
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(value, most));
  };
  cl::Size widest = query<std::array<cl::Size, 16>>(device, cl::kMaxWorkItemSizes)[0];
  capabilities.limits = {
      .groupSize = atMost(std::min(query<cl::Size>(device, cl::kMaxWorkGroupSize), widest), 1024),
      .sharedBytes = atMost(query<std::uint64_t>(device, cl::kLocalMemoryBytes), 1 << 20),
      // Each takes a pointer, a length and an offset.
      .buffers = atMost(query<cl::Size>(device, cl::kMaxParameterBytes) / 16, 256),
      .bindingAlignment = std::max(query<std::uint32_t>(device, cl::kBaseAlignmentBits) / 8, 128U)};
  return info;
}

void insertByKind(std::vector<Candidate> &list, Candidate candidate) {
  auto isSlower = [&](const Candidate &other) { return other.info.kind > candidate.info.kind; };
  auto place = std::ranges::find_if(list, isSlower);
  list.insert(place, std::move(candidate));
}

std::vector<Candidate> findDevices() {
  // Some drivers cannot be started from two threads at once.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);

  cl::Platform platforms[32];
  cl::Count platformCount = 0;
  if (api().clGetPlatformIDs(32, platforms, &platformCount) || platformCount == 0)
    fail(KC_ERROR_NO_DEVICE, "no OpenCL driver is installed");

  std::vector<Candidate> found;
  for (cl::Platform platform : std::span(platforms, std::min(platformCount, 32U))) {
    cl::Device devices[64];
    cl::Count count = 0;
    if (api().clGetDeviceIDs(platform, cl::kAllDevices, 64, devices, &count))
      continue;
    for (cl::Device device : std::span(devices, std::min(count, 64U)))
      if (query<cl::Bool>(device, cl::kAvailable) &&
          query<cl::Bool>(device, cl::kCompilerAvailable) &&
          queryText(api().clGetDeviceInfo, device, cl::kVersion) >= "OpenCL 1.2")
        insertByKind(found, {device, describe(platform, device)});
  }
  if (found.empty())
    fail(KC_ERROR_NO_DEVICE, "the OpenCL drivers have no device of version 1.2 or later");
  return found;
}

class DeviceMemory : public Memory {
public:
  DeviceMemory(cl::Buffer whole, std::uint64_t bytes) : whole(whole), bytes(bytes) {}

  cl::Buffer all() const { return whole.get(); }

  /// A kernel can be given only the start of a buffer, so other offsets need sub-buffers. One that
  /// is alone in its dispatch runs to the end, and so serves views of every length.
  cl::Buffer bind(const Binding &binding, bool isAlone) {
    if (isAlone && binding.offset == 0)
      return all();
    cl::Size region[] = {binding.offset, isAlone ? bytes - binding.offset : binding.bytes};
    OwnedBuffer &part = parts[{region[0], region[1]}];
    if (!part)
      part.reset(
          create("bind a view", api().clCreateSubBuffer, whole.get(), 0, cl::kRegion, region));
    return part.get();
  }

  void forgetPartsIfMany() {
    if (parts.size() > 1024)
      parts.clear();
  }

private:
  OwnedBuffer whole;
  std::uint64_t bytes;
  std::map<std::pair<std::uint64_t, std::uint64_t>, OwnedBuffer> parts;
};

cl::Buffer bufferOf(Memory &memory) { return static_cast<DeviceMemory &>(memory).all(); }

struct BuiltKernel : Executable {
  Owned<cl::Program, &cl::Api::clReleaseProgram> program;
  Owned<cl::Kernel, &cl::Api::clReleaseKernel> kernel;
  std::uint32_t threads = 0;
};

class OpenCLDriver final : public Driver {
public:
  explicit OpenCLDriver(Candidate chosen) : device(chosen.device) {
    info = std::move(chosen.info);
    context.reset(
        create("open the device", api().clCreateContext, nullptr, 1, &device, nullptr, nullptr));
    queue.reset(create("create a queue", api().clCreateCommandQueue, context.get(), device,
                       cl::kQueueProfiling));
  }

  ~OpenCLDriver() override { api().clFinish(queue.get()); }

  std::unique_ptr<Memory> allocate(std::uint64_t bytes) override {
    auto memory = std::make_unique<DeviceMemory>(create(format("allocate {} bytes", {bytes}),
                                                        api().clCreateBuffer, context.get(),
                                                        cl::kReadWrite, bytes, nullptr),
                                                 bytes);
    fill({memory.get(), 0, bytes, 0});
    return memory;
  }

  void write(Memory &memory, std::uint64_t offset, const void *data, std::uint64_t bytes) override {
    awaitQueuedWork();
    enqueue("write a buffer", api().clEnqueueWriteBuffer, bufferOf(memory), true, offset, bytes,
            data);
  }

  void read(Memory &memory, std::uint64_t offset, void *data, std::uint64_t bytes) override {
    // Waiting first would double the time of a short read. It cannot be queued straight into
    // `data`, which an interrupted caller frees.
    if (bytes <= readBack.size()) {
      enqueue("read a buffer", api().clEnqueueReadBuffer, bufferOf(memory), false, offset, bytes,
              readBack.data());
      finish();
      std::copy_n(readBack.data(), bytes, static_cast<std::byte *>(data));
      return;
    }
    awaitQueuedWork();
    enqueue("read a buffer", api().clEnqueueReadBuffer, bufferOf(memory), true, offset, bytes,
            data);
    pending = 0;
    finish();
  }

  void copy(const Copy &copy) override {
    enqueue("copy a buffer", api().clEnqueueCopyBuffer, bufferOf(*copy.from), bufferOf(*copy.to),
            copy.fromOffset, copy.toOffset, copy.bytes);
  }

  void fill(const Fill &fill) override {
    for (std::uint64_t at = fill.offset, end = at + fill.bytes; at < end;) {
      // Some drivers count a fill's bytes in 32 bits.
      std::uint64_t words = at % 4 ? 0 : std::min<std::uint64_t>((end - at) / 4, 1 << 28);
      std::uint32_t pattern = fill.pattern >> at % 4 * 8;
      std::uint64_t bytes = words ? words * 4 : 1;
      enqueue("fill a buffer", api().clEnqueueFillBuffer, bufferOf(*fill.memory), &pattern,
              words ? 4 : 1, at, bytes);
      at += bytes;
    }
  }

  std::unique_ptr<Executable> load(const Signature &signature, const Variant &variant) override {
    if (info.kind == DeviceInfo::Kind::Software)
      checkStack(signature, variant.layout.localBytes, variant.layout.threads);
    auto built = std::make_unique<BuiltKernel>();
    const char *source = variant.code.c_str();
    built->program.reset(create("load a kernel", api().clCreateProgramWithSource, context.get(), 1,
                                &source, nullptr));

    // Without -w, some drivers print their warnings.
    std::string flags = "-w";
    if (variant.needs(Feature::Ieee) ||
        (signature.mode != FloatMode::Fast &&
         query<cl::Flags>(device, cl::kSingleConfig) & cl::kCorrectDivideAndSqrt))
      flags += " -cl-fp32-correctly-rounded-divide-sqrt";
    if (api().clBuildProgram(built->program.get(), 1, &device, flags.c_str(), nullptr, nullptr))
      fail(KC_ERROR_INTERNAL, "opencl refused the code of '{}':\n{}",
           {signature.instance,
            queryText(api().clGetProgramBuildInfo, built->program.get(), device, cl::kBuildLog)});
    built->kernel.reset(create("find a kernel in its program", api().clCreateKernel,
                               built->program.get(), variant.entry.c_str()));
    built->threads = variant.layout.threads;
    return built;
  }

  void dispatch(const Dispatch &dispatch) override {
    auto &built = static_cast<BuiltKernel &>(*dispatch.executable);
    cl::Count index = 0;
    for (const Binding &binding : dispatch.bindings)
      static_cast<DeviceMemory *>(binding.memory)->forgetPartsIfMany();
    for (const Binding &binding : dispatch.bindings) {
      bool isAlone = std::ranges::count(dispatch.bindings, binding.memory, &Binding::memory) == 1;
      cl::Buffer buffer = static_cast<DeviceMemory *>(binding.memory)->bind(binding, isAlone);
      check(api().clSetKernelArg(built.kernel.get(), index++, sizeof(cl::Buffer), &buffer),
            "pass a buffer");
    }
    for (const std::uint32_t &word : dispatch.words)
      check(api().clSetKernelArg(built.kernel.get(), index++, sizeof word, &word), "pass a value");

    cl::Size local[] = {built.threads, 1, 1};
    cl::Size global[] = {local[0] * dispatch.groups[0], dispatch.groups[1], dispatch.groups[2]};
    enqueue("launch a kernel", api().clEnqueueNDRangeKernel, built.kernel.get(), 3, nullptr, global,
            local);
  }

  void finish() override {
    awaitQueuedWork();
    pending = 0;
    check(api().clFinish(queue.get()), "finish its work");
  }

  void startTimer() override {
    isTiming = true;
    firstTimed.reset();
    lastTimed.reset();
  }

  double stopTimer() override {
    isTiming = false;
    finish();
    if (!firstTimed)
      return 0;
    auto nanoseconds = [](const OwnedEvent &event, cl::Name name) {
      std::uint64_t time = 0;
      check(api().clGetEventProfilingInfo(event.get(), name, sizeof time, &time, nullptr),
            "read the timer");
      return time;
    };
    std::uint64_t end = nanoseconds(lastTimed ? lastTimed : firstTimed, cl::kCommandEnd);
    return static_cast<double>(end - nanoseconds(firstTimed, cl::kCommandStart)) * 1e-9;
  }

private:
  /// A driver's queue grows without bound if the host is the faster.
  static constexpr unsigned kMaxPending = 2048;

  /// OpenCL's own waits cannot be interrupted, so this goes before them. They report failures.
  void awaitQueuedWork() {
    if (pending == 0 || !thisThread().canBeInterrupted)
      return;
    cl::Event event = nullptr;
    check(api().clEnqueueMarkerWithWaitList(queue.get(), 0, nullptr, &event), "finish its work");
    OwnedEvent marker(event);
    check(api().clFlush(queue.get()), "finish its work");
    pollUntil([&] {
      // It counts down to 0 when the command is complete, and is negative for a failure.
      cl::Status progress = 0;
      api().clGetEventInfo(event, cl::kExecutionStatus, sizeof progress, &progress, nullptr);
      return progress <= 0;
    });
    pending = 0;
  }

  template <class Function, class... Arguments>
  void enqueue(std::string_view action, Function function, Arguments... arguments) {
    cl::Event event = nullptr;
    check(function(queue.get(), arguments..., 0, nullptr, isTiming ? &event : nullptr), action);
    if (event)
      (firstTimed ? lastTimed : firstTimed).reset(event);
    if (++pending >= kMaxPending)
      finish();
    else
      check(api().clFlush(queue.get()), action);
  }

  cl::Device device;
  Owned<cl::Context, &cl::Api::clReleaseContext> context;
  Owned<cl::Queue, &cl::Api::clReleaseCommandQueue> queue;
  std::vector<std::byte> readBack = std::vector<std::byte>(1 << 16);
  unsigned pending = 0;
  bool isTiming = false;
  OwnedEvent firstTimed;
  OwnedEvent lastTimed;
};

std::vector<DeviceInfo> list() {
  std::vector<DeviceInfo> devices;
  for (Candidate &candidate : findDevices())
    devices.push_back(std::move(candidate.info));
  return devices;
}

std::unique_ptr<Driver> open(unsigned index, const Options &) {
  std::vector<Candidate> devices = findDevices();
  checkDeviceIndex(index, devices.size());
  return std::make_unique<OpenCLDriver>(std::move(devices[index]));
}

} // namespace

static constinit VendorLibrary vendorLibrary{.hangsAtExitInChild = true};

const DriverFactory kOpenCLDriver = {"opencl", list, open, &vendorLibrary};

} // namespace kernelc
