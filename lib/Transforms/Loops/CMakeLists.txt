target_sources(KernelcTransforms PRIVATE
  Batch.cpp
  BatchLoads.cpp
  DivideByReciprocals.cpp
  FastPath.cpp
  Hoister.cpp
  Intervals.cpp
  LowerGroupLoops.cpp
  MergeChecks.cpp
  MergeWorkItems.cpp
  ShareStridedLoops.cpp
  Sharing.cpp
  StridedLoop.cpp
  VersionLoops.cpp
)
