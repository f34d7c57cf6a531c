// The part of the CUDA driver API that we use, declared here so that building needs no CUDA
// toolkit. The names are those that libcuda exports: where cuda.h maps a name to "_v2", the plain
// one is an older function with 32-bit sizes.

#pragma once

#include <cstddef>
#include <cstdint>

namespace kernelc::cuda {

using Result = int;
using Ordinal = int;
using Pointer = std::uint64_t;
using Context = struct ContextHandle *;
using Module = struct ModuleHandle *;
using Function = struct FunctionHandle *;
using Stream = struct StreamHandle *;
using Event = struct EventHandle *;
using Graph = struct GraphHandle *;
using GraphExec = struct GraphExecHandle *;
using UserObject = struct UserObjectHandle *;

constexpr Result kSuccess = 0, kOutOfMemory = 2, kNotReady = 600, kLaunchOutOfResources = 701,
                 kCaptureImplicit = 906;

/// Handles of streams that every program has. Null is the legacy one too.
constexpr std::uintptr_t kLegacyStream = 1, kPerThreadStream = 2;

// CUdevice_attribute
constexpr int kMaxThreadsPerBlock = 1, kMaxGridDimX = 5, kMaxSharedPerBlock = 8,
              kMultiprocessors = 16, kIntegrated = 18, kComputeMajor = 75, kComputeMinor = 76,
              kMaxSharedPerBlockOptIn = 97;
// CUfunction_attribute
constexpr int kFunctionMaxThreads = 0, kFunctionMaxDynamicShared = 8;
// CUjit_option
constexpr int kJitErrorLog = 5, kJitErrorLogBytes = 6;

// CUtensorMapL2promotion
constexpr int kPromote256Bytes = 3;

/// CUlaunchAttribute.
struct LaunchAttribute {
  int id;
  alignas(8) unsigned value[16];
};

/// Clusters of two groups, and a start before the kernel ahead in the stream has ended.
constexpr LaunchAttribute kInPairs = {4, {2, 1, 1}}, kStartEarly = {6, {1}};

/// CUlaunchConfig.
struct LaunchConfig {
  unsigned groups[3], threads[3], sharedBytes;
  Stream stream;
  const LaunchAttribute *attributes;
  unsigned attributeCount;
};

struct alignas(64) TensorMapBytes {
  std::uint8_t opaque[128];
};

constexpr unsigned kStreamNonBlocking = 1, kEventWithoutTiming = 2;
constexpr unsigned kUserObjectNoDestructorSync = 1, kUserObjectMove = 1;
constexpr Result kNoBinaryForGPU = 209, kUnsupportedPTXVersion = 222;
constexpr int kCaptureRelaxed = 2, kNotCapturing = 0;

#define KC_CUDA_FUNCTIONS(X)                                                                       \
  X(cuInit, unsigned)                                                                              \
  X(cuDriverGetVersion, int *)                                                                     \
  X(cuGetErrorName, Result, const char **)                                                         \
  X(cuGetErrorString, Result, const char **)                                                       \
  X(cuDeviceGetCount, int *)                                                                       \
  X(cuDeviceGet, Ordinal *, int)                                                                   \
  X(cuDeviceGetName, char *, int, Ordinal)                                                         \
  X(cuDeviceGetAttribute, int *, int, Ordinal)                                                     \
  X(cuDevicePrimaryCtxRetain, Context *, Ordinal)                                                  \
  X(cuDevicePrimaryCtxRelease_v2, Ordinal)                                                         \
  X(cuCtxGetCurrent, Context *)                                                                    \
  X(cuCtxPushCurrent_v2, Context)                                                                  \
  X(cuCtxPopCurrent_v2, Context *)                                                                 \
  X(cuMemAlloc_v2, Pointer *, std::size_t)                                                         \
  X(cuMemFree_v2, Pointer)                                                                         \
  X(cuMemcpyHtoDAsync_v2, Pointer, const void *, std::size_t, Stream)                              \
  X(cuMemcpyDtoHAsync_v2, void *, Pointer, std::size_t, Stream)                                    \
  X(cuMemcpyDtoDAsync_v2, Pointer, Pointer, std::size_t, Stream)                                   \
  X(cuMemsetD8Async, Pointer, unsigned char, std::size_t, Stream)                                  \
  X(cuMemsetD32Async, Pointer, unsigned, std::size_t, Stream)                                      \
  X(cuModuleLoadDataEx, Module *, const void *, unsigned, int *, void **)                          \
  X(cuModuleUnload, Module)                                                                        \
  X(cuModuleGetFunction, Function *, Module, const char *)                                         \
  X(cuFuncGetAttribute, int *, int, Function)                                                      \
  X(cuFuncSetAttribute, Function, int, int)                                                        \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, Function, int, std::size_t)                \
  X(cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,          \
    unsigned, Stream, void **, void **)                                                            \
  X(cuStreamCreate, Stream *, unsigned)                                                            \
  X(cuStreamDestroy_v2, Stream)                                                                    \
  X(cuStreamSynchronize, Stream)                                                                   \
  X(cuStreamWaitEvent, Stream, Event, unsigned)                                                    \
  X(cuStreamQuery, Stream)                                                                         \
  X(cuStreamGetCaptureInfo_v2, Stream, int *, std::uint64_t *, Graph *, void *, std::size_t *)     \
  X(cuThreadExchangeStreamCaptureMode, int *)                                                      \
  X(cuUserObjectCreate, UserObject *, void *, void (*)(void *), unsigned, unsigned)                \
  X(cuGraphRetainUserObject, Graph, UserObject, unsigned, unsigned)                                \
  X(cuStreamBeginCapture_v2, Stream, int)                                                          \
  X(cuStreamEndCapture, Stream, Graph *)                                                           \
  X(cuEventCreate, Event *, unsigned)                                                              \
  X(cuEventDestroy_v2, Event)                                                                      \
  X(cuEventRecord, Event, Stream)                                                                  \
  X(cuEventSynchronize, Event)                                                                     \
  X(cuEventElapsedTime, float *, Event, Event)                                                     \
  X(cuGraphInstantiateWithFlags, GraphExec *, Graph, unsigned long long)                           \
  X(cuGraphLaunch, GraphExec, Stream)                                                              \
  X(cuGraphDestroy, Graph)                                                                         \
  X(cuGraphExecDestroy, GraphExec)

// These are null before CUDA 12. A tensor map is made from the element type, the rank, the address,
// the sizes, the strides after the first, the box, the steps, and then the enumerations for
// interleaving, swizzling, L2 promotion and filling.
#define KC_CUDA_NEWER_FUNCTIONS(X)                                                                 \
  X(cuTensorMapEncodeTiled, TensorMapBytes *, int, std::uint32_t, Pointer, const std::uint64_t *,  \
    const std::uint64_t *, const std::uint32_t *, const std::uint32_t *, int, int, int, int)       \
  X(cuOccupancyMaxActiveClusters, int *, Function, const LaunchConfig *)                           \
  X(cuLaunchKernelEx, const LaunchConfig *, Function, void **, void **)

struct Api {
#define KC_DECLARE(name, ...) Result (*name)(__VA_ARGS__) = nullptr;
  KC_CUDA_FUNCTIONS(KC_DECLARE)
  KC_CUDA_NEWER_FUNCTIONS(KC_DECLARE)
#undef KC_DECLARE
};

} // namespace kernelc::cuda
