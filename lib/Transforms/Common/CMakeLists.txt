target_sources(KernelcTransforms PRIVATE
  BarrierDeciders.cpp
  Regions.cpp
  SharedCalls.cpp
  Words.cpp
)
