# The Python package, left importable from the build's lib folder.
#
# The extension links no kernelc library: the package loads libkernelc, or the runtime if that is
# all there is, before it.

if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_BINARY_DIR}/venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_BINARY_DIR}/venv/bin/python)
endif()
find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT} QUIET)
if(Python_FOUND AND NOT nanobind_DIR)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(Python_FOUND)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  message(STATUS "kernelc: no Python package, as Python 3.10 or nanobind is missing")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/lib/kernelc)
# STABLE_ABI takes effect only in a wheel for Python 3.12 or later, which asks for that component.
nanobind_add_module(KernelcPython STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN kernelc
                    Arrays.cpp Bindings.cpp Calls.cpp Devices.cpp Keywords.cpp Launch.cpp
                    Layout.cpp Measure.cpp Ordering.cpp Tensors.cpp)
# Otherwise nanobind checks for the GIL at each change of a reference count, on the path of a launch.
target_compile_definitions(KernelcPython PRIVATE $<$<CONFIG:Release>:NDEBUG>)
target_precompile_headers(KernelcPython PRIVATE <nanobind/nanobind.h>)
target_link_libraries(KernelcPython PRIVATE ${CMAKE_DL_LIBS} -pthread)
set_target_properties(KernelcPython PROPERTIES OUTPUT_NAME _native
                                               LIBRARY_OUTPUT_DIRECTORY ${package})
add_subdirectory(XLA)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kernelc
     kernelc/*.py kernelc/*.pyi kernelc/py.typed)
foreach(name IN LISTS sources)
  add_custom_command(OUTPUT ${package}/${name} DEPENDS kernelc/${name}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/kernelc/${name} ${package}/${name})
  target_sources(KernelcPython PRIVATE ${package}/${name})
endforeach()

set(KERNELC_PYTHON_INSTALL_DIR ${CMAKE_INSTALL_LIBDIR}/kernelc CACHE STRING "The package's own folder")
install(TARGETS KernelcPython DESTINATION ${KERNELC_PYTHON_INSTALL_DIR})
install(DIRECTORY kernelc/ DESTINATION ${KERNELC_PYTHON_INSTALL_DIR} PATTERN __pycache__ EXCLUDE)
