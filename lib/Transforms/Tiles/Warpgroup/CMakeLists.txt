target_sources(KernelcTransforms PRIVATE
  InterleaveOperands.cpp
  LoadAhead.cpp
  Outbox.cpp
  PairHalves.cpp
  Persistence.cpp
  Producer.cpp
  Products.cpp
  Registers.cpp
  Ring.cpp
  Schedule.cpp
  TensorMaps.cpp
  Turns.cpp
  WarpgroupUnit.cpp
)
