target_sources(KernelcTransforms PRIVATE
  Bounds.cpp
  Checks.cpp
  PositiveZeros.cpp
  QuickPath.cpp
  Respell.cpp
  SpeculateExact.cpp
)
