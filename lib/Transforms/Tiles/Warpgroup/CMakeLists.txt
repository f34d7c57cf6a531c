target_sources(KernelcTransforms PRIVATE
  Persistence.cpp
  Producer.cpp
  Registers.cpp
  Ring.cpp
  Schedule.cpp
  TensorMaps.cpp
  Turns.cpp
  WarpgroupUnit.cpp
)
