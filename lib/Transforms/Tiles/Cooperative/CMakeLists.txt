target_sources(KernelcTransforms PRIVATE
  CooperativeUnit.cpp
  ElementUnit.cpp
  FragmentUnit.cpp
  KeptTiles.cpp
  SteadyLoop.cpp
)
