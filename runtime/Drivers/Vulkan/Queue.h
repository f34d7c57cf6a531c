// Batches commands into a ring of command buffers, and keeps objects alive until those have run.

#pragma once

#include "Encoder.h"

namespace kernelc::vulkan {

class Queue {
public:
  explicit Queue(const Device &device);
  ~Queue();

  /// The batch being recorded.
  Encoder &encoder();
  /// Submits it if it is large. With `isEager`, also if the device has nothing else to do.
  void submitIfDue(bool isEager);
  /// Submits it, and after it `recorded` if that is given.
  void submit(VkCommandBuffer recorded = VK_NULL_HANDLE);
  void finish();

  /// Lets go of `object` once everything queued so far has run.
  void retire(std::shared_ptr<void> object) noexcept;

private:
  struct Batch {
    explicit Batch(const Device &device);

    Encoder encoder;
    Owned<VkFence> fence;
    enum class State : std::uint8_t { Free, Recording, Running } state = State::Free;
    std::vector<std::shared_ptr<void>> retired;
  };

  void checkNotLost() const;
  void wait(Batch &batch);
  /// Frees the batches that have run, and says whether all have.
  bool poll();

  const Device &device;
  std::vector<Batch> batches;
  std::size_t current = 0;
  /// Once queued work has been dropped, no later result can be trusted.
  bool isLost = false;
};

} // namespace kernelc::vulkan
