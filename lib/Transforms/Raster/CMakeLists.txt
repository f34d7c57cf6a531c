target_sources(KernelcTransforms PRIVATE
  CheckRaster.cpp
  DeferStores.cpp
)
