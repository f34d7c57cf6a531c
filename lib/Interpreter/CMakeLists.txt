kernelc_add_compiler_library(KernelcInterpreter
  Arithmetic.cpp
  Assembler.cpp
  Checker.cpp
  Code.cpp
  Collectives.cpp
  Conversions.cpp
  ExpandGroupLoops.cpp
  ExpandTiles.cpp
  Machine.cpp
  Ordering.cpp
  Places.cpp
  ReferenceDriver.cpp
  Translate.cpp
)
target_link_libraries(KernelcInterpreter PRIVATE KernelcTransforms)
