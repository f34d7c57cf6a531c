target_sources(KernelcTextTargets PRIVATE
  WGSLTarget.cpp
)
