target_sources(KernelcTransforms PRIVATE
  AvoidForks.cpp
  CloseArms.cpp
  DetectCutLoops.cpp
  ExtendByWords.cpp
  FlattenBarriers.cpp
  FlattenBranches.cpp
  KeepMinimaApart.cpp
  NameConstants.cpp
  ShareCalls.cpp
)
