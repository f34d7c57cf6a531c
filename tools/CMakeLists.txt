# The command-line tools.
add_subdirectory(kernelc)
if(KERNELC_BUILD_COMPILER AND KERNELC_BUILD_TESTS)
  add_subdirectory(kernelc-opt)
endif()
if(KERNELC_BUILD_COMPILER)
  add_subdirectory(kernelc-llm)
endif()
