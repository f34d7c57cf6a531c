kernelc_add_compiler_library(KernelcTextTargets
  Expr.cpp
  Expressions.cpp
  Language.cpp
  Liveness.cpp
  Namer.cpp
  Printer.cpp
)
target_link_libraries(KernelcTextTargets PRIVATE KernelcCodeGenCommon KernelcTransforms)
add_subdirectory(GLSL)
add_subdirectory(OpenCL)
add_subdirectory(WGSL)
