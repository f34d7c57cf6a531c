target_sources(KernelcRuntime PRIVATE
  OpenCLDriver.cpp
)
