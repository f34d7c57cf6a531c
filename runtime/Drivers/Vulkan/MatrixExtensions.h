// VK_KHR_cooperative_matrix, VK_NV_cooperative_matrix2 and VK_KHR_shader_bfloat16, under names of
// our own, since Debian 12's headers predate them.

#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <cstdint>

namespace kernelc::vulkan {

constexpr std::uint32_t kMatrixFeaturesType = 1000506000, kMatrixProductType = 1000506001,
                        kMatrix2FeaturesType = 1000593000, kBFloat16FeaturesType = 1000141000;
// VkComponentTypeKHR
constexpr std::uint32_t kFloat16 = 0, kFloat32 = 1, kSigned8 = 3, kSigned32 = 5,
                        kBFloat16 = 1000141000;
// VkScopeKHR
constexpr std::uint32_t kSubgroupScope = 3;

/// VkPhysicalDeviceCooperativeMatrixFeaturesKHR.
struct MatrixFeatures {
  std::uint32_t sType;
  void *pNext;
  VkBool32 cooperativeMatrix, robustBufferAccess;
};

/// VkPhysicalDeviceCooperativeMatrix2FeaturesNV.
struct Matrix2Features {
  std::uint32_t sType;
  void *pNext;
  VkBool32 workgroupScope, flexibleDimensions, reductions, conversions, perElementOperations,
      tensorAddressing, blockLoads;
};

/// VkPhysicalDeviceShaderBfloat16FeaturesKHR.
struct BFloat16Features {
  std::uint32_t sType;
  void *pNext;
  VkBool32 type, dotProduct, cooperativeMatrix;
};

/// VkCooperativeMatrixPropertiesKHR.
struct MatrixProduct {
  std::uint32_t sType = kMatrixProductType;
  void *pNext;
  std::uint32_t rows, columns, depth;
  std::uint32_t left, right, sum, result;
  VkBool32 saturates;
  std::uint32_t scope;
};

/// vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR.
using ListMatrixProducts = VkResult(VKAPI_PTR *)(VkPhysicalDevice, std::uint32_t *,
                                                 MatrixProduct *);

} // namespace kernelc::vulkan
