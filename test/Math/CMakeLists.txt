add_executable(kernelc-math-sweep Sweep.cpp)
target_link_libraries(kernelc-math-sweep PRIVATE kernelc Threads::Threads)
