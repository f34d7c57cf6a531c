// A logical device, and owners for the objects made from it.

#pragma once

#include "Instance.h"

namespace kernelc::vulkan {

// clang-format off
#define KC_VULKAN_DEVICE_FUNCTIONS(X)                                                              \
  X(vkDestroyDevice) X(vkGetDeviceQueue) X(vkDeviceWaitIdle) X(vkQueueSubmit)                      \
  X(vkCreateBuffer) X(vkDestroyBuffer) X(vkGetBufferMemoryRequirements) X(vkAllocateMemory)        \
  X(vkFreeMemory) X(vkBindBufferMemory) X(vkMapMemory)                                             \
  X(vkCreateShaderModule) X(vkDestroyShaderModule) X(vkCreateDescriptorSetLayout)                  \
  X(vkDestroyDescriptorSetLayout) X(vkCreatePipelineLayout) X(vkDestroyPipelineLayout)             \
  X(vkCreateComputePipelines) X(vkDestroyPipeline)                                                 \
  X(vkCreateDescriptorPool) X(vkDestroyDescriptorPool) X(vkResetDescriptorPool)                    \
  X(vkAllocateDescriptorSets) X(vkUpdateDescriptorSets)                                            \
  X(vkCreateCommandPool) X(vkDestroyCommandPool) X(vkResetCommandPool)                             \
  X(vkAllocateCommandBuffers) X(vkBeginCommandBuffer) X(vkEndCommandBuffer)                        \
  X(vkCmdPipelineBarrier) X(vkCmdCopyBuffer) X(vkCmdFillBuffer) X(vkCmdBindPipeline)               \
  X(vkCmdBindDescriptorSets) X(vkCmdPushConstants) X(vkCmdDispatch)                                \
  X(vkCreateFence) X(vkDestroyFence) X(vkResetFences) X(vkWaitForFences) X(vkGetFenceStatus)       \
  X(vkCreateQueryPool) X(vkDestroyQueryPool) X(vkCmdResetQueryPool) X(vkCmdWriteTimestamp)         \
  X(vkGetQueryPoolResults)
// clang-format on

struct Device {
  explicit Device(std::unique_ptr<Adapter> adapter);
  Device(const Device &) = delete;
  Device &operator=(const Device &) = delete;
  ~Device() { vkDestroyDevice(handle, nullptr); }

  std::unique_ptr<Adapter> adapter;
  VkDevice handle = VK_NULL_HANDLE;
  VkQueue queue = VK_NULL_HANDLE;
  KC_VULKAN_DEVICE_FUNCTIONS(KC_VULKAN_DECLARE)
};

template <class Handle>
class Owned {
public:
  using Destroy = void (*)(VkDevice, Handle, const VkAllocationCallbacks *);

  Owned() = default;
  Owned(VkDevice device, Handle handle, Destroy destroy) : handle(handle, {device, destroy}) {}

  /// For the many functions of the form vkCreateThing(device, &request, allocator, &handle).
  template <class Create, class Request>
  Owned(const Device &device, Create create, Destroy destroy, const Request &request,
        std::string_view action) {
    Handle created = VK_NULL_HANDLE;
    check(create(device.handle, &request, nullptr, &created), action);
    *this = {device.handle, created, destroy};
  }

  Handle operator*() const { return handle.get(); }

private:
  struct Deleter {
    VkDevice device;
    Destroy destroy;
    void operator()(Handle doomed) const { destroy(device, doomed, nullptr); }
  };

  std::unique_ptr<std::remove_pointer_t<Handle>, Deleter> handle;
};

struct Range {
  VkBuffer buffer;
  VkDeviceSize offset;
  VkDeviceSize bytes;
};

/// A buffer with memory of its own.
struct Block {
  enum class Use : std::uint8_t { Device, Upload, Download };

  Block(const Device &device, VkDeviceSize bytes, Use use);

  Owned<VkDeviceMemory> memory;
  Owned<VkBuffer> buffer;
  VkDeviceSize bytes;
  /// Null for Use::Device.
  std::byte *mapped = nullptr;
};

struct Pipeline {
  /// What every device has room for.
  static constexpr std::size_t kMaxPushedWords = 32;

  Pipeline(const Device &device, const Signature &signature, const Variant &variant);

  Owned<VkDescriptorSetLayout> setLayout;
  Owned<VkPipelineLayout> layout;
  Owned<VkPipeline> pipeline;
  bool hasLoops = false;
};

} // namespace kernelc::vulkan
