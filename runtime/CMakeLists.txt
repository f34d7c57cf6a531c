add_subdirectory(Core)

find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h REQUIRED)

# The C API and the drivers. Each of the two shared libraries holds a copy.
add_library(KernelcRuntime OBJECT
  Core/ApiBasics.cpp
  Core/ApiDevices.cpp
  Core/ApiKernels.cpp
  Core/Arguments.cpp
  Core/Buffer.cpp
  Core/Device.cpp
  Core/DeviceChoice.cpp
  Core/Fork.cpp
  Core/Graph.cpp
  Core/Kernel.cpp
  Core/Launch.cpp
  Core/Log.cpp
  Core/Recipe.cpp
  Core/Trial.cpp
  Core/Tuning.cpp
  Core/TypeHandle.cpp
  CPU/CPUDriver.cpp
  CPU/ObjectLoader.cpp
  CPU/Processor.cpp
  CPU/ThreadPool.cpp
  CUDA/Context.cpp
  CUDA/CUDADriver.cpp
  CUDA/Memory.cpp
  CUDA/Queue.cpp
  CUDA/TensorMaps.cpp
  OpenCL/OpenCLDriver.cpp
  Vulkan/Encoder.cpp
  Vulkan/Instance.cpp
  Vulkan/Objects.cpp
  Vulkan/Queue.cpp
  Vulkan/VulkanDriver.cpp)
target_include_directories(KernelcRuntime PRIVATE . ${VULKAN_INCLUDE_DIR})
target_compile_definitions(KernelcRuntime PRIVATE KERNELC_VERSION="${PROJECT_VERSION}")
target_link_libraries(KernelcRuntime PUBLIC KernelcCore Threads::Threads)
target_precompile_headers(KernelcRuntime PRIVATE
  <algorithm> <atomic> <chrono> <map> <memory> <mutex> <optional> <set> <span> <stdexcept> <string>
  <thread> <unordered_map> <vector>)
add_subdirectory(Bridge)

# kernelc_export_c_api(TARGET) makes a shared library export the C API and nothing else.
function(kernelc_export_c_api target)
  set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  # Drivers' threads and exit handlers outlive any dlclose.
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete)
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  # For kernelc.hpp. CMake ignores this in a project that has not enabled C++.
  target_compile_features(${target} INTERFACE cxx_std_20)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script} VERSION ${PROJECT_VERSION}
                                             SOVERSION ${PROJECT_VERSION_MAJOR})
endfunction()

add_library(kernelc-runtime SHARED NoCompiler.cpp)
add_library(kernelc::runtime ALIAS kernelc-runtime)
set_target_properties(kernelc-runtime PROPERTIES EXPORT_NAME runtime)
target_link_libraries(kernelc-runtime PRIVATE KernelcRuntime)
kernelc_export_c_api(kernelc-runtime)
