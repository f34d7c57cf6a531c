target_sources(KernelcRuntime PRIVATE
  Driver.cpp
)
add_subdirectory(Bridge)
add_subdirectory(CPU)
add_subdirectory(CUDA)
add_subdirectory(OpenCL)
add_subdirectory(Vulkan)
