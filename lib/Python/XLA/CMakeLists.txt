# Adds the handlers of kernelc.jax to the extension. They need XLA's FFI headers, which jaxlib
# ships, and link nothing of it. XLA refuses a handler whose headers are newer than itself, so these
# should come from the oldest jaxlib that is to work.

execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('jaxlib').submodule_search_locations[0])"
  OUTPUT_VARIABLE jaxlib OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(KERNELC_XLA_INCLUDE_DIR xla/ffi/api/ffi.h PATHS ${jaxlib}/include NO_DEFAULT_PATH
          NO_CMAKE_FIND_ROOT_PATH DOC "The folder of jaxlib that holds xla/ffi/api")
if(NOT KERNELC_XLA_INCLUDE_DIR)
  message(STATUS "kernelc: no kernelc.jax, as jaxlib's headers are missing")
  return()
endif()

target_sources(KernelcPython PRIVATE Bindings.cpp Call.cpp Handlers.cpp)
target_include_directories(KernelcPython SYSTEM PRIVATE ${KERNELC_XLA_INCLUDE_DIR})
target_compile_definitions(KernelcPython PRIVATE KERNELC_HAS_XLA)
