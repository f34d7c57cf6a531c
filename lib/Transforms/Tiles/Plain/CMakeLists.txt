target_sources(KernelcTransforms PRIVATE
  PlainUnit.cpp
)
