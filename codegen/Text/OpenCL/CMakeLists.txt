target_sources(KernelcTextTargets PRIVATE
  OpenCLTarget.cpp
)
