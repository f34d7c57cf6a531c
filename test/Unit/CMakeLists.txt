find_package(GTest REQUIRED)
find_package(ZLIB REQUIRED)

add_library(KernelcUnitTests OBJECT Buffers.cpp Host.cpp Launches.cpp Main.cpp Tensors.cpp)
kernelc_embed(KernelcUnitTests testKernels ${CMAKE_CURRENT_SOURCE_DIR} kernels.kc)
kernelc_embed(KernelcUnitTests storedBundles ${PROJECT_SOURCE_DIR}/test/Bundles format1.kcb)
target_link_libraries(KernelcUnitTests PUBLIC GTest::gtest ZLIB::ZLIB Threads::Threads)
target_compile_definitions(KernelcUnitTests PRIVATE KERNELC_IS_SANITIZED=$<BOOL:$<1:${KERNELC_SANITIZE}>>)
# Optimising GoogleTest's macros takes longer than the tests do.
target_compile_options(KernelcUnitTests PRIVATE -O0 -Wno-sign-compare)
kernelc_precompile(KernelcUnitTests <gtest/gtest.h> <kernelc/kernelc.hpp>)

add_executable(kernelc-unit-runtime)
target_link_libraries(kernelc-unit-runtime PRIVATE KernelcUnitTests kernelc-runtime)
if(TARGET kernelc)
  add_executable(kernelc-unit-tests)
  target_link_libraries(kernelc-unit-tests PRIVATE KernelcUnitTests kernelc)
endif()

# It has a driver of its own, so it links the runtime's objects and not the library.
add_executable(kernelc-corpus-tests Corpus.cpp Geometry.cpp RecordingDriver.cpp
                                    ${PROJECT_SOURCE_DIR}/runtime/NoCompiler.cpp)
kernelc_embed(kernelc-corpus-tests corpusFiles ${PROJECT_SOURCE_DIR}/test/Launches devices.json
              arguments.json bindings.json bundles.json defaults.json expressions.json floats.json
              grids.json instances.json plans.json recipes.json tensors.json variants.json)
target_include_directories(kernelc-corpus-tests PRIVATE ${PROJECT_SOURCE_DIR}/runtime)
target_link_libraries(kernelc-corpus-tests PRIVATE KernelcRuntime GTest::gtest ZLIB::ZLIB
                                                   nlohmann_json::nlohmann_json)
target_compile_options(kernelc-corpus-tests PRIVATE -O0)

if(TARGET KernelcSema)
  # It links no MLIR code, which keeps Syntax and Sema usable by an editor.
  add_executable(kernelc-sema-tests Sema.cpp)
  target_link_libraries(kernelc-sema-tests PRIVATE KernelcSema GTest::gtest_main)
  target_compile_options(kernelc-sema-tests PRIVATE -O0 -Wno-sign-compare)
endif()
