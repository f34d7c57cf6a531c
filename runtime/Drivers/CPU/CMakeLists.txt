target_sources(KernelcRuntime PRIVATE
  CPUDriver.cpp
  ObjectLoader.cpp
  Processor.cpp
  ThreadPool.cpp
)
