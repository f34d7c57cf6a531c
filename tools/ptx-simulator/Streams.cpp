// Each stream has a vector clock: how much of every stream's work is known to come before its next.
// Two uses of one allocation race unless the later one's clock covers the earlier. This is stricter
// than CUDA in that reads count as writes, and the legacy stream waits for no other.

#include "Streams.h"

#include "Fault.h"

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <utility>

using namespace simulator;

namespace {

constexpr StreamHandle kPerThread = 2;
constexpr int kGlobalMode = 0, kRelaxedMode = 2;

struct Stream;
using Clock = std::map<const Stream *, std::uint64_t>;

struct Allocation {
  std::size_t bytes;
  const Stream *lastUser = nullptr;
  std::uint64_t lastUse = 0;
};

struct Node {
  std::vector<std::weak_ptr<Allocation>> allocations;
  std::function<void()> work;
};

/// Its nodes run in the order of their capture.
struct Graph {
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<void>> userObjects;
  std::uint64_t id;
  int mode;
};

struct Stream {
  Clock clock;
  Graph *capture = nullptr;
  bool isDestroyed = false;
};

struct Event {
  Clock clock;
  Graph *capture = nullptr;
};

/// No handle is used twice. The first three are reserved.
std::deque<Stream> streams(3);
std::map<Pointer, std::shared_ptr<Allocation>, std::greater<>> allocations;
/// What the program has waited for.
Clock hostClock;
std::uint64_t captureCount = 0;
thread_local int threadMode = kGlobalMode;

Stream &streamOf(StreamHandle handle) {
  if (handle == kPerThread) {
    thread_local Stream &own = streams.emplace_back();
    return own;
  }
  Stream &stream = streams.at(handle == 1 ? 0 : handle);
  if (stream.isDestroyed)
    throw Fault("the stream has been destroyed");
  return stream;
}

void join(Clock &clock, const Clock &other) {
  for (auto [stream, count] : other)
    clock[stream] = std::max(clock[stream], count);
}

void submit(Stream &stream, const Node &node) {
  if (stream.capture)
    return stream.capture->nodes.push_back(node);
  join(stream.clock, hostClock);
  std::uint64_t now = ++stream.clock[&stream];
  for (const std::weak_ptr<Allocation> &used : node.allocations) {
    std::shared_ptr<Allocation> allocation = used.lock();
    if (!allocation)
      throw Fault("a graph uses memory that has been freed");
    if (stream.clock[allocation->lastUser] < allocation->lastUse)
      throw Fault("two streams use the same memory, in no order");
    *allocation = {allocation->bytes, &stream, now};
  }
  node.work();
}

void wait(const Clock &clock, const Graph *capture) {
  if (capture)
    throw Fault("work that is being captured cannot be waited for");
  refuseDuringCapture("a wait");
  join(hostClock, clock);
}

} // namespace

void simulator::enqueue(StreamHandle stream, const std::vector<Pointer> &addresses,
                        std::function<void()> work) {
  Node node{.work = std::move(work)};
  for (Pointer address : addresses)
    if (auto found = allocations.lower_bound(address);
        found != allocations.end() && address - found->first < found->second->bytes)
      node.allocations.push_back(found->second);
  submit(streamOf(stream), node);
}

void simulator::watchMemory(Pointer address, std::size_t bytes) {
  allocations[address] = std::make_shared<Allocation>(bytes);
}

void simulator::forgetMemory(Pointer address) { allocations.erase(address); }

void simulator::refuseDuringCapture(const char *call) {
  for (const Stream &stream : streams)
    if (stream.capture && stream.capture->mode == kGlobalMode && threadMode != kRelaxedMode)
      throw Fault(std::string(call) + " is not permitted while a stream is capturing");
}

#pragma GCC visibility push(default)
extern "C" {

/// These two are for tests.
unsigned simulatorTakeFaultCount() { return std::exchange(faultCount, 0); }
std::size_t simulatorAllocationCount() { return allocations.size(); }

Result cuStreamCreate(StreamHandle *handle) {
  return attempt(kInvalidValue, [&] {
    *handle = streams.size();
    streams.emplace_back();
  });
}

Result cuStreamDestroy_v2(StreamHandle handle) {
  return attempt(kInvalidValue, [&] { streamOf(handle).isDestroyed = true; });
}

Result cuStreamSynchronize(StreamHandle handle) {
  return attempt(kInvalidValue, [&] { wait(streamOf(handle).clock, streamOf(handle).capture); });
}

Result cuStreamQuery(StreamHandle handle) { return cuStreamSynchronize(handle); }

Result cuEventCreate(Event **event) { return give(event, new Event); }

Result cuEventDestroy_v2(Event *event) {
  delete event;
  return 0;
}

Result cuEventRecord(Event *event, StreamHandle handle) {
  return attempt(kInvalidValue,
                 [&] { *event = {streamOf(handle).clock, streamOf(handle).capture}; });
}

Result cuEventSynchronize(const Event *event) {
  return attempt(kInvalidValue, [&] { wait(event->clock, event->capture); });
}

Result cuEventElapsedTime() {
  return attempt(kNotSupported, [] { throw Fault("the simulator has no timers"); });
}

Result cuStreamWaitEvent(StreamHandle handle, const Event *event) {
  return attempt(kInvalidValue, [&] {
    Stream &stream = streamOf(handle);
    if (stream.capture && stream.capture != event->capture)
      throw Fault("a capture cannot wait for an event outside it");
    stream.capture = event->capture;
    join(stream.clock, event->clock);
  });
}

Result cuThreadExchangeStreamCaptureMode(int *mode) {
  std::swap(*mode, threadMode);
  return 0;
}

Result cuStreamBeginCapture_v2(StreamHandle handle, int mode) {
  return attempt(kInvalidValue,
                 [&] { streamOf(handle).capture = new Graph{.id = ++captureCount, .mode = mode}; });
}

Result cuStreamGetCaptureInfo_v2(StreamHandle handle, int *status, std::uint64_t *id,
                                 Graph **graph) {
  return attempt(kInvalidValue, [&] {
    Graph *capture = streamOf(handle).capture;
    *status = capture ? 1 : 0;
    if (capture && id)
      *id = capture->id;
    if (capture && graph)
      *graph = capture;
  });
}

Result cuStreamEndCapture(StreamHandle handle, Graph **graph) {
  return attempt(kInvalidValue, [&] {
    *graph = streamOf(handle).capture;
    for (Stream &stream : streams)
      if (stream.capture == *graph)
        stream.capture = nullptr;
  });
}

Result cuUserObjectCreate(std::shared_ptr<void> **object, void *data, void (*destroy)(void *)) {
  return give(object, new std::shared_ptr<void>(data, destroy));
}

/// Always takes over the caller's one reference.
Result cuGraphRetainUserObject(Graph *graph, std::shared_ptr<void> *object) {
  return attempt(kInvalidValue, [&] {
    graph->userObjects.push_back(std::move(*object));
    delete object;
  });
}

Result cuGraphInstantiateWithFlags(Graph **instance, const Graph *graph) {
  return give(instance, new Graph(*graph));
}

Result cuGraphLaunch(const Graph *instance, StreamHandle handle) {
  return attempt(kLaunchFailed, [&] {
    for (const Node &node : instance->nodes)
      submit(streamOf(handle), node);
  });
}

Result cuGraphDestroy(Graph *graph) {
  return attempt(kInvalidValue, [&] { delete graph; });
}

Result cuGraphExecDestroy(Graph *instance) { return cuGraphDestroy(instance); }
}
#pragma GCC visibility pop
