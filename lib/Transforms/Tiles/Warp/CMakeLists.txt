target_sources(KernelcTransforms PRIVATE
  WarpLayout.cpp
  WarpUnit.cpp
)
