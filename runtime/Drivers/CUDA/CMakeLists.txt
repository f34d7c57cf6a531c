target_sources(KernelcRuntime PRIVATE
  CUDADriver.cpp
  Context.cpp
  Memory.cpp
  Queue.cpp
  TensorMaps.cpp
)
