// A command buffer with its descriptors and staging memory, which are all reused when it is.
// Commands take effect in order: one gets a barrier if it conflicts with any since the last
// barrier.

#pragma once

#include "Objects.h"

namespace kernelc::vulkan {

struct Access {
  Range range;
  bool isWritten;
};

class Encoder {
public:
  explicit Encoder(const Device &device);

  /// Discards what was recorded, which must have finished running.
  void begin(VkCommandBufferUsageFlags usage);
  void end();
  VkCommandBuffer handle() const { return buffer; }

  void upload(Range to, const void *data);
  void copy(Range to, Range from);
  /// The host may read `to` once this command buffer has run.
  void download(Range to, Range from);
  void fill(Range range, std::uint32_t pattern);
  void dispatch(const Pipeline &pipeline, std::span<const Access> buffers,
                std::span<const std::uint32_t> words, std::array<std::uint32_t, 3> groups);
  /// After all that came before, and before all that follows.
  void writeTimestamp(VkQueryPool pool, std::uint32_t query);

  std::size_t commandCount() const { return commands; }
  VkDeviceSize stagedBytes() const { return staged; }

private:
  struct BoundSet {
    const Pipeline *pipeline;
    std::vector<VkDescriptorBufferInfo> buffers;
    VkDescriptorSet set;
  };

  void order(std::span<const Access> accesses);
  void barrier();
  Range stage(const void *data, VkDeviceSize bytes);
  VkDescriptorSet setFor(const Pipeline &pipeline);
  VkDescriptorSet allocateSet(VkDescriptorSetLayout layout, std::uint32_t descriptors);

  const Device &device;
  Owned<VkCommandPool> commandPool;
  VkCommandBuffer buffer = VK_NULL_HANDLE;
  std::size_t commands = 0;

  std::vector<Access> sinceBarrier;
  /// What earlier command buffers touched is unknown.
  bool needsBarrier = true;

  std::vector<Block> stagingBlocks;
  std::size_t stagingBlock = 0;
  VkDeviceSize stagingUsed = 0;
  VkDeviceSize staged = 0;

  std::vector<Owned<VkDescriptorPool>> descriptorPools;
  std::size_t descriptorPool = 0;
  std::uint32_t descriptorsUsed = 0;
  /// The latest sets, in a ring: a launch often repeats a recent one.
  std::array<BoundSet, 8> recentSets{};
  std::size_t setCount = 0;
  std::vector<VkDescriptorBufferInfo> wanted;
  std::vector<VkWriteDescriptorSet> writes;
};

} // namespace kernelc::vulkan
