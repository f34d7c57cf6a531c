#include "Respell.h"

#include "Common/Regions.h"
#include "Numerics/Instructions.h"
#include "QuickPath.h"
#include "kernelc/IR/ModuleInfo.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

/// The operations that define `op`, if each of them has a quick form; otherwise null.
static Value spelledOut(kc::MathOp op) {
  Builder builder(op);
  auto exact = [&](MathKind kind, ValueRange inputs) {
    return builder.math(kind, inputs, kc::Mode::exact);
  };
  auto constant = [&](const APFloat &number) {
    return builder.like(op, number.bitcastToAPInt().getZExtValue());
  };
  ValueRange in = op.getInputs();
  if (op.getKind() == MathKind::mul_add)
    return exact(MathKind::add, {exact(MathKind::mul, in.drop_back()), in.back()});
  if (op.getKind() == MathKind::rsqrt) {
    Value root = exact(MathKind::sqrt, in);
    return exact(MathKind::div, {constant(APFloat(1.0F)), root});
  }
  APFloat divisor(0.0F), reciprocal(0.0F);
  if (op.getKind() == MathKind::div && matchPattern(in[1], m_ConstantFloat(&divisor)) &&
      divisor.getExactInverse(&reciprocal))
    return exact(MathKind::mul, {in[0], constant(reciprocal)});
  return {};
}

/// A device may round a conversion either way, so its routine branches for large integers. But a
/// shader with exact arithmetic has asked for rounding to nearest, or can count on it in a sum.
static Value withoutBranch(kc::ConvertOp op, const Capabilities &capabilities) {
  Builder builder(op);
  auto convert = [&](Value whole) {
    return builder.fold<kc::ConvertOp>(op.getType(), whole, op.getFromSigned(),
                                       /*toSigned=*/false, /*saturate=*/false, /*raw=*/true);
  };
  Value whole = op.getInput();
  if (capabilities.has(Feature::NearestEven))
    return convert(whole);
  Value upper = convert(builder.bitAnd(whole, builder.i32(~0xFFU)));
  Value lower = convert(builder.bitAnd(whole, builder.i32(0xFF)));
  return builder.math(MathKind::add, {upper, lower}, kc::Mode::exact);
}

static bool hasExactKernel(ModuleOp module) {
  return llvm::any_of(module.getOps<kc::KernelOp>(), [](kc::KernelOp kernel) {
    return signatureOf(kernel).mode == FloatMode::Exact;
  });
}

void respellForSpeculation(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  if (capabilities.has(Feature::LooseFloats) && hasExactKernel(module))
    for (kc::ConvertOp op : collect<kc::ConvertOp>(module))
      if (mayRoundAnInteger(op))
        replace(op, withoutBranch(op, capabilities));
  for (kc::MathOp op : collect<kc::MathOp>(module))
    if (Value value = isExactF32(op) ? spelledOut(op) : Value())
      replace(op, value);
}

} // namespace kernelc
