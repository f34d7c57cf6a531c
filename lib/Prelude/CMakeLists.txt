kernelc_add_compiler_library(KernelcPrelude Prelude.cpp)
target_link_libraries(KernelcPrelude PUBLIC KernelcIRGen)

file(GLOB_RECURSE routines CONFIGURE_DEPENDS *.kc)
kernelc_embed(KernelcPrelude preludeFiles ${PROJECT_SOURCE_DIR}/lib ${routines})
