include_directories(${CMAKE_CURRENT_SOURCE_DIR})
add_subdirectory(ABI)

# The C API and the drivers. Each of the two shared libraries holds a copy.
add_library(KernelcRuntime OBJECT)
target_compile_definitions(KernelcRuntime PRIVATE KERNELC_VERSION="${PROJECT_VERSION}")
target_link_libraries(KernelcRuntime PUBLIC KernelcABI Threads::Threads ${CMAKE_DL_LIBS})
kernelc_precompile(KernelcRuntime <atomic> <chrono> <mutex> <thread> <kernelc/Drivers/Driver.h>)
add_subdirectory(System)
add_subdirectory(Drivers)
add_subdirectory(Launch)
add_subdirectory(Measure)
add_subdirectory(API)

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
