kernelc_add_compiler_library(KernelcNumerics
  CanonicalizeNaNs.cpp
  CarryFloatsAsBits.cpp
  ExpandBuiltins.cpp
  Instructions.cpp
  LowerNumbers.cpp
  MergeShifts.cpp
  PromoteNarrowIntegers.cpp
  ScalarizeVectors.cpp
  SplitWideIntegers.cpp
  ValueRewriter.cpp
)
# A routine with branches is widened like a kernel.
target_link_libraries(KernelcNumerics PUBLIC KernelcPrelude KernelcTransforms)
