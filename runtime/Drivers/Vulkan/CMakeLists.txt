find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)
target_include_directories(KernelcRuntime PRIVATE ${VULKAN_INCLUDE_DIR})
target_sources(KernelcRuntime PRIVATE
  Encoder.cpp
  Instance.cpp
  Objects.cpp
  Queue.cpp
  VulkanDriver.cpp
)
