target_sources(KernelcRuntime PRIVATE
  Fork.cpp
  HostProcess.cpp
  Interrupt.cpp
  System.cpp
)
