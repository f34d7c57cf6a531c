#include "kernelc/IR/Instructions.h"

#include "kernelc/IR/ModuleInfo.h"

using namespace mlir;

namespace kernelc {

MathOperation operationOf(kc::MathKind kind) {
  // A kind that the table lacks must stop the build.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wswitch"
  switch (kind) {
#define KC_OPERATION(name)                                                                         \
  case kc::MathKind::name:                                                                         \
    return MathOperation::name;
#include "kernelc/ABI/MathOperations.def"
  }
#pragma GCC diagnostic pop
  llvm_unreachable("every kind has a case");
}

MathInstruction instructionFor(kc::MathKind kind, Type type, bool isRaw) {
  return {operationOf(kind), scalarOf(type, /*isSigned=*/true), isa<VectorType>(type), isRaw};
}

Conversion conversionFor(kc::ConvertOp op, Conversion::Form form) {
  return {scalarOf(op.getInput().getType(), op.getFromSigned()),
          scalarOf(op.getType(), op.getToSigned()), form};
}

} // namespace kernelc
