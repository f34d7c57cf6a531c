// The part of OpenCL 1.2 that we use, declared here so that building needs no OpenCL headers.

#pragma once

#include <cstddef>
#include <cstdint>

namespace kernelc::opencl {

using Status = std::int32_t;
using Name = std::uint32_t;
using Count = std::uint32_t;
using Bool = std::uint32_t;
using Flags = std::uint64_t;
using Size = std::size_t;
using Platform = struct PlatformHandle *;
using Device = struct DeviceHandle *;
using Context = struct ContextHandle *;
using Queue = struct QueueHandle *;
using Buffer = struct BufferHandle *;
using Program = struct ProgramHandle *;
using Kernel = struct KernelHandle *;
using Event = struct EventHandle *;

constexpr Status kSuccess = 0, kAllocationFailure = -4, kOutOfResources = -5, kOutOfHostMemory = -6,
                 kInvalidWorkGroupSize = -54, kInvalidBufferSize = -61;

constexpr Flags kDeviceGPU = 1 << 2, kAllDevices = 0xffffffff;
constexpr Flags kReadWrite = 1, kQueueProfiling = 1 << 1;
constexpr Flags kDenormals = 1, kFusedMultiplyAdd = 1 << 5, kCorrectDivideAndSqrt = 1 << 7;

constexpr Name kPlatformName = 0x902;
constexpr Name kDeviceType = 0x1000, kVendorId = 0x1001, kMaxWorkGroupSize = 0x1004,
               kMaxWorkItemSizes = 0x1005, kMaxAllocation = 0x1010, kMaxParameterBytes = 0x1017,
               kBaseAlignmentBits = 0x1019, kSingleConfig = 0x101b, kLocalMemoryBytes = 0x1023,
               kAvailable = 0x1027, kCompilerAvailable = 0x1028, kDeviceName = 0x102b,
               kProfile = 0x102e, kVersion = 0x102f, kExtensions = 0x1030, kUnifiedMemory = 0x1035;
constexpr Name kBuildLog = 0x1183, kRegion = 0x1220, kCommandStart = 0x1282, kCommandEnd = 0x1283;
constexpr Name kExecutionStatus = 0x11d3;

/// The last three parameters of every command.
#define KC_EVENTS Count, const Event *, Event *

#define KC_OPENCL_FUNCTIONS(X)                                                                     \
  X(Status, clGetPlatformIDs, Count, Platform *, Count *)                                          \
  X(Status, clGetPlatformInfo, Platform, Name, Size, void *, Size *)                               \
  X(Status, clGetDeviceIDs, Platform, Flags, Count, Device *, Count *)                             \
  X(Status, clGetDeviceInfo, Device, Name, Size, void *, Size *)                                   \
  X(Context, clCreateContext, const std::intptr_t *, Count, const Device *, void *, void *,        \
    Status *)                                                                                      \
  X(Status, clReleaseContext, Context)                                                             \
  X(Queue, clCreateCommandQueue, Context, Device, Flags, Status *)                                 \
  X(Status, clReleaseCommandQueue, Queue)                                                          \
  X(Buffer, clCreateBuffer, Context, Flags, Size, void *, Status *)                                \
  X(Buffer, clCreateSubBuffer, Buffer, Flags, Name, const void *, Status *)                        \
  X(Status, clReleaseMemObject, Buffer)                                                            \
  X(Program, clCreateProgramWithSource, Context, Count, const char **, const Size *, Status *)     \
  X(Status, clBuildProgram, Program, Count, const Device *, const char *, void *, void *)          \
  X(Status, clGetProgramBuildInfo, Program, Device, Name, Size, void *, Size *)                    \
  X(Status, clReleaseProgram, Program)                                                             \
  X(Kernel, clCreateKernel, Program, const char *, Status *)                                       \
  X(Status, clSetKernelArg, Kernel, Count, Size, const void *)                                     \
  X(Status, clReleaseKernel, Kernel)                                                               \
  X(Status, clEnqueueWriteBuffer, Queue, Buffer, Bool, Size, Size, const void *, KC_EVENTS)        \
  X(Status, clEnqueueReadBuffer, Queue, Buffer, Bool, Size, Size, void *, KC_EVENTS)               \
  X(Status, clEnqueueCopyBuffer, Queue, Buffer, Buffer, Size, Size, Size, KC_EVENTS)               \
  X(Status, clEnqueueFillBuffer, Queue, Buffer, const void *, Size, Size, Size, KC_EVENTS)         \
  X(Status, clEnqueueNDRangeKernel, Queue, Kernel, Count, const Size *, const Size *,              \
    const Size *, KC_EVENTS)                                                                       \
  X(Status, clEnqueueMarkerWithWaitList, Queue, KC_EVENTS)                                         \
  X(Status, clGetEventInfo, Event, Name, Size, void *, Size *)                                     \
  X(Status, clFlush, Queue)                                                                        \
  X(Status, clFinish, Queue)                                                                       \
  X(Status, clGetEventProfilingInfo, Event, Name, Size, void *, Size *)                            \
  X(Status, clReleaseEvent, Event)

struct Api {
#define KC_DECLARE(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
  KC_OPENCL_FUNCTIONS(KC_DECLARE)
#undef KC_DECLARE
};

} // namespace kernelc::opencl
