target_sources(KernelcTransforms PRIVATE
  LoopOverGrid.cpp
  LowerBoundsChecks.cpp
  LowerParameters.cpp
  LowerReports.cpp
  LowerTensors.cpp
  MergeBranches.cpp
  PromoteLocalMemory.cpp
  UnrollLoops.cpp
)

# libstdc++ 12's stable_sort calls a function that it has itself deprecated.
set_source_files_properties(PromoteLocalMemory.cpp TARGET_DIRECTORY KernelcTransforms
                            PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)
