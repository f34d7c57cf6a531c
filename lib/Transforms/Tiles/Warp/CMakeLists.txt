target_sources(KernelcTransforms PRIVATE
  WarpUnit.cpp
)
