kernelc_add_compiler_library(KernelcAnalysis
  Behavior.cpp
  InPlace.cpp
  LaneShapes.cpp
  LinearForm.cpp
  Uniformity.cpp
  ValueFacts.cpp
)
