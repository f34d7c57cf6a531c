target_sources(KernelcTransforms PRIVATE
  CooperativeUnit.cpp
)
