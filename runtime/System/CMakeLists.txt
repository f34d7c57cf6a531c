target_sources(KernelcRuntime PRIVATE
  Fork.cpp
  Interrupt.cpp
  System.cpp
)
