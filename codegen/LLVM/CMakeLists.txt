# PTX, X86 and Wasm are one library, because they share a precompiled header with LLVM's IR.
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
)
target_link_libraries(KernelcLLVMTargets PUBLIC KernelcIR KernelcCodeGenCommon)
target_compile_options(KernelcLLVMTargets PRIVATE $<$<CONFIG:Release>:-O1>)
target_precompile_headers(KernelcLLVMTargets PRIVATE Precompiled.h)
add_dependencies(KernelcLLVMTargets KernelcTableGen)
add_subdirectory(PTX)
add_subdirectory(Wasm)
add_subdirectory(X86)
