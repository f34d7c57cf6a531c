target_sources(KernelcTransforms PRIVATE
  Regions.cpp
  Words.cpp
)
