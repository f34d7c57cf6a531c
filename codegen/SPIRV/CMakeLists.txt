find_package(SPIRV-Headers REQUIRED)
find_library(SPIRV_TOOLS_LIBRARY NAMES libSPIRV-Tools.a SPIRV-Tools REQUIRED)

kernelc_add_compiler_library(KernelcSPIRVTarget
  Arithmetic.cpp
  Emitter.cpp
  Fragments.cpp
  ModuleWriter.cpp
  SPIRVTarget.cpp
  Storage.cpp)
target_link_libraries(KernelcSPIRVTarget PRIVATE KernelcCodeGenCommon SPIRV-Headers::SPIRV-Headers
                                                 ${SPIRV_TOOLS_LIBRARY})
