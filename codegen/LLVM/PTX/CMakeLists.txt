target_sources(KernelcLLVMTargets PRIVATE
  MatrixInstructions.cpp
  PairedNaNs.cpp
  PTXTarget.cpp
  PTXTranslator.cpp
  Rewrites.cpp
)
