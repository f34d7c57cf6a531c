// A stand-in for libcuda.so.1, whose one device is a simulated sm_90. Every call finishes before it
// returns, and calls take turns. docs/internals/tiles.md says what it can show.

#include "Api.h"
#include "Kernel.h"
#include "Memory.h"
#include "Streams.h"
#include "TensorMap.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>

using namespace simulator;

namespace {

struct LaunchConfig {
  unsigned blocks[3], threads[3], sharedBytes;
  StreamHandle stream;
  const struct Attribute {
    alignas(8) unsigned id;
    alignas(8) unsigned value[16];
  } *attributes;
  unsigned attributeCount;

  unsigned find(unsigned id, unsigned otherwise) const {
    std::span all(attributes, attributeCount);
    auto found = std::ranges::find(all, id, &Attribute::id);
    return found != all.end() ? found->value[0] : otherwise;
  }
};

void *hostPointer(Pointer address) { return reinterpret_cast<void *>(address); }

Result copy(StreamHandle stream, void *to, const void *from, std::size_t bytes) {
  return attempt(kInvalidValue, [&] {
    enqueue(stream, {reinterpret_cast<Pointer>(to), reinterpret_cast<Pointer>(from)},
            [=] { std::memmove(to, from, bytes); });
  });
}

template <class T>
Result fill(StreamHandle stream, Pointer address, T value, std::size_t count) {
  return attempt(kInvalidValue, [&] {
    enqueue(stream, {address}, [=] { std::fill_n(reinterpret_cast<T *>(address), count, value); });
  });
}

using Module = std::shared_ptr<const Kernel>;

/// A graph keeps a copy of the parameters, but not the module.
void launch(StreamHandle stream, const Module &module, Kernel::Launch shape) {
  std::vector<std::string> values;
  std::vector<Pointer> addresses;
  for (const Program::Parameter &parameter : module->program.parameters) {
    const char *value = static_cast<const char *>(shape.parameters[values.size()]);
    values.emplace_back(value, parameter.bytes);
    if (parameter.bytes == sizeof(Pointer))
      std::memcpy(&addresses.emplace_back(), value, sizeof(Pointer));
  }
  enqueue(stream, addresses, [=, code = std::weak_ptr(module)]() mutable {
    if (code.expired())
      throw Fault("a graph launches a kernel whose module has been unloaded");
    std::vector<void *> parameters;
    parameters.reserve(values.size());
    for (std::string &value : values)
      parameters.push_back(value.data());
    shape.parameters = parameters.data();
    code.lock()->run(shape);
  });
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

#define NOTHING_TO_DO(name)                                                                        \
  Result name() { return 0; }
NOTHING_TO_DO(cuInit)
NOTHING_TO_DO(cuDevicePrimaryCtxRetain)
NOTHING_TO_DO(cuDevicePrimaryCtxRelease_v2)
NOTHING_TO_DO(cuCtxGetCurrent)
NOTHING_TO_DO(cuCtxPushCurrent_v2)
NOTHING_TO_DO(cuCtxPopCurrent_v2)
NOTHING_TO_DO(cuFuncSetAttribute)

Result cuGetErrorName(Result, const char **name) { return give(name, "simulated"); }
Result cuGetErrorString(Result, const char **text) { return give(text, lastFault.c_str()); }

/// $SIMULATED_CUDA_VERSION stands for an older driver: 12000 for CUDA 12.0.
Result cuDriverGetVersion(int *version) {
  const char *chosen = std::getenv("SIMULATED_CUDA_VERSION");
  return give(version, chosen ? std::stoi(chosen) : 13000);
}

Result cuDeviceGetCount(int *count) { return give(count, 1); }
Result cuDeviceGet(int *device, int) { return give(device, 0); }

Result cuDeviceGetName(char *name, int size, int) {
  std::strncpy(name, "PTX simulator", size);
  return 0;
}

/// An H100's, but two multiprocessors are few enough that a persistent block runs several groups.
Result cuDeviceGetAttribute(int *value, int attribute, int) {
  static const std::map<int, int> values = {{1, 1024},  {5, INT32_MAX}, {6, 65535}, {7, 65535},
                                            {8, 49152}, {16, 2},        {18, 0},    {75, 9},
                                            {76, 0},    {97, 232448}};
  return attempt(kInvalidValue, [&] { *value = values.at(attribute); });
}

Result cuFuncGetAttribute(int *maxThreads) { return give(maxThreads, 1024); }
Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { return give(blocks, 1); }
Result cuOccupancyMaxActiveClusters(int *clusters) { return give(clusters, 1); }

Result cuMemAlloc_v2(Pointer *address, std::size_t bytes) {
  return attempt(kInvalidValue, [&] {
    refuseDuringCapture("cuMemAlloc");
    *address = allocate(bytes);
    watchMemory(*address, bytes);
  });
}

Result cuMemFree_v2(Pointer address) {
  return attempt(kInvalidValue, [&] {
    refuseDuringCapture("cuMemFree");
    forgetMemory(address);
    release(address);
  });
}

Result cuMemcpyHtoDAsync_v2(Pointer to, const void *from, std::size_t bytes, StreamHandle stream) {
  return copy(stream, hostPointer(to), from, bytes);
}
Result cuMemcpyDtoHAsync_v2(void *to, Pointer from, std::size_t bytes, StreamHandle stream) {
  return copy(stream, to, hostPointer(from), bytes);
}
Result cuMemcpyDtoDAsync_v2(Pointer to, Pointer from, std::size_t bytes, StreamHandle stream) {
  return copy(stream, hostPointer(to), hostPointer(from), bytes);
}
Result cuMemsetD8Async(Pointer to, std::uint8_t value, std::size_t count, StreamHandle stream) {
  return fill(stream, to, value, count);
}
Result cuMemsetD32Async(Pointer to, std::uint32_t value, std::size_t count, StreamHandle stream) {
  return fill(stream, to, value, count);
}

Result cuModuleLoadDataEx(Module **module, const char *text) {
  return attempt(kInvalidPtx, [&] { *module = new Module(std::make_shared<Kernel>(text)); });
}

Result cuModuleUnload(Module *module) {
  return attempt(kInvalidValue, [&] {
    refuseDuringCapture("cuModuleUnload");
    delete module;
  });
}

Result cuModuleGetFunction(Module **function, Module *module) { return give(function, module); }

Result cuTensorMapEncodeTiled(TensorMap *map, int type, unsigned rank, Pointer address,
                              const std::uint64_t *sizes, const std::uint64_t *strides,
                              const std::uint32_t *box, const std::uint32_t *, int, int swizzle) {
  return attempt(kInvalidValue, [&] {
    if (rank > TensorMap::kMaxRank || swizzle > 3)
      throw Fault("this tensor map is not valid");
    if (rank < 2 || type > 2 || swizzle < 1)
      throw Fault("the simulator needs a swizzled tensor map of integers, of rank 2 to 5");
    *map = {.address = address, .rank = rank, .elementBytes = 1U << type};
    bool isValid = address % kChunkBytes == 0 && address >> 57 == 0 &&
                   box[0] * map->elementBytes == 16U << swizzle;
    for (unsigned axis = 0; axis < rank; ++axis) {
      map->axes[axis] = {axis == 0 ? map->elementBytes : strides[axis - 1],
                         std::uint32_t(sizes[axis] - 1), box[axis]};
      isValid &=
          (sizes[axis] - 1) >> 32 == 0 && box[axis] - 1 < 256 &&
          (axis == 0 || (strides[axis - 1] % kChunkBytes == 0 && strides[axis - 1] >> 40 == 0));
    }
    if (!isValid)
      throw Fault("this tensor map is not valid");
  });
}

Result cuLaunchKernel(const Module *kernel, unsigned x, unsigned y, unsigned z, unsigned threads,
                      unsigned threadsY, unsigned threadsZ, unsigned sharedBytes,
                      StreamHandle stream, void **parameters) {
  return attempt(kLaunchFailed, [&] {
    if (threadsY * threadsZ != 1)
      throw Fault("the simulator needs blocks of one dimension");
    launch(stream, *kernel, {{x, y, z}, 1, threads, sharedBytes, parameters});
  });
}

Result cuLaunchKernelEx(const LaunchConfig *config, const Module *kernel, void **parameters) {
  return attempt(kLaunchFailed, [&] {
    constexpr unsigned kClusterSize = 4, kStartsEarly = 6;
    launch(config->stream, *kernel,
           {std::to_array(config->blocks), config->find(kClusterSize, 1), config->threads[0],
            config->sharedBytes, parameters, config->find(kStartsEarly, 0) != 0});
  });
}
}
#pragma GCC visibility pop
