#include "Objects.h"

#include "ABI/Support.h"

#include <algorithm>

namespace kernelc::vulkan {
namespace {

/// Drivers list their memory types best first.
std::uint32_t chooseMemoryType(const VkPhysicalDeviceMemoryProperties &memory,
                               std::uint32_t allowed, Block::Use use) {
  constexpr VkMemoryPropertyFlags kHost =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  VkMemoryPropertyFlags needed = use == Block::Use::Device
                                     ? VkMemoryPropertyFlags{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT}
                                     : kHost;
  VkMemoryPropertyFlags wanted = needed;
  if (use == Block::Use::Download)
    wanted |= VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  for (VkMemoryPropertyFlags flags : {wanted, needed})
    for (std::uint32_t i = 0; i < memory.memoryTypeCount; ++i)
      if (allowed >> i & 1 && (memory.memoryTypes[i].propertyFlags & flags) == flags)
        return i;
  fail(KC_ERROR_DEVICE, "the vulkan device has no memory for buffers");
}

/// The module's words, of which only the framing is checked.
std::vector<std::uint32_t> readModule(const Signature &signature, std::string_view code,
                                      bool &hasLoops) {
  constexpr std::uint32_t kMagic = 0x07230203, kHeaderWords = 5, kOpLoopMerge = 246,
                          kDontUnroll = 2;
  std::vector<std::uint32_t> words(code.size() / 4);
  code.copy(reinterpret_cast<char *>(words.data()), words.size() * 4);
  std::size_t at = kHeaderWords;
  // The compiler marks with DontUnroll only its own loops over a few leftover work-items.
  for (; at < words.size() && words[at] >> 16; at += words[at] >> 16)
    hasLoops |= (words[at] & 0xffff) == kOpLoopMerge && at + 3 < words.size() &&
                words[at + 3] != kDontUnroll;
  if (at * 4 != code.size() || words[0] != kMagic)
    fail(KC_ERROR_BUNDLE, "the code of '{}' is not SPIR-V", {signature.instance});
  return words;
}

} // namespace

Device::Device(std::unique_ptr<Adapter> chosen) : adapter(std::move(chosen)) {
  float priority = 1;
  VkDeviceQueueCreateInfo oneQueue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = adapter->queueFamily.value(),
                                   .queueCount = 1,
                                   .pQueuePriorities = &priority};
  VkDeviceCreateInfo request{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             .pNext = &adapter->features,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &oneQueue,
                             .enabledExtensionCount =
                                 static_cast<std::uint32_t>(adapter->extensions.size()),
                             .ppEnabledExtensionNames = adapter->extensions.data()};
  check(instance().vkCreateDevice(adapter->handle, &request, nullptr, &handle), "open the device");
#define KC_LOAD(name)                                                                              \
  name = reinterpret_cast<PFN_##name>(instance().vkGetDeviceProcAddr(handle, #name));
  KC_VULKAN_DEVICE_FUNCTIONS(KC_LOAD)
#undef KC_LOAD
  vkGetDeviceQueue(handle, oneQueue.queueFamilyIndex, 0, &queue);
}

Block::Block(const Device &device, VkDeviceSize bytes, Use use) : bytes(bytes) {
  std::string action = format("allocate {} bytes", {bytes});
  const Adapter &adapter = *device.adapter;
  if (bytes > adapter.maxAllocationBytes)
    fail(KC_ERROR_OUT_OF_MEMORY, "vulkan failed to {}: the limit for one buffer is {}",
         {action, adapter.maxAllocationBytes});
  VkBufferCreateInfo request{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                             .size = bytes,
                             .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                      VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  buffer = {device, device.vkCreateBuffer, device.vkDestroyBuffer, request, action};

  VkMemoryRequirements needs;
  device.vkGetBufferMemoryRequirements(device.handle, *buffer, &needs);
  VkMemoryAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                  .allocationSize = needs.size,
                                  .memoryTypeIndex =
                                      chooseMemoryType(adapter.memory, needs.memoryTypeBits, use)};
  std::uint32_t heap = adapter.memory.memoryTypes[allocation.memoryTypeIndex].heapIndex;
  if (needs.size > adapter.memory.memoryHeaps[heap].size)
    check(VK_ERROR_OUT_OF_DEVICE_MEMORY, action);
  memory = {device, device.vkAllocateMemory, device.vkFreeMemory, allocation, action};
  check(device.vkBindBufferMemory(device.handle, *buffer, *memory, 0), action);
  if (use != Use::Device) {
    void *address = nullptr;
    check(device.vkMapMemory(device.handle, *memory, 0, VK_WHOLE_SIZE, 0, &address), action);
    mapped = static_cast<std::byte *>(address);
  }
}

Pipeline::Pipeline(const Device &device, const Signature &signature, const Variant &variant) {
  constexpr std::string_view kAction = "load a kernel";
  std::vector<std::uint32_t> code = readModule(signature, variant.code, hasLoops);
  Owned<VkShaderModule> module(
      device, device.vkCreateShaderModule, device.vkDestroyShaderModule,
      VkShaderModuleCreateInfo{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                               .codeSize = code.size() * 4,
                               .pCode = code.data()},
      kAction);

  std::size_t words = variant.layout.words.size();
  std::uint32_t buffers = variant.layout.bindings.size() + (words > kMaxPushedWords);
  std::vector<VkDescriptorSetLayoutBinding> bindings;
  bindings.reserve(buffers);
  for (std::uint32_t i = 0; i < buffers; ++i)
    bindings.push_back({i, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT});
  VkDescriptorSetLayoutCreateInfo setRequest{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = buffers,
      .pBindings = bindings.data()};
  setLayout = {device, device.vkCreateDescriptorSetLayout, device.vkDestroyDescriptorSetLayout,
               setRequest, kAction};

  VkDescriptorSetLayout set = *setLayout;
  VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0, static_cast<std::uint32_t>(words * 4)};
  VkPipelineLayoutCreateInfo layoutRequest{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                           .setLayoutCount = 1,
                                           .pSetLayouts = &set,
                                           .pushConstantRangeCount =
                                               words > 0 && words <= kMaxPushedWords,
                                           .pPushConstantRanges = &pushed};
  layout = {device, device.vkCreatePipelineLayout, device.vkDestroyPipelineLayout, layoutRequest,
            kAction};

  VkComputePipelineCreateInfo request{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = *module,
                .pName = variant.entry.c_str()},
      .layout = *layout};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT subgroupSize{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
      .requiredSubgroupSize = 32};
  if (variant.needs(Feature::Subgroups) || variant.needs(Feature::Matrix)) {
    if (variant.layout.threads % 32 == 0)
      request.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
    if (device.adapter->canRequireSubgroupSize)
      request.stage.pNext = &subgroupSize;
  }
  VkPipeline created = VK_NULL_HANDLE;
  VkResult result = device.vkCreateComputePipelines(device.handle, VK_NULL_HANDLE, 1, &request,
                                                    nullptr, &created);
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    check(result, kAction);
  // Vulkan has no limit to query for these, and no result that says so.
  if (result != VK_SUCCESS && variant.layout.localBytes > 4096)
    fail(KC_ERROR_UNSUPPORTED,
         "vulkan refused '{}' (error {}), whose local arrays take {} bytes in each thread. That is "
         "likely past the driver's limit; use smaller arrays, or a buffer",
         {signature.instance, int{result}, variant.layout.localBytes});
  if (result != VK_SUCCESS || !created)
    fail(KC_ERROR_INTERNAL, "vulkan refused the code of '{}': error {}",
         {signature.instance, int{result}});
  pipeline = {device.handle, created, device.vkDestroyPipeline};
}

} // namespace kernelc::vulkan
