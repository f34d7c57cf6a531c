target_sources(KernelcTransforms PRIVATE
  SimdTiles.cpp
)
