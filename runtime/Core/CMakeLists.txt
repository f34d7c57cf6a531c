# What the compiler and the runtime share.
add_library(KernelcCore STATIC
  Capabilities.cpp
  Json.cpp
  Type.cpp)
target_link_libraries(KernelcCore PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(Json.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
