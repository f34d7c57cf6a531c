target_sources(KernelcTextTargets PRIVATE
  Fragments.cpp
  WGSLTarget.cpp
)
