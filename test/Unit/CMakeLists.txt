find_package(GTest REQUIRED)
find_package(ZLIB REQUIRED)

add_library(KernelcUnitTests OBJECT Buffers.cpp Host.cpp Launches.cpp Main.cpp)
kernelc_embed(KernelcUnitTests testKernels ${CMAKE_CURRENT_SOURCE_DIR} kernels.kc)
target_link_libraries(KernelcUnitTests PUBLIC GTest::gtest ZLIB::ZLIB Threads::Threads)
target_compile_definitions(KernelcUnitTests PRIVATE KERNELC_IS_SANITIZED=$<BOOL:$<1:${KERNELC_SANITIZE}>>)
# Optimising GoogleTest's macros takes longer than the tests do.
target_compile_options(KernelcUnitTests PRIVATE -O0 -Wno-sign-compare)

add_executable(kernelc-unit-runtime)
target_link_libraries(kernelc-unit-runtime PRIVATE KernelcUnitTests kernelc-runtime)
if(TARGET kernelc)
  add_executable(kernelc-unit-tests)
  target_link_libraries(kernelc-unit-tests PRIVATE KernelcUnitTests kernelc)
endif()
