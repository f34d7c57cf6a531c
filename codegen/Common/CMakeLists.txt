kernelc_add_compiler_library(KernelcCodeGenCommon
  Instructions.cpp
  LaunchComment.cpp
  Resources.cpp
  Vulkan.cpp
)
