include_directories(${CMAKE_CURRENT_SOURCE_DIR})

add_subdirectory(Common)
add_subdirectory(Text)
add_subdirectory(SPIRV)
add_subdirectory(LLVM)

kernelc_add_compiler_library(KernelcCodeGen Targets.cpp)
target_link_libraries(KernelcCodeGen PUBLIC KernelcTextTargets KernelcSPIRVTarget KernelcLLVMTargets)
