target_sources(KernelcTransforms PRIVATE
  CombineAccesses.cpp
  ExpandAtomics.cpp
  IndexMemory.cpp
  MergeOverlappingLoads.cpp
  Ownership.cpp
  PackMemory.cpp
  SplitLaneAccesses.cpp
)

# libstdc++ 12's stable_sort calls a function that it has itself deprecated.
set_source_files_properties(CombineAccesses.cpp TARGET_DIRECTORY KernelcTransforms
                            PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)
