# What the compiler and the runtime share.
add_library(KernelcCore STATIC
  Bundle.cpp
  BundleModule.cpp
  Capabilities.cpp
  Comparison.cpp
  Driver.cpp
  Elements.cpp
  Expression.cpp
  Interrupt.cpp
  Json.cpp
  Support.cpp
  System.cpp
  Type.cpp)
target_link_libraries(KernelcCore PRIVATE nlohmann_json::nlohmann_json Threads::Threads
                                          ${CMAKE_DL_LIBS})
set_source_files_properties(Json.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
if(KERNELC_SANITIZE MATCHES fuzzer)
  # The bundle fuzzer spends its time here.
  target_compile_options(KernelcCore PRIVATE -O1)
endif()
