kernelc_add_compiler_library(KernelcIRGen
  DiagnosticLog.cpp
  Emitter.cpp
  Folder.cpp
  Functions.cpp
  Groups.cpp
  Instantiate.cpp
  Loops.cpp
  Memory.cpp
  Nodes.cpp
  Numbers.cpp
  Statements.cpp
  Tensors.cpp
  Tidy.cpp
  Tiles.cpp
)
target_link_libraries(KernelcIRGen PUBLIC KernelcSema)
