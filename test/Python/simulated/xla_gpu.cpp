// Stands in for XLA's GPU runtime. It is a handler for XLA's processor back end that moves a call's
// buffers into the simulator, and passes the call on to the CUDA handler with a stream of its own.

#include <xla/ffi/api/c_api.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <vector>

extern "C" {
int cuMemAlloc_v2(void **, std::size_t);
int cuMemFree_v2(void *);
int cuMemcpyHtoDAsync_v2(void *, const void *, std::size_t, void *);
int cuMemcpyDtoHAsync_v2(void *, const void *, std::size_t, void *);
int cuMemsetD8Async(void *, unsigned char, std::size_t, void *);
int cuStreamCreate(void **, unsigned);
int cuStreamSynchronize(void *);
int cuStreamBeginCapture_v2(void *, int);
int cuStreamEndCapture(void *, void **);
int cuGraphInstantiateWithFlags(void **, void *, unsigned long long);
int cuGraphLaunch(void *, void *);
int cuGraphDestroy(void *);
int cuGraphExecDestroy(void *);

XLA_FFI_Handler *cudaHandler;
/// While set, the stream is captured during the call, so that any wait for it fails.
bool refusesWaits;
std::atomic<int> callCount;
XLA_FFI_Error *forward(XLA_FFI_CallFrame *given);
}

namespace {

constexpr unsigned kNonBlocking = 1;
constexpr int kRelaxedCapture = 2;
constexpr unsigned char kPoison = 0xAB;

/// Each thread takes turns between two, as XLA may.
thread_local void *streams[2];
thread_local unsigned turn;

std::size_t bytesOf(const XLA_FFI_Buffer &buffer) {
  std::size_t bytes = 1;
  switch (buffer.dtype) {
  case XLA_FFI_DataType_S64:
  case XLA_FFI_DataType_U64:
  case XLA_FFI_DataType_F64:
  case XLA_FFI_DataType_C64:
    bytes = 8;
    break;
  case XLA_FFI_DataType_S32:
  case XLA_FFI_DataType_U32:
  case XLA_FFI_DataType_F32:
    bytes = 4;
    break;
  case XLA_FFI_DataType_F16:
  case XLA_FFI_DataType_BF16:
    bytes = 2;
    break;
  default:
    break;
  }
  for (std::int64_t axis = 0; axis < buffer.rank; ++axis)
    bytes *= buffer.dims[axis];
  return bytes;
}

/// One side of a call, with its buffers in the simulator.
struct Moved {
  /// `places` maps host addresses to the simulator's, so that aliases stay aliases.
  Moved(void **given, std::int64_t count, std::map<void *, void *> &places, bool hasValues) {
    buffers.reserve(count);
    for (std::int64_t i = 0; i < count; ++i) {
      XLA_FFI_Buffer &buffer = buffers.emplace_back(*static_cast<XLA_FFI_Buffer *>(given[i]));
      pointers.push_back(&buffer);
      std::size_t bytes = bytesOf(buffer);
      if (bytes != 0 && !places.contains(buffer.data)) {
        void *&place = places[buffer.data];
        cuMemAlloc_v2(&place, bytes);
        if (hasValues)
          cuMemcpyHtoDAsync_v2(place, buffer.data, bytes, streams[turn]);
        else
          cuMemsetD8Async(place, kPoison, bytes, streams[turn]);
      }
      buffer.data = bytes == 0 ? nullptr : places[buffer.data];
    }
  }

  std::vector<XLA_FFI_Buffer> buffers;
  std::vector<void *> pointers;
};

XLA_FFI_Error *callCaptured(XLA_FFI_CallFrame &frame) {
  void *graph = nullptr, *instance = nullptr;
  cuStreamBeginCapture_v2(streams[turn], kRelaxedCapture);
  XLA_FFI_Error *error = cudaHandler(&frame);
  cuStreamEndCapture(streams[turn], &graph);
  cuGraphInstantiateWithFlags(&instance, graph, 0);
  cuGraphLaunch(instance, streams[turn]);
  cuStreamSynchronize(streams[turn]);
  cuGraphExecDestroy(instance);
  cuGraphDestroy(graph);
  return error;
}

} // namespace

XLA_FFI_Error *forward(XLA_FFI_CallFrame *given) {
  // XLA is asking for the handler's version.
  if (given->extension_start)
    return cudaHandler(given);
  ++callCount;
  turn ^= 1;
  if (!streams[turn])
    cuStreamCreate(&streams[turn], kNonBlocking);

  XLA_FFI_Api api = *given->api;
  api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args *arguments) -> XLA_FFI_Error * {
    arguments->stream = streams[turn];
    return nullptr;
  };
  api.XLA_FFI_DeviceOrdinal_Get = [](XLA_FFI_DeviceOrdinal_Get_Args *arguments) -> XLA_FFI_Error * {
    arguments->device_ordinal = 0;
    return nullptr;
  };
  std::map<void *, void *> places;
  Moved operands(given->args.args, given->args.size, places, true);
  Moved results(given->rets.rets, given->rets.size, places, false);
  XLA_FFI_CallFrame frame = *given;
  frame.api = &api;
  frame.args.args = operands.pointers.data();
  frame.rets.rets = results.pointers.data();

  XLA_FFI_Error *error = refusesWaits ? callCaptured(frame) : cudaHandler(&frame);

  for (std::size_t i = 0; i < results.buffers.size(); ++i)
    if (const XLA_FFI_Buffer &result = results.buffers[i]; result.data)
      cuMemcpyDtoHAsync_v2(static_cast<XLA_FFI_Buffer *>(given->rets.rets[i])->data, result.data,
                           bytesOf(result), streams[turn]);
  cuStreamSynchronize(streams[turn]);
  for (auto [host, place] : places)
    cuMemFree_v2(place);
  return error;
}
