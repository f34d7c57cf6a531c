add_executable(kernelc-opt Main.cpp)
target_link_libraries(kernelc-opt PRIVATE KernelcCodeGen KernelcPrelude KernelcTransforms)
