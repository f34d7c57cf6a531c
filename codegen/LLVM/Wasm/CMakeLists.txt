find_path(BINARYEN_INCLUDE_DIR binaryen-c.h REQUIRED)
target_include_directories(KernelcLLVMTargets SYSTEM PRIVATE ${BINARYEN_INCLUDE_DIR})

kernelc_llvm_config(skipped_targets --targets-built)
list(REMOVE_ITEM skipped_targets NVPTX WebAssembly X86)
list(TRANSFORM skipped_targets REPLACE ".+" "SKIP(\\0)")
list(JOIN skipped_targets "\n" skipped_targets)
configure_file(UnusedTargets.cpp.in UnusedTargets.cpp @ONLY)

target_sources(KernelcLLVMTargets PRIVATE
  Binaryen.cpp
  Link.cpp
  PinConstants.cpp
  ShapeVectors.cpp
  WasmTarget.cpp
  WasmTranslator.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/UnusedTargets.cpp
)
