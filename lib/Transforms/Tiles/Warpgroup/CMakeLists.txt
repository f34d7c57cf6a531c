target_sources(KernelcTransforms PRIVATE
  Persistence.cpp
  Producer.cpp
  Ring.cpp
  TensorMaps.cpp
  WarpgroupUnit.cpp
)
