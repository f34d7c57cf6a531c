# The files that kernels import as "std/NAME.kc".
file(GLOB sources CONFIGURE_DEPENDS *.kc)
add_library(KernelcStd STATIC)
kernelc_embed(KernelcStd stdFiles ${CMAKE_CURRENT_SOURCE_DIR} ${sources})
