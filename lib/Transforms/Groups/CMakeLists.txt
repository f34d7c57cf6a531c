target_sources(KernelcTransforms PRIVATE
  LowerCollectives.cpp
  PredicateSubgroups.cpp
  Predication.cpp
  ProveUniformity.cpp
  RelaxBarriers.cpp
  SplitAtBarriers.cpp
)
