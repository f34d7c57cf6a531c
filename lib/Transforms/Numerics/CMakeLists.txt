target_sources(KernelcTransforms PRIVATE
  CanonicalizeNaNs.cpp
  CarryFloatsAsBits.cpp
  ExpandBuiltins.cpp
  Instructions.cpp
  MergeShifts.cpp
  PairExponentials.cpp
  PromoteNarrowIntegers.cpp
  ScalarizeVectors.cpp
  SplitWideIntegers.cpp
  ValueRewriter.cpp
)
