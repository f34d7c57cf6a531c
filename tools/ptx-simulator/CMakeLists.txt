# It has a folder of its own, so that only a process that asks for it finds it.
add_library(kernelc-simulator SHARED
  Accesses.cpp Collectives.cpp Copies.cpp Driver.cpp Floats.cpp Integers.cpp Kernel.cpp Machine.cpp
  Memory.cpp Numbers.cpp ProductRegisters.cpp Products.cpp Program.cpp Streams.cpp
  Synchronization.cpp)
set_target_properties(kernelc-simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulator)
kernelc_precompile(kernelc-simulator <deque>)
