target_sources(KernelcTextTargets PRIVATE
  GLSLFamily.cpp
  GLSLTarget.cpp
  WebGLTarget.cpp
)
