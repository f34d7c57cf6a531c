kernelc_tablegen(Dialect.h.inc Dialect.td -gen-dialect-decls -dialect=kc)
kernelc_tablegen(Dialect.cpp.inc Dialect.td -gen-dialect-defs -dialect=kc)
kernelc_tablegen(Enums.h.inc Enums.td -gen-enum-decls)
kernelc_tablegen(Enums.cpp.inc Enums.td -gen-enum-defs)
kernelc_tablegen(Types.h.inc Dialect.td -gen-typedef-decls -typedefs-dialect=kc)
kernelc_tablegen(Types.cpp.inc Dialect.td -gen-typedef-defs -typedefs-dialect=kc)
kernelc_tablegen(Attributes.h.inc Dialect.td -gen-attrdef-decls -attrdefs-dialect=kc)
kernelc_tablegen(Attributes.cpp.inc Dialect.td -gen-attrdef-defs -attrdefs-dialect=kc)
kernelc_tablegen(Interfaces.h.inc Ops.td -gen-op-interface-decls)
kernelc_tablegen(Interfaces.cpp.inc Ops.td -gen-op-interface-defs)
kernelc_tablegen(Ops.h.inc Ops.td -gen-op-decls)
kernelc_tablegen(Ops.cpp.inc Ops.td -gen-op-defs)
kernelc_tablegen(Hardware.h.inc Hardware.td -gen-op-decls)
kernelc_tablegen(Hardware.cpp.inc Hardware.td -gen-op-defs)
add_custom_target(KernelcTableGen DEPENDS ${KERNELC_TABLEGEN_OUTPUTS})

kernelc_add_compiler_library(KernelcIR
  Attributes.cpp
  Builder.cpp
  Constants.cpp
  Dialect.cpp
  Fold.cpp
  FoldNumbers.cpp
  Instructions.cpp
  Hardware.cpp
  MathKinds.cpp
  MemoryOps.cpp
  ModuleInfo.cpp
  Refusal.cpp
  Tensors.cpp
  Tiles.cpp
  Verify.cpp
)
