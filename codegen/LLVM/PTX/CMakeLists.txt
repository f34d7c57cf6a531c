target_sources(KernelcLLVMTargets PRIVATE
  MatrixInstructions.cpp
  PTXTarget.cpp
  PTXTranslator.cpp
)
