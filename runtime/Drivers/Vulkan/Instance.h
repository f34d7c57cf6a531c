// The Vulkan loader, the process's one instance, and what each of its devices can do.

#pragma once

#include "MatrixExtensions.h"
#include "kernelc/Drivers/Driver.h"

namespace kernelc::vulkan {

// clang-format off
#define KC_VULKAN_INSTANCE_FUNCTIONS(X)                                                            \
  X(vkEnumeratePhysicalDevices) X(vkEnumerateDeviceExtensionProperties)                            \
  X(vkGetPhysicalDeviceProperties) X(vkGetPhysicalDeviceProperties2)                               \
  X(vkGetPhysicalDeviceFeatures2) X(vkGetPhysicalDeviceMemoryProperties)                           \
  X(vkGetPhysicalDeviceQueueFamilyProperties) X(vkCreateDevice) X(vkGetDeviceProcAddr)
// clang-format on

#define KC_VULKAN_DECLARE(name) PFN_##name name = nullptr;

struct Instance {
  VkInstance handle = VK_NULL_HANDLE;
  KC_VULKAN_INSTANCE_FUNCTIONS(KC_VULKAN_DECLARE)
  /// Null if no driver has it.
  ListMatrixProducts listMatrixProducts = nullptr;
};

/// Created on first use and never destroyed, since drivers do not take well to being unloaded.
const Instance &instance();

void check(VkResult result, std::string_view action);

/// A physical device, with the features and extensions to enable on it.
class Adapter {
public:
  explicit Adapter(VkPhysicalDevice handle);
  /// The structs are linked by address.
  Adapter(const Adapter &) = delete;
  Adapter &operator=(const Adapter &) = delete;

  VkPhysicalDevice handle;
  DeviceInfo info;
  std::vector<const char *> extensions;
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceMemoryProperties memory{};
  std::optional<std::uint32_t> queueFamily;
  std::uint32_t timestampBits = 0;
  double secondsPerTick = 0;
  std::uint64_t maxAllocationBytes = 0;
  bool canRequireSubgroupSize = false;
  /// Mesa's lavapipe before version 26.
  bool mayCutLoopsShort = false;

private:
  bool enable(const char *extension);
  void queryFeatures();
  void queryProperties();
  void queryMatrixProducts(unsigned lanes);
  void chooseQueue();

  std::vector<VkExtensionProperties> offered;
  VkPhysicalDevice16BitStorageFeatures storage16{};
  VkPhysicalDevice8BitStorageFeatures storage8{};
  VkPhysicalDeviceShaderFloat16Int8Features narrowArithmetic{};
  VkPhysicalDeviceShaderAtomicInt64Features wideAtomics{};
  VkPhysicalDeviceShaderAtomicFloatFeaturesEXT floatAtomics{};
  VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroupControl{};
  VkPhysicalDeviceShaderSubgroupExtendedTypesFeatures subgroupTypes{};
  VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dotProduct{};
  VkPhysicalDeviceVulkanMemoryModelFeatures memoryModel{};
  MatrixFeatures matrices{};
  Matrix2Features matrices2{};
  BFloat16Features bfloat16{};
};

/// Those of Vulkan 1.1 or later that can compute, best first. With none, throws KC_ERROR_NO_DEVICE.
std::vector<std::unique_ptr<Adapter>> findAdapters();

} // namespace kernelc::vulkan
