kernelc_tablegen(Dialect.h.inc Ops.td -gen-dialect-decls -dialect=kc)
kernelc_tablegen(Dialect.cpp.inc Ops.td -gen-dialect-defs -dialect=kc)
kernelc_tablegen(Enums.h.inc Enums.td -gen-enum-decls)
kernelc_tablegen(Enums.cpp.inc Enums.td -gen-enum-defs)
kernelc_tablegen(Types.h.inc Ops.td -gen-typedef-decls -typedefs-dialect=kc)
kernelc_tablegen(Types.cpp.inc Ops.td -gen-typedef-defs -typedefs-dialect=kc)
kernelc_tablegen(Interfaces.h.inc Ops.td -gen-op-interface-decls)
kernelc_tablegen(Interfaces.cpp.inc Ops.td -gen-op-interface-defs)
kernelc_tablegen(Ops.h.inc Ops.td -gen-op-decls)
kernelc_tablegen(Ops.cpp.inc Ops.td -gen-op-defs)
add_custom_target(KernelcTableGen DEPENDS ${KERNELC_TABLEGEN_OUTPUTS})

kernelc_add_compiler_library(KernelcIR
  Builder.cpp
  Constants.cpp
  Dialect.cpp
  Fold.cpp
  FoldNumbers.cpp
  Instructions.cpp
  MathKinds.cpp
  MemoryOps.cpp
  ModuleInfo.cpp
  Refusal.cpp
  Tiles.cpp
  Verify.cpp
)
