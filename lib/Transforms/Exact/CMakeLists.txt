target_sources(KernelcTransforms PRIVATE
  Bounds.cpp
  Checks.cpp
  PositiveZeros.cpp
  QuickPath.cpp
  SpeculateExact.cpp
)
