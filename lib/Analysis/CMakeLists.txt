kernelc_add_compiler_library(KernelcAnalysis
  InPlace.cpp
  LaneShapes.cpp
  LinearForm.cpp
  Uniformity.cpp
  ValueFacts.cpp
)
