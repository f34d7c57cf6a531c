target_sources(KernelcTransforms PRIVATE
  DetectCutLoops.cpp
  FlattenBarriers.cpp
)
