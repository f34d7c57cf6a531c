target_sources(KernelcTransforms PRIVATE
  ChooseLanes.cpp
  MapWorkItems.cpp
  SplitShortVectors.cpp
  Widen.cpp
  WidenAccesses.cpp
  WidenFunction.cpp
  WidenRegions.cpp
  WidenStep.cpp
)
