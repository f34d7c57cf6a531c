kernelc_add_compiler_library(KernelcDriver
  Cache.cpp
  CacheKey.cpp
  CompiledInstance.cpp
  Compiler.cpp
  DiskCache.cpp
  IRModule.cpp
  SourceInstances.cpp
  SourceModule.cpp
  TuningFolder.cpp
)
target_link_libraries(KernelcDriver PRIVATE
  KernelcCodeGen KernelcIRGen KernelcInterpreter KernelcPrelude KernelcStd KernelcTransforms
  nlohmann_json::nlohmann_json)

add_library(kernelc SHARED)
add_library(kernelc::kernelc ALIAS kernelc)
target_link_libraries(kernelc PRIVATE KernelcRuntime KernelcDriver)
kernelc_export_c_api(kernelc)
# The cache's keys start with the build id.
target_link_options(kernelc PRIVATE LINKER:--build-id LINKER:--no-undefined)
