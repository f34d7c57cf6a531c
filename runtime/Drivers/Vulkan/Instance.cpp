#include "Instance.h"

#include "ABI/Support.h"
#include "System/System.h"

#include <algorithm>
#include <charconv>
#include <mutex>

namespace kernelc::vulkan {
namespace {

Instance createInstance() {
  PFN_vkGetInstanceProcAddr find = nullptr;
  SharedLibrary({"libvulkan.so.1", "libvulkan.so"}).require(find, "vkGetInstanceProcAddr");
  auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));

  VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                .pEngineName = "kernelc",
                                .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo request{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};
  Instance result;
  VkResult status = create(&request, nullptr, &result.handle);
  if (status == VK_ERROR_INCOMPATIBLE_DRIVER)
    fail(KC_ERROR_NO_DEVICE, "no driver for Vulkan 1.1 or later is installed");
  if (status != VK_SUCCESS)
    fail(KC_ERROR_NO_DEVICE, "Vulkan failed to start: error {}", {int{status}});
#define KC_LOAD(name) result.name = reinterpret_cast<PFN_##name>(find(result.handle, #name));
  KC_VULKAN_INSTANCE_FUNCTIONS(KC_LOAD)
#undef KC_LOAD
  result.listMatrixProducts = reinterpret_cast<ListMatrixProducts>(
      find(result.handle, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  return result;
}

/// Calls a function that first counts its items and then lists them.
template <class T, class Function, class... Arguments>
std::vector<T> enumerate(Function function, Arguments... arguments) {
  std::uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<T> items(count);
  function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

template <class Head, class T>
void link(Head &head, T &next, decltype(T::sType) type) {
  next.sType = type;
  next.pNext = head.pNext;
  head.pNext = &next;
}

DeviceInfo::Kind kindOf(VkPhysicalDeviceType type) {
  if (type == VK_PHYSICAL_DEVICE_TYPE_CPU)
    return DeviceInfo::Kind::Software;
  return type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? DeviceInfo::Kind::DiscreteGPU
                                                      : DeviceInfo::Kind::IntegratedGPU;
}

/// 22 for "Mesa 22.3.6 (LLVM 15.0.6)".
unsigned mesaVersion(std::string_view driverInfo) {
  unsigned major = 0;
  if (driverInfo.starts_with("Mesa "))
    std::from_chars(driverInfo.begin() + 5, driverInfo.end(), major);
  return major;
}

} // namespace

const Instance &instance() {
  static const Instance created = createInstance();
  return created;
}

void check(VkResult result, std::string_view action) {
  switch (result) {
  case VK_SUCCESS:
    return;
  case VK_ERROR_OUT_OF_HOST_MEMORY:
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
  case VK_ERROR_TOO_MANY_OBJECTS:
    fail(KC_ERROR_OUT_OF_MEMORY, "vulkan failed to {}: out of memory", {action});
  case VK_ERROR_DEVICE_LOST:
    fail(KC_ERROR_DEVICE, "vulkan failed to {}: the device was lost", {action});
  default:
    fail(KC_ERROR_DEVICE, "vulkan failed to {}: error {}", {action, int{result}});
  }
}

Adapter::Adapter(VkPhysicalDevice handle)
    : handle(handle), offered(enumerate<VkExtensionProperties>(
                          instance().vkEnumerateDeviceExtensionProperties, handle, nullptr)) {
  info.capabilities.target = "spirv";
  queryFeatures();
  queryProperties();
  chooseQueue();
  instance().vkGetPhysicalDeviceMemoryProperties(handle, &memory);
}

bool Adapter::enable(const char *extension) {
  bool isOffered = std::ranges::any_of(offered, [&](const VkExtensionProperties &entry) {
    return std::string_view(entry.extensionName) == extension;
  });
  if (isOffered)
    extensions.push_back(extension);
  return isOffered;
}

/// Drivers go on listing an extension once it is core, so this one path serves every version.
void Adapter::queryFeatures() {
#define KC_FEATURES(name) VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##name
  link(features, storage16, KC_FEATURES(16BIT_STORAGE_FEATURES));
  if (enable("VK_KHR_8bit_storage"))
    link(features, storage8, KC_FEATURES(8BIT_STORAGE_FEATURES));
  if (enable("VK_KHR_shader_float16_int8"))
    link(features, narrowArithmetic, KC_FEATURES(SHADER_FLOAT16_INT8_FEATURES));
  if (enable("VK_KHR_shader_atomic_int64"))
    link(features, wideAtomics, KC_FEATURES(SHADER_ATOMIC_INT64_FEATURES));
  if (enable("VK_EXT_shader_atomic_float"))
    link(features, floatAtomics, KC_FEATURES(SHADER_ATOMIC_FLOAT_FEATURES_EXT));
  if (enable("VK_EXT_subgroup_size_control"))
    link(features, subgroupControl, KC_FEATURES(SUBGROUP_SIZE_CONTROL_FEATURES_EXT));
  if (enable("VK_KHR_shader_subgroup_extended_types"))
    link(features, subgroupTypes, KC_FEATURES(SHADER_SUBGROUP_EXTENDED_TYPES_FEATURES));
  if (enable("VK_KHR_shader_integer_dot_product"))
    link(features, dotProduct, KC_FEATURES(SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR));
  if (enable("VK_KHR_vulkan_memory_model"))
    link(features, memoryModel, KC_FEATURES(VULKAN_MEMORY_MODEL_FEATURES));
#undef KC_FEATURES
  if (memoryModel.sType && enable("VK_KHR_cooperative_matrix"))
    link(features, matrices, kMatrixFeaturesType);
  if (matrices.sType && enable("VK_NV_cooperative_matrix2"))
    link(features, matrices2, kMatrix2FeaturesType);
  if (matrices.sType && enable("VK_KHR_shader_bfloat16"))
    link(features, bfloat16, kBFloat16FeaturesType);
  enable("VK_KHR_portability_subset");
  instance().vkGetPhysicalDeviceFeatures2(handle, &features);

  // Kernels check their own bounds, and robust buffer access would do so again.
  VkPhysicalDeviceFeatures &core = features.features;
  core = {.shaderFloat64 = core.shaderFloat64,
          .shaderInt64 = core.shaderInt64,
          .shaderInt16 = core.shaderInt16};
  matrices.robustBufferAccess = VK_FALSE;
  // The memory model without its device scope would forbid our atomics.
  if (!memoryModel.vulkanMemoryModelDeviceScope)
    memoryModel.vulkanMemoryModel = memoryModel.vulkanMemoryModelAvailabilityVisibilityChains = 0;

  const std::pair<Feature, bool> reported[] = {
      {Feature::NativeConvert, true},
      {Feature::Int8, storage8.storageBuffer8BitAccess},
      {Feature::Int16, storage16.storageBuffer16BitAccess},
      {Feature::Int64, core.shaderInt64},
      {Feature::F16, narrowArithmetic.shaderFloat16},
      {Feature::F64, core.shaderFloat64},
      {Feature::Dot4, dotProduct.shaderIntegerDotProduct},
      {Feature::AtomicI64, core.shaderInt64 && wideAtomics.shaderBufferInt64Atomics},
      {Feature::SharedAtomicI64, core.shaderInt64 && wideAtomics.shaderSharedInt64Atomics},
      {Feature::AtomicAddF32,
       floatAtomics.shaderBufferFloat32AtomicAdd && floatAtomics.shaderSharedFloat32AtomicAdd},
      {Feature::AtomicAddF64, core.shaderFloat64 && floatAtomics.shaderBufferFloat64AtomicAdd &&
                                  floatAtomics.shaderSharedFloat64AtomicAdd},
  };
  for (auto [feature, isPresent] : reported)
    if (isPresent)
      info.capabilities.features.insert(feature);
}

void Adapter::queryProperties() {
  VkPhysicalDeviceProperties2 all{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  VkPhysicalDeviceSubgroupProperties subgroups{};
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes{};
  VkPhysicalDeviceMaintenance3Properties maintenance{};
  VkPhysicalDeviceDriverProperties driver{};
  VkPhysicalDeviceFloatControlsProperties floats{};
  link(all, subgroups, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
  link(all, maintenance, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
  if (subgroupControl.subgroupSizeControl)
    link(all, sizes, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT);
  if (enable("VK_KHR_shader_float_controls"))
    link(all, floats, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES);
  if (enable("VK_KHR_driver_properties"))
    link(all, driver, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES);
  instance().vkGetPhysicalDeviceProperties2(handle, &all);

  const VkPhysicalDeviceLimits &limits = all.properties.limits;
  info.description = all.properties.deviceName;
  info.kind = kindOf(all.properties.deviceType);
  std::ranges::copy(limits.maxComputeWorkGroupCount, info.maxGroups.begin());
  info.maxBindingBytes = limits.maxStorageBufferRange;
  Capabilities &capabilities = info.capabilities;
  capabilities.limits = {
      .groupSize =
          std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]),
      .sharedBytes = limits.maxComputeSharedMemorySize,
      // One more may be needed for the words.
      .buffers = std::min({limits.maxPerStageDescriptorStorageBuffers,
                           limits.maxDescriptorSetStorageBuffers, 257U}) -
                 1,
      .bindingAlignment = std::max<std::uint32_t>(limits.minStorageBufferOffsetAlignment, 16)};
  if (hasCloseEstimates(all.properties.vendorID))
    capabilities.features.insert(Feature::CloseEstimates);
  if (keepsGroupsRunning(all.properties.vendorID))
    capabilities.features.insert(Feature::ForwardProgress);

  constexpr VkSubgroupFeatureFlags kNeeded = VK_SUBGROUP_FEATURE_BASIC_BIT |
                                             VK_SUBGROUP_FEATURE_BALLOT_BIT |
                                             VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  canRequireSubgroupSize = sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
                           sizes.minSubgroupSize <= 32 && sizes.maxSubgroupSize >= 32 &&
                           sizes.maxComputeWorkgroupSubgroups >= capabilities.limits.groupSize / 32;
  bool isAlways32 = sizes.minSubgroupSize == 32 && sizes.maxSubgroupSize == 32;
  if (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
      (subgroups.supportedOperations & kNeeded) == kNeeded &&
      subgroupControl.computeFullSubgroups && (canRequireSubgroupSize || isAlways32))
    capabilities.features.insert(Feature::Subgroups);

  // Code with such matrices runs on full subgroups: of 32 where it can, else of the usual size.
  if (matrices.cooperativeMatrix && memoryModel.vulkanMemoryModel &&
      subgroupControl.computeFullSubgroups && instance().listMatrixProducts)
    queryMatrixProducts(canRequireSubgroupSize ? 32 : subgroups.subgroupSize);
  // Code that uses these is SPIR-V 1.6, which came with Vulkan 1.3.
  if (capabilities.has(Feature::Matrix) && all.properties.apiVersion >= VK_API_VERSION_1_3 &&
      matrices2.reductions && matrices2.conversions && matrices2.perElementOperations)
    capabilities.features.insert(Feature::MatrixElements);

  secondsPerTick = limits.timestampPeriod * 1e-9;
  maxAllocationBytes = maintenance.maxMemoryAllocationSize;
  const bool isOldLlvmpipe =
      driver.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && mesaVersion(driver.driverInfo) < 26;
  mayCutLoopsShort = isOldLlvmpipe;
  if (mayCutLoopsShort)
    capabilities.features.insert(Feature::LoopLimit);
  // A device may insist on one rounding mode for all of a shader's float types.
  if (floats.shaderRoundingModeRTEFloat32 &&
      (floats.shaderRoundingModeRTEFloat64 || !capabilities.has(Feature::F64)) &&
      (floats.shaderRoundingModeRTEFloat16 || !capabilities.has(Feature::F16)))
    capabilities.features.insert(Feature::NearestEven);
  // That llvmpipe claims it too, but still takes x * 0 for 0, and x + 0 for x.
  if (floats.shaderSignedZeroInfNanPreserveFloat32 && capabilities.has(Feature::NearestEven) &&
      !isOldLlvmpipe)
    capabilities.features.insert(Feature::SpecialValues);
}

void Adapter::queryMatrixProducts(unsigned lanes) {
  const struct {
    Scalar type;
    std::uint32_t factor, sum;
    bool isEnabled;
  } types[] = {
      {Scalar::F16, kFloat16, kFloat32, narrowArithmetic.shaderFloat16 != 0},
      {Scalar::BF16, kBFloat16, kFloat32, bfloat16.type && bfloat16.cooperativeMatrix},
      {Scalar::I8, kSigned8, kSigned32, narrowArithmetic.shaderInt8 != 0},
  };
  for (const MatrixProduct &product :
       enumerate<MatrixProduct>(instance().listMatrixProducts, handle))
    for (const auto &[type, factor, sum, isEnabled] : types)
      if (isEnabled && product.left == factor && product.right == factor && product.sum == sum &&
          product.result == sum && !product.saturates && product.scope == kSubgroupScope)
        info.capabilities.features.insert(
            {Feature::Matrix,
             CooperativeShape{type, product.rows, product.columns, product.depth, lanes}});
}

void Adapter::chooseQueue() {
  auto families = enumerate<VkQueueFamilyProperties>(
      instance().vkGetPhysicalDeviceQueueFamilyProperties, handle);
  for (std::uint32_t i = 0; i < families.size() && !queueFamily; ++i) {
    if (families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) {
      queueFamily = i;
      timestampBits = families[i].timestampValidBits;
    }
  }
}

std::vector<std::unique_ptr<Adapter>> findAdapters() {
  // Older loaders and layers rebuild their list of devices without a lock.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);

  std::vector<std::unique_ptr<Adapter>> adapters;
  for (VkPhysicalDevice device :
       enumerate<VkPhysicalDevice>(instance().vkEnumeratePhysicalDevices, instance().handle)) {
    VkPhysicalDeviceProperties properties;
    instance().vkGetPhysicalDeviceProperties(device, &properties);
    if (properties.apiVersion < VK_API_VERSION_1_1)
      continue;
    auto adapter = std::make_unique<Adapter>(device);
    auto firstSlower = std::ranges::find_if(
        adapters, [&](const auto &other) { return other->info.kind > adapter->info.kind; });
    if (adapter->queueFamily)
      adapters.insert(firstSlower, std::move(adapter));
  }
  if (adapters.empty())
    fail(KC_ERROR_NO_DEVICE, "the Vulkan drivers have no device of version 1.1 or later");
  return adapters;
}

} // namespace kernelc::vulkan
