// One in-order queue, on whichever of the caller's streams it is given. The caller may capture that
// stream into a graph, which then runs our work at any later time, on any stream.

#pragma once

#include "Context.h"

#include <set>
#include <vector>

namespace kernelc::cuda {

/// Memory or code.
using Resource = std::shared_ptr<const void>;

/// What the work captured from one stream into one graph uses. The graph owns it, through a CUDA
/// user object, which its copies and instantiations share.
struct Capture {
  struct Scratch {
    std::shared_ptr<OwnedPointer> pointer;
    std::uint64_t bytes;
  };

  std::set<Resource> resources;
  /// Scratch memory that later work of this capture may use again.
  std::vector<Scratch> spare;
};

/// Frees what only destroyed graphs used. CUDA reports those on a thread that may not call it.
void freeEndedCaptures();

class Queue {
public:
  explicit Queue(Ordinal device);
  Queue(const Queue &) = delete;
  Queue &operator=(const Queue &) = delete;
  ~Queue();

  /// Everything that is done with the stream is done in one of these, with the context current.
  class Use {
  public:
    explicit Use(Queue &queue);
    Use(const Use &) = delete;
    Use &operator=(const Use &) = delete;
    ~Use();

  private:
    Queue &queue;
    ContextScope scope;
  };

  /// Later work goes to `next`, behind what is queued already.
  void moveTo(Stream next);

  bool isCapturing() const { return stream && captureOf(stream) != kNoCapture; }
  /// Null unless the caller is capturing the stream.
  std::shared_ptr<Capture> capture() { return stream && !isOwnCapture ? findCapture() : nullptr; }
  /// Throws KC_ERROR_USAGE. CUDA's own refusal would spoil the caller's graph.
  void refuseInCapture(const char *action) const;

  /// Throws KC_ERROR_INTERRUPTED, or the failure of any queued work.
  void finish();
  /// Lets go of a resource once queued work has finished with it.
  void retire(Resource resource) noexcept;

  const std::shared_ptr<const PrimaryContext> context;
  Stream stream = nullptr;
  /// Set while `stream` is one that the driver itself captures, for a graph that owns its memory.
  bool isOwnCapture = false;

private:
  static constexpr std::uint64_t kNoCapture = UINT64_MAX;

  static std::uint64_t captureOf(Stream stream, Graph *graph = nullptr);
  std::shared_ptr<Capture> findCapture();
  void waitForHandOver(Stream waiting);

  /// Marks the end of our work on a stream that we leave.
  OwnedEvent handOver{context};
  /// While the stream is the per-thread one, the thread whose own has the latest work.
  std::uint64_t lastThread = 0;
  /// The capture that was last seen on `stream`.
  std::uint64_t captureId = kNoCapture;
  std::weak_ptr<Capture> lastCapture;
  /// Retired during a capture, when the stream could not be waited for.
  std::vector<Resource> retired;
};

} // namespace kernelc::cuda
