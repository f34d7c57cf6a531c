kernelc_add_compiler_library(KernelcTransforms
  ChooseLanes.cpp
  CombineAccesses.cpp
  ExpandAtomics.cpp
  FinishLayout.cpp
  FlattenBarriers.cpp
  IndexMemory.cpp
  LowerBoundsChecks.cpp
  LowerCollectives.cpp
  LowerParameters.cpp
  LowerReports.cpp
  MapWorkItems.cpp
  MergeBranches.cpp
  Ownership.cpp
  PackMemory.cpp
  Peepholes.cpp
  Pipeline.cpp
  PredicateSubgroups.cpp
  Predication.cpp
  PromoteLocalMemory.cpp
  ProveUniformity.cpp
  Raster/CheckRaster.cpp
  Raster/DeferStores.cpp
  Regions.cpp
  RelaxBarriers.cpp
  RemoveDeadCode.cpp
  Simplify.cpp
  SplitAtBarriers.cpp
  SplitIncidentalVectors.cpp
  SplitLaneAccesses.cpp
  UnrollLoops.cpp
  Widen.cpp
  WidenAccesses.cpp
  WidenFunction.cpp
  WidenRegions.cpp
  WidenStep.cpp
  Words.cpp
)
target_link_libraries(KernelcTransforms PUBLIC KernelcAnalysis KernelcNumerics)
add_subdirectory(Numerics)

# libstdc++ 12's stable_sort calls a function that it has itself deprecated.
set_source_files_properties(CombineAccesses.cpp PromoteLocalMemory.cpp
                            PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)
