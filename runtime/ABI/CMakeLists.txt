# All that the compiler and the runtime share.
add_library(KernelcABI STATIC
  Bundle.cpp
  Capabilities.cpp
  Capability.cpp
  Comparison.cpp
  Elements.cpp
  Expression.cpp
  Floats.cpp
  Json.cpp
  Messages.cpp
  PlanExpressions.cpp
  Spelling.cpp
  Support.cpp
  Tiles.cpp
  Type.cpp
  ValueText.cpp
)
target_link_libraries(KernelcABI PRIVATE nlohmann_json::nlohmann_json)
kernelc_precompile(KernelcABI <kernelc/ABI/Program.h>)
set_source_files_properties(Json.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>
                                                SKIP_PRECOMPILE_HEADERS ON)
if(KERNELC_SANITIZE MATCHES fuzzer)
  # The bundle fuzzer spends its time here.
  target_compile_options(KernelcABI PRIVATE -O1)
endif()
