#include "Queue.h"

#include "ABI/Support.h"
#include "kernelc/System/Interrupt.h"

#include <mutex>
#include <utility>

namespace kernelc::cuda {
namespace {

struct EndedCaptures {
  std::mutex mutex;
  std::vector<std::shared_ptr<Capture>> captures;
};

/// Never destroyed: CUDA may report a graph while the process exits.
EndedCaptures &ended() {
  static auto *captures = new EndedCaptures;
  return *captures;
}

void onGraphDestroyed(void *reference) {
  std::unique_ptr<std::shared_ptr<Capture>> capture(
      static_cast<std::shared_ptr<Capture> *>(reference));
  std::scoped_lock lock(ended().mutex);
  ended().captures.push_back(std::move(*capture));
}

/// Unlike std::thread::id, never that of a thread which has ended.
std::uint64_t threadNumber() {
  static std::atomic<std::uint64_t> count = 0;
  thread_local const std::uint64_t number = ++count;
  return number;
}

bool isPerThread(Stream stream) {
  return reinterpret_cast<std::uintptr_t>(stream) == kPerThreadStream;
}

} // namespace

void freeEndedCaptures() {
  std::vector<std::shared_ptr<Capture>> captures;
  std::scoped_lock lock(ended().mutex);
  captures.swap(ended().captures);
}

Queue::Queue(Ordinal device) : context(std::make_shared<PrimaryContext>(device)) {
  ContextScope scope(*context);
  check(api().cuEventCreate(&handOver.handle, kEventWithoutTiming), "create an event");
}

Queue::~Queue() {
  if (!retired.empty())
    retire(nullptr);
}

// The per-thread stream's handle names another stream in each thread, and no thread can name
// another's. So each use ends by marking its place, for the next thread to wait behind.
Queue::Use::Use(Queue &queue) : queue(queue), scope(*queue.context) {
  if (isPerThread(queue.stream) &&
      std::exchange(queue.lastThread, threadNumber()) != threadNumber()) {
    queue.captureId = kNoCapture;
    queue.waitForHandOver(queue.stream);
  }
}

Queue::Use::~Use() {
  if (isPerThread(queue.stream) && !queue.isCapturing())
    api().cuEventRecord(queue.handOver.handle, queue.stream);
}

std::uint64_t Queue::captureOf(Stream stream, Graph *graph) {
  int status = kNotCapturing;
  std::uint64_t id = 0;
  // This fails for the legacy stream while a stream that would wait for it is captured.
  if (api().cuStreamGetCaptureInfo_v2(stream, &status, &id, graph, nullptr, nullptr) ==
      kCaptureImplicit)
    return kNoCapture - 1;
  return status == kNotCapturing ? kNoCapture : id;
}

/// A graph cannot wait for an event outside it, so then the host does. Failures are left to the
/// work that follows.
void Queue::waitForHandOver(Stream waiting) {
  OutsideCapture outside;
  if (captureOf(waiting) == kNoCapture)
    api().cuStreamWaitEvent(waiting, handOver.handle, 0);
  else
    api().cuEventSynchronize(handOver.handle);
}

void Queue::moveTo(Stream next) {
  if (next == stream)
    return;
  ContextScope scope(*context);
  std::uint64_t leaving = captureOf(stream);
  if (isPerThread(stream) ? lastThread != threadNumber() || leaving == kNoCapture
                          : leaving == kNoCapture) {
    if (!isPerThread(stream))
      check(api().cuEventRecord(handOver.handle, stream), "leave a stream");
    waitForHandOver(next);
  } else if (leaving == captureOf(next)) {
    OwnedEvent edge(context);
    check(api().cuEventCreate(&edge.handle, kEventWithoutTiming), "create an event");
    check(api().cuEventRecord(edge.handle, stream), "leave a stream");
    check(api().cuStreamWaitEvent(next, edge.handle, 0), "use the given stream");
  }
  stream = next;
  lastThread = threadNumber();
  captureId = kNoCapture;
}

std::shared_ptr<Capture> Queue::findCapture() {
  Graph graph = nullptr;
  std::uint64_t id = captureOf(stream, &graph);
  // A capture that has been spoilt has no graph.
  if (id == kNoCapture || !graph)
    return nullptr;
  if (std::shared_ptr<Capture> known = id == captureId ? lastCapture.lock() : nullptr)
    return known;

  auto capture = std::make_shared<Capture>();
  auto reference = std::make_unique<std::shared_ptr<Capture>>(capture);
  UserObject object = nullptr;
  check(api().cuUserObjectCreate(&object, reference.get(), onGraphDestroyed, 1,
                                 kUserObjectNoDestructorSync),
        "join the caller's graph");
  std::ignore = reference.release();
  check(api().cuGraphRetainUserObject(graph, object, 1, kUserObjectMove),
        "join the caller's graph");
  captureId = id;
  lastCapture = capture;
  return capture;
}

void Queue::refuseInCapture(const char *action) const {
  if (isCapturing())
    fail(KC_ERROR_USAGE, "cannot {} while the stream is being captured into a CUDA graph",
         {action});
}

void Queue::finish() {
  OutsideCapture outside;
  Result result = kNotReady;
  if (thisThread().canBeInterrupted)
    pollUntil([&] { return (result = api().cuStreamQuery(stream)) != kNotReady; });
  else
    result = api().cuStreamSynchronize(stream);
  check(result, "finish its work");
  retired.clear();
}

void Queue::retire(Resource resource) noexcept {
  Use use(*this);
  if (captureOf(stream) != kNoCapture)
    return retired.push_back(std::move(resource));
  OutsideCapture outside;
  api().cuStreamSynchronize(stream);
  retired.clear();
}

} // namespace kernelc::cuda
