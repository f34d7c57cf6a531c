# The wheel: the Python package, with the library, the tool and the Node host inside it.
#
# KERNELC_PREBUILT names a finished build to take those three from, which leaves only the extension
# to compile. utils/package gets the extension for another interpreter in the same way.
#
# utils/wheel also sets KERNELC_PORTABLE, a folder that holds those three as it has prepared them for
# other machines. For the licence notices, KERNELC_COPIES lists the third-party files that it copied
# there, and KERNELC_BUILDS the other builds that it took files from.
cmake_minimum_required(VERSION 3.25)

find_program(clang NAMES clang++-22)
if(clang AND NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX}
   AND NOT CMAKE_TOOLCHAIN_FILE)
  set(CMAKE_C_COMPILER clang-22)
  set(CMAKE_CXX_COMPILER clang++-22)
endif()
project(kernelc-wheel LANGUAGES C CXX)

cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
set(CMAKE_CXX_STANDARD 20)
set(KERNELC_PYTHON_INSTALL_DIR . CACHE STRING "")

if(KERNELC_PREBUILT)
  set(build ${KERNELC_PREBUILT})
  file(REAL_PATH ${build}/lib/libkernelc.so library)
  include_directories(${root}/include)
  add_subdirectory(.. Python)
else()
  set(build ${CMAKE_BINARY_DIR}/kernelc)
  set(library $<TARGET_FILE:kernelc>)
  # Its own install rules are left out: they make symbolic links, which a wheel stores as copies.
  add_subdirectory(${root} kernelc EXCLUDE_FROM_ALL)
  add_custom_target(contents ALL DEPENDS kernelc-tool KernelcPython)
  install(TARGETS KernelcPython DESTINATION .)
  install(DIRECTORY ../kernelc/ DESTINATION . PATTERN __pycache__ EXCLUDE)
endif()
if(NOT TARGET KernelcPython)
  message(FATAL_ERROR "The wheel needs Python's headers and nanobind")
endif()

if(KERNELC_PORTABLE)
  install(DIRECTORY ${KERNELC_PORTABLE}/ DESTINATION . USE_SOURCE_PERMISSIONS)
else()
  install(PROGRAMS ${build}/bin/kernelc DESTINATION bin)
  install(FILES ${library} DESTINATION lib RENAME libkernelc.so.0)
  install(DIRECTORY ${build}/share/kernelc DESTINATION share OPTIONAL)
  install(CODE [[execute_process(COMMAND strip "${CMAKE_INSTALL_PREFIX}/lib/libkernelc.so.0")]])
  # This wheel is for the machine that builds it, whose LLVM may be from no package that we can read.
  set(leniency --warn)
endif()

file(CONFIGURE OUTPUT Notices.cmake @ONLY CONTENT [=[
set(builds "@CMAKE_BINARY_DIR@;@KERNELC_PREBUILT@;@KERNELC_BUILDS@")
set(copies "@KERNELC_COPIES@")
execute_process(
  COMMAND "@Python_EXECUTABLE@" "@root@/utils/release/notices.py" "${CMAKE_INSTALL_PREFIX}"
          --build ${builds} --copy ${copies} @leniency@
          --output "@SKBUILD_METADATA_DIR@/licenses/THIRD-PARTY-NOTICES.txt"
  COMMAND_ERROR_IS_FATAL ANY)
]=])
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/Notices.cmake)
