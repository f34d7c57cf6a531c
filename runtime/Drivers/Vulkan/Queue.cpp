#include "Queue.h"

#include "ABI/Support.h"
#include "kernelc/System/Interrupt.h"

namespace kernelc::vulkan {
namespace {

constexpr std::size_t kBatches = 3;
constexpr std::size_t kCommandsPerBatch = 64;
constexpr VkDeviceSize kStagedBytesPerBatch = 4 << 20;
/// How long a wait goes without looking for an interrupt.
constexpr std::uint64_t kWaitNanoseconds = 50'000'000;

} // namespace

Queue::Batch::Batch(const Device &device)
    : encoder(device),
      fence(device, device.vkCreateFence, device.vkDestroyFence,
            VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, "create a fence") {}

Queue::Queue(const Device &device) : device(device) {
  batches.reserve(kBatches);
  for (std::size_t i = 0; i < kBatches; ++i)
    batches.emplace_back(device);
}

Queue::~Queue() { device.vkDeviceWaitIdle(device.handle); }

void Queue::checkNotLost() const {
  if (isLost)
    fail(KC_ERROR_DEVICE, "the vulkan device was lost; open it again");
}

void Queue::wait(Batch &batch) {
  if (batch.state != Batch::State::Running)
    return;
  VkFence fence = *batch.fence;
  std::uint64_t timeout = thisThread().canBeInterrupted ? kWaitNanoseconds : UINT64_MAX;
  VkResult result = VK_TIMEOUT;
  while ((result = device.vkWaitForFences(device.handle, 1, &fence, VK_TRUE, timeout)) ==
         VK_TIMEOUT)
    thisThread().throwIfInterrupted();
  isLost = true;
  check(result, "finish its work");
  check(device.vkResetFences(device.handle, 1, &fence), "finish its work");
  isLost = false;
  batch.state = Batch::State::Free;
  batch.retired.clear();
}

bool Queue::poll() {
  // From the oldest on.
  for (std::size_t i = 0; i < kBatches; ++i) {
    Batch &batch = batches[(current + i) % kBatches];
    if (batch.state == Batch::State::Running &&
        device.vkGetFenceStatus(device.handle, *batch.fence) == VK_NOT_READY)
      return false;
    wait(batch);
  }
  return true;
}

Encoder &Queue::encoder() {
  checkNotLost();
  Batch &batch = batches[current];
  if (batch.state != Batch::State::Recording) {
    wait(batch);
    batch.encoder.begin(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
    batch.state = Batch::State::Recording;
  }
  return batch.encoder;
}

void Queue::submitIfDue(bool isEager) {
  const Encoder &open = encoder();
  if (open.commandCount() >= kCommandsPerBatch || open.stagedBytes() >= kStagedBytesPerBatch ||
      (isEager && poll()))
    submit();
}

void Queue::submit(VkCommandBuffer recorded) {
  Encoder &open = encoder();
  isLost = true;
  open.end();
  VkCommandBuffer buffers[] = {open.handle(), recorded};
  VkSubmitInfo request{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                       .commandBufferCount = recorded ? 2U : 1U,
                       .pCommandBuffers = buffers};
  check(device.vkQueueSubmit(device.queue, 1, &request, *batches[current].fence), "submit work");
  isLost = false;
  batches[current].state = Batch::State::Running;
  current = (current + 1) % kBatches;
}

void Queue::finish() {
  checkNotLost();
  if (batches[current].state == Batch::State::Recording)
    submit();
  for (std::size_t i = 0; i < kBatches; ++i)
    wait(batches[(current + i) % kBatches]);
}

void Queue::retire(std::shared_ptr<void> object) noexcept {
  bool isRecording = batches[current].state == Batch::State::Recording;
  Batch &newest = batches[isRecording ? current : (current + kBatches - 1) % kBatches];
  if (newest.state != Batch::State::Free)
    newest.retired.push_back(std::move(object));
}

} // namespace kernelc::vulkan
