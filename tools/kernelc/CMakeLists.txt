# Everything but the link to a library, so that one set of objects serves both programs.
add_library(KernelcCommandLine OBJECT Main.cpp Session.cpp)
target_include_directories(KernelcCommandLine PRIVATE .)
add_subdirectory(Commands)
add_subdirectory(Data)
find_package(CLI11 2.1 REQUIRED)
target_link_libraries(KernelcCommandLine PRIVATE KernelcABI CLI11::CLI11 nlohmann_json::nlohmann_json)
# The playground's HTTP server. Static, so that a packaged tool runs on a machine without it.
find_library(LIBEVENT_EXTRA libevent_extra.a REQUIRED)
find_library(LIBEVENT_CORE libevent_core.a REQUIRED)
target_link_libraries(KernelcCommandLine PRIVATE ${LIBEVENT_EXTRA} ${LIBEVENT_CORE})
target_compile_options(KernelcCommandLine PRIVATE $<$<CONFIG:Release>:-O1>)
# Parsing a few flags takes no time, and optimising CLI11 takes much.
set_source_files_properties(Main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
kernelc_precompile(KernelcCommandLine <chrono> <filesystem> <kernelc/kernelc.hpp>)

# The same tool without LLVM: it runs, times and lists, but only bundles.
add_executable(kernelc-run)
target_link_libraries(kernelc-run PRIVATE KernelcCommandLine kernelc-runtime)

if(KERNELC_BUILD_COMPILER)
  add_executable(kernelc-tool)
  set_target_properties(kernelc-tool PROPERTIES OUTPUT_NAME kernelc)
  target_link_libraries(kernelc-tool PRIVATE KernelcCommandLine kernelc)
endif()
