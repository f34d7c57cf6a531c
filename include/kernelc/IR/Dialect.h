// The kc dialect, with the parts of arith and scf that go with it. See Dialect.td and Ops.td.

#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "kernelc/IR/Dialect.h.inc"
#include "kernelc/IR/Enums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "kernelc/IR/Types.h.inc"

namespace kernelc {
struct Capabilities;
struct Layout;
struct Signature;
} // namespace kernelc

#define GET_ATTRDEF_CLASSES
#include "kernelc/IR/Attributes.h.inc"

#include "kernelc/IR/Interfaces.h.inc"

#define GET_OP_CLASSES
#include "kernelc/IR/Ops.h.inc"
