// A stand-in for libcuda.so.1, whose one device is a simulated sm_90. Every call finishes before it
// returns, and only one thread may call. docs/internals/tiles.md says what it can show.

#include "Memory.h"

#include <algorithm>
#include <cstring>

using namespace simulator;

namespace {

using Result = int;
using Pointer = std::uint64_t;

constexpr Result kInvalidValue = 1, kInvalidPtx = 218, kLaunchFailed = 719, kNotSupported = 801;

struct LaunchConfig {
  unsigned blocks[3], threads[3], sharedBytes;
  void *stream;
  /// The only one is the size of a cluster.
  const struct {
    alignas(8) unsigned id;
    alignas(8) unsigned size[3];
  } *attribute;
};

std::string lastFault;

template <class Action>
Result attempt(Result failure, Action action) {
  try {
    action();
    return 0;
  } catch (const std::exception &fault) {
    lastFault = fault.what();
    return failure;
  }
}

template <class T>
Result give(T *place, std::type_identity_t<T> value) {
  *place = value;
  return 0;
}

Result copy(void *to, const void *from, std::size_t bytes) {
  std::memmove(to, from, bytes);
  return 0;
}

template <class T>
Result fill(Pointer address, T value, std::size_t count) {
  std::fill_n(reinterpret_cast<T *>(address), count, value);
  return 0;
}

void *hostPointer(Pointer address) { return reinterpret_cast<void *>(address); }

} // namespace

#pragma GCC visibility push(default)
extern "C" {

#define NOTHING_TO_DO(name)                                                                        \
  Result name() { return 0; }
#define UNSUPPORTED(name)                                                                          \
  Result name() {                                                                                  \
    return attempt(kNotSupported, [] { throw Fault("the simulator has no " #name); });             \
  }
NOTHING_TO_DO(cuInit)
NOTHING_TO_DO(cuDevicePrimaryCtxRetain)
NOTHING_TO_DO(cuDevicePrimaryCtxRelease_v2)
NOTHING_TO_DO(cuCtxGetCurrent)
NOTHING_TO_DO(cuCtxPushCurrent_v2)
NOTHING_TO_DO(cuCtxPopCurrent_v2)
NOTHING_TO_DO(cuFuncSetAttribute)
NOTHING_TO_DO(cuStreamSynchronize)
NOTHING_TO_DO(cuEventCreate)
NOTHING_TO_DO(cuEventDestroy_v2)
UNSUPPORTED(cuEventRecord)
UNSUPPORTED(cuEventSynchronize)
UNSUPPORTED(cuEventElapsedTime)
UNSUPPORTED(cuStreamCreate)
UNSUPPORTED(cuStreamDestroy_v2)
UNSUPPORTED(cuStreamWaitEvent)
UNSUPPORTED(cuStreamIsCapturing)
UNSUPPORTED(cuStreamBeginCapture_v2)
UNSUPPORTED(cuStreamEndCapture)
UNSUPPORTED(cuGraphInstantiateWithFlags)
UNSUPPORTED(cuGraphLaunch)
UNSUPPORTED(cuGraphDestroy)
UNSUPPORTED(cuGraphExecDestroy)

Result cuGetErrorName(Result, const char **name) { return give(name, "simulated"); }
Result cuGetErrorString(Result, const char **text) { return give(text, lastFault.c_str()); }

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

Result cuMemAlloc_v2(Pointer *address, std::size_t bytes) { return give(address, allocate(bytes)); }

Result cuMemFree_v2(Pointer address) {
  release(address);
  return 0;
}

Result cuMemcpyHtoDAsync_v2(Pointer to, const void *from, std::size_t bytes) {
  return copy(hostPointer(to), from, bytes);
}
Result cuMemcpyDtoHAsync_v2(void *to, Pointer from, std::size_t bytes) {
  return copy(to, hostPointer(from), bytes);
}
Result cuMemcpyDtoDAsync_v2(Pointer to, Pointer from, std::size_t bytes) {
  return copy(hostPointer(to), hostPointer(from), bytes);
}
Result cuMemsetD8Async(Pointer to, std::uint8_t value, std::size_t count) {
  return fill(to, value, count);
}
Result cuMemsetD32Async(Pointer to, std::uint32_t value, std::size_t count) {
  return fill(to, value, count);
}

Result cuModuleLoadDataEx(Kernel **module, const char *text) {
  return attempt(kInvalidPtx, [&] { *module = new Kernel(text); });
}

Result cuModuleUnload(Kernel *module) {
  delete module;
  return 0;
}

Result cuModuleGetFunction(Kernel **function, Kernel *module) { return give(function, module); }

Result cuTensorMapEncodeTiled(TensorMap *map, int type, unsigned rank, Pointer address,
                              const std::uint64_t *sizes, const std::uint64_t *strides,
                              const std::uint32_t *box, const std::uint32_t *, int, int swizzle) {
  return attempt(kInvalidValue, [&] {
    *map = {address,          strides[0], {sizes[0], sizes[1]},
            {box[0], box[1]}, 1U << type, 16U << swizzle};
    if (rank != 2 || type > 2 || (address | strides[0]) % kChunkBytes != 0 ||
        strides[0] >> 40 != 0 || (sizes[0] - 1 | sizes[1] - 1) >> 32 != 0 ||
        (box[0] - 1 | box[1] - 1) >= 256 || box[0] * map->elementBytes != map->swizzleBytes)
      throw Fault("this tensor map is not valid");
  });
}

Result cuLaunchKernel(const Kernel *kernel, unsigned x, unsigned y, unsigned z, unsigned threads,
                      unsigned threadsY, unsigned threadsZ, unsigned sharedBytes, void *,
                      void **parameters) {
  return attempt(kLaunchFailed, [&] {
    if (threadsY * threadsZ != 1)
      throw Fault("the simulator's blocks have one dimension");
    kernel->run({{x, y, z}, 1, threads, sharedBytes, parameters});
  });
}

Result cuLaunchKernelEx(const LaunchConfig *config, const Kernel *kernel, void **parameters) {
  return attempt(kLaunchFailed, [&] {
    kernel->run({std::to_array(config->blocks), config->attribute->size[0], config->threads[0],
                 config->sharedBytes, parameters});
  });
}
}
#pragma GCC visibility pop
