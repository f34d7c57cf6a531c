target_sources(KernelcTransforms PRIVATE
  Combiner.cpp
  LowerCollectives.cpp
  PredicateSubgroups.cpp
  Predication.cpp
  ProveUniformity.cpp
  RelaxBarriers.cpp
  SplitAtBarriers.cpp
)
