#include "Encoder.h"

#include "ABI/Support.h"

#include <algorithm>
#include <cstring>

namespace kernelc::vulkan {
namespace {

constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

constexpr std::uint32_t kDescriptorsPerPool = 1024;
constexpr VkDeviceSize kSmallestStagingBlock = 1 << 16;
/// Past this many, a barrier is cheaper than the search for a conflict.
constexpr std::size_t kMaxTrackedAccesses = 64;

bool conflict(const Access &a, const Access &b) {
  return (a.isWritten || b.isWritten) && a.range.buffer == b.range.buffer &&
         a.range.offset < b.range.offset + b.range.bytes &&
         b.range.offset < a.range.offset + a.range.bytes;
}

} // namespace

Encoder::Encoder(const Device &device)
    : device(device),
      commandPool(device, device.vkCreateCommandPool, device.vkDestroyCommandPool,
                  VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .queueFamilyIndex = device.adapter->queueFamily.value()},
                  "create a command pool") {
  VkCommandBufferAllocateInfo request{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                      .commandPool = *commandPool,
                                      .commandBufferCount = 1};
  check(device.vkAllocateCommandBuffers(device.handle, &request, &buffer),
        "create a command buffer");
}

void Encoder::begin(VkCommandBufferUsageFlags usage) {
  check(device.vkResetCommandPool(device.handle, *commandPool, 0), "record commands");
  for (const Owned<VkDescriptorPool> &pool : descriptorPools)
    device.vkResetDescriptorPool(device.handle, *pool, 0);
  commands = stagingBlock = descriptorPool = setCount = 0;
  stagingUsed = staged = descriptorsUsed = 0;
  needsBarrier = true;
  VkCommandBufferBeginInfo request{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                   .flags = usage};
  check(device.vkBeginCommandBuffer(buffer, &request), "record commands");
}

void Encoder::end() { check(device.vkEndCommandBuffer(buffer), "record commands"); }

void Encoder::barrier() {
  VkMemoryBarrier all{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites, kWrites | kReads};
  device.vkCmdPipelineBarrier(buffer, kStages, kStages, 0, 1, &all, 0, nullptr, 0, nullptr);
  sinceBarrier.clear();
  needsBarrier = false;
}

void Encoder::order(std::span<const Access> accesses) {
  if (needsBarrier || sinceBarrier.size() > kMaxTrackedAccesses ||
      std::ranges::find_first_of(accesses, sinceBarrier, conflict) != accesses.end())
    barrier();
  sinceBarrier.insert(sinceBarrier.end(), accesses.begin(), accesses.end());
  ++commands;
}

Range Encoder::stage(const void *data, VkDeviceSize bytes) {
  while (stagingBlock < stagingBlocks.size() &&
         stagingUsed + bytes > stagingBlocks[stagingBlock].bytes) {
    ++stagingBlock;
    stagingUsed = 0;
  }
  // Growing by doubling bounds the blocks' total, whatever sizes are asked for.
  if (stagingBlock == stagingBlocks.size())
    stagingBlocks.emplace_back(device,
                               std::max(bytes, stagingBlocks.empty()
                                                   ? kSmallestStagingBlock
                                                   : 2 * stagingBlocks.back().bytes),
                               Block::Use::Upload);
  Block &block = stagingBlocks[stagingBlock];
  Range range{*block.buffer, stagingUsed, bytes};
  std::memcpy(block.mapped + stagingUsed, data, bytes);
  // No device asks for more alignment of a binding.
  stagingUsed += roundUp(bytes, 256);
  staged += bytes;
  return range;
}

void Encoder::upload(Range to, const void *data) { copy(to, stage(data, to.bytes)); }

void Encoder::copy(Range to, Range from) {
  order(std::array{Access{to, true}, Access{from, false}});
  VkBufferCopy region{from.offset, to.offset, to.bytes};
  device.vkCmdCopyBuffer(buffer, from.buffer, to.buffer, 1, &region);
}

void Encoder::download(Range to, Range from) {
  copy(to, from);
  VkMemoryBarrier toHost{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_TRANSFER_WRITE_BIT,
                         VK_ACCESS_HOST_READ_BIT};
  device.vkCmdPipelineBarrier(buffer, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0,
                              1, &toHost, 0, nullptr, 0, nullptr);
}

void Encoder::fill(Range range, std::uint32_t pattern) {
  // Vulkan fills only whole words.
  for (VkDeviceSize at = range.offset, end = at + range.bytes; at < end;) {
    Range part{range.buffer, at, (end - at) / 4 * 4};
    if (at % 4 || part.bytes == 0) {
      part.bytes = std::min(4 - at % 4, end - at);
      std::uint32_t rest = pattern >> at % 4 * 8;
      upload(part, &rest);
    } else {
      order(std::array{Access{part, true}});
      device.vkCmdFillBuffer(buffer, part.buffer, part.offset, part.bytes, pattern);
    }
    at += part.bytes;
  }
}

VkDescriptorSet Encoder::allocateSet(VkDescriptorSetLayout layout, std::uint32_t descriptors) {
  if (descriptorsUsed + descriptors > kDescriptorsPerPool) {
    ++descriptorPool;
    descriptorsUsed = 0;
  }
  if (descriptorPool == descriptorPools.size()) {
    VkDescriptorPoolSize size{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kDescriptorsPerPool};
    VkDescriptorPoolCreateInfo request{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = kDescriptorsPerPool,
                                       .poolSizeCount = 1,
                                       .pPoolSizes = &size};
    descriptorPools.emplace_back(device, device.vkCreateDescriptorPool,
                                 device.vkDestroyDescriptorPool, request, "bind buffers");
  }
  VkDescriptorSetAllocateInfo request{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                      .descriptorPool = *descriptorPools[descriptorPool],
                                      .descriptorSetCount = 1,
                                      .pSetLayouts = &layout};
  VkDescriptorSet set = VK_NULL_HANDLE;
  check(device.vkAllocateDescriptorSets(device.handle, &request, &set), "bind buffers");
  descriptorsUsed += descriptors;
  return set;
}

/// A set that holds `wanted`. Nothing that was recorded is destroyed before the next begin(), so
/// equal handles are the same objects.
VkDescriptorSet Encoder::setFor(const Pipeline &pipeline) {
  auto isSame = [](const VkDescriptorBufferInfo &a, const VkDescriptorBufferInfo &b) {
    return a.buffer == b.buffer && a.offset == b.offset && a.range == b.range;
  };
  for (const BoundSet &recent : std::span(recentSets).first(std::min(setCount, recentSets.size())))
    if (recent.pipeline == &pipeline && std::ranges::equal(recent.buffers, wanted, isSame))
      return recent.set;

  VkDescriptorSet set = allocateSet(*pipeline.setLayout, wanted.size());
  writes.clear();
  for (std::uint32_t i = 0; i < wanted.size(); ++i)
    writes.push_back({.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                      .dstSet = set,
                      .dstBinding = i,
                      .descriptorCount = 1,
                      .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                      .pBufferInfo = &wanted[i]});
  device.vkUpdateDescriptorSets(device.handle, writes.size(), writes.data(), 0, nullptr);

  BoundSet &oldest = recentSets[setCount % recentSets.size()];
  oldest.buffers = wanted;
  oldest.pipeline = &pipeline;
  oldest.set = set;
  ++setCount;
  return set;
}

void Encoder::dispatch(const Pipeline &pipeline, std::span<const Access> buffers,
                       std::span<const std::uint32_t> words, std::array<std::uint32_t, 3> groups) {
  wanted.clear();
  for (const Access &access : buffers)
    wanted.push_back({access.range.buffer, access.range.offset, access.range.bytes});
  if (words.size() > Pipeline::kMaxPushedWords) {
    Range range = stage(words.data(), words.size_bytes());
    wanted.push_back({range.buffer, range.offset, range.bytes});
    words = {};
  }
  VkDescriptorSet set = wanted.empty() ? VK_NULL_HANDLE : setFor(pipeline);

  order(buffers);
  device.vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, *pipeline.pipeline);
  if (set)
    device.vkCmdBindDescriptorSets(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, *pipeline.layout, 0, 1,
                                   &set, 0, nullptr);
  if (!words.empty())
    device.vkCmdPushConstants(buffer, *pipeline.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                              words.size_bytes(), words.data());
  device.vkCmdDispatch(buffer, groups[0], groups[1], groups[2]);
}

void Encoder::writeTimestamp(VkQueryPool pool, std::uint32_t query) {
  device.vkCmdResetQueryPool(buffer, pool, query, 1);
  device.vkCmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, pool, query);
  needsBarrier = true;
}

} // namespace kernelc::vulkan
