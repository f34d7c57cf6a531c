target_sources(KernelcTransforms PRIVATE
  Peepholes.cpp
  RemoveDeadCode.cpp
  Simplify.cpp
)
