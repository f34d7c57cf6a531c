# Builds everything under sanitizers. LLVM's libraries are not instrumented, so this is meant for
# the runtime and its tests, with KERNELC_BUILD_COMPILER off; utils/sanitize does that.

set(KERNELC_SANITIZE "" CACHE STRING "For -fsanitize=, such as address,undefined or thread")
if(KERNELC_SANITIZE)
  add_compile_options(-fsanitize=${KERNELC_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g1)
  add_link_options(-fsanitize=${KERNELC_SANITIZE})
endif()
