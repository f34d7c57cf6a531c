include_directories(${CMAKE_CURRENT_SOURCE_DIR})

kernelc_add_compiler_library(KernelcCodeGen Targets.cpp)
add_subdirectory(Source)
add_subdirectory(LLVM)
target_link_libraries(KernelcCodeGen PUBLIC KernelcLLVMTargets)
add_subdirectory(GLSL)
add_subdirectory(OpenCL)
add_subdirectory(SPIRV)
add_subdirectory(WGSL)
target_link_libraries(KernelcCodeGen PUBLIC KernelcGLSLTarget KernelcOpenCLTarget KernelcSPIRVTarget
                                            KernelcWGSLTarget)
