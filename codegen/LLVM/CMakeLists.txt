# PTX, CPU and Wasm are one library, because they share a precompiled header with LLVM's IR.

find_path(BINARYEN_INCLUDE_DIR binaryen-c.h REQUIRED)
kernelc_llvm_config(skipped_targets --targets-built)
list(REMOVE_ITEM skipped_targets NVPTX WebAssembly X86)
list(TRANSFORM skipped_targets REPLACE ".+" "SKIP(\\0)")
list(JOIN skipped_targets "\n" skipped_targets)
configure_file(../Wasm/UnusedTargets.cpp.in UnusedTargets.cpp @ONLY)

add_library(KernelcLLVMTargets STATIC
  Backend.cpp
  LaneAccess.cpp
  Math.cpp
  Memory.cpp
  Outline.cpp
  SerialTranslator.cpp
  Translator.cpp
  TuneLanes.cpp
  Vectors.cpp
  WidenMasks.cpp
  ../CPU/CPUTarget.cpp
  ../CPU/Streams.cpp
  ../PTX/MatrixInstructions.cpp
  ../PTX/PTXTarget.cpp
  ../PTX/PTXTranslator.cpp
  ../Wasm/Binaryen.cpp
  ../Wasm/Link.cpp
  ../Wasm/PinConstants.cpp
  ../Wasm/ShapeVectors.cpp
  ../Wasm/WasmTarget.cpp
  ../Wasm/WasmTranslator.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/UnusedTargets.cpp
)
target_include_directories(KernelcLLVMTargets SYSTEM PRIVATE ${BINARYEN_INCLUDE_DIR})
target_link_libraries(KernelcLLVMTargets PUBLIC KernelcIR KernelcSource)
target_compile_options(KernelcLLVMTargets PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(KernelcLLVMTargets PRIVATE Precompiled.h)
add_dependencies(KernelcLLVMTargets KernelcTableGen)
