target_sources(KernelcLLVMTargets PRIVATE
  CPUTarget.cpp
  Streams.cpp
)
