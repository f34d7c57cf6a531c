// Turns a 32-bit division into a multiplication where the divisor is the same for every lane of a
// vector, or in every iteration of a loop. No SIMD unit or GPU has an instruction that divides.
//   x / d   =>   q = mul_hi(x, (2^32 - 1) / d), plus 1 if x - q * d >= d
// That reciprocal is above 2^32 / d - 1 or equal to it, so q is at most 1 too small.
// Needs: widening done; simplified IR.  Leaves: one division for each such divisor.

#include "Common/Regions.h"
#include "Hoister.h"
#include "kernelc/IR/Instructions.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

/// `divisor` is a scalar, and `ahead` stands where its reciprocal should be computed.
static void multiplyInstead(kc::MathOp op, Value divisor, Builder ahead) {
  bool isSigned = kc::infoOf(op.getKind()).isSigned;
  // Dividing by 0 gives what dividing by 1 does.
  Value size = isSigned ? ahead.math(MathKind::abs_s, divisor) : divisor;
  size = ahead.math(MathKind::max_u, {size, ahead.i32(1)});
  Value reciprocal = ahead.math(MathKind::div_u, {ahead.i32(UINT32_MAX), size});

  Builder b(op);
  unsigned lanes = laneCount(op.getType());
  Value dividend = op.getInputs().front();
  Value x = isSigned ? b.math(MathKind::abs_s, dividend) : dividend;
  size = b.splat(size, lanes);
  Value quotient = b.math(MathKind::mul_hi_u, {x, b.splat(reciprocal, lanes)});
  Value remainder = b.sub(x, b.mul(quotient, size));
  bool isQuotient = op.getKind() == MathKind::div_s || op.getKind() == MathKind::div_u;
  Value result = isQuotient
                     ? b.select(b.ult(remainder, size), quotient, b.add(quotient, b.like(x, 1)))
                     : b.math(MathKind::min_u, {remainder, b.sub(remainder, size)});
  if (isSigned) {
    Value sign = isQuotient ? b.bitXor(dividend, b.splat(divisor, lanes)) : dividend;
    result = b.select(b.compare(arith::CmpIPredicate::slt, sign, b.like(x, 0)),
                      b.sub(b.like(x, 0), result), result);
  }
  replace(op, result);
}

LogicalResult divideByReciprocals(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  if (!capabilities.has(
          instructionFor(MathKind::mul_hi_u, IntegerType::get(module.getContext(), 32))) &&
      !capabilities.has(Feature::Int64))
    return success();
  for (kc::MathOp op : collect<kc::MathOp>(module)) {
    Value divisor = op.getInputs().back();
    if (!kc::infoOf(op.getKind()).isDivision || laneBits(op.getType()) != 32 ||
        divisor.getDefiningOp<arith::ConstantOp>())
      continue;
    if (auto splat = divisor.getDefiningOp<kc::SplatOp>())
      divisor = splat.getInput();
    if (laneCount(divisor.getType()) != 1)
      continue;
    // The outermost loop in which the divisor stays the same and the dividend does not.
    Operation *scope = op;
    for (Operation *outer = op->getParentOp(); !outer->hasTrait<OpTrait::IsIsolatedFromAbove>();
         outer = outer->getParentOp())
      if (isa<scf::ForOp, scf::WhileOp>(outer) && isDefinedIn(op.getInputs().front(), outer) &&
          Hoister(outer).isInvariant(divisor))
        scope = outer;
    if (scope != op || laneCount(op.getType()) > 1)
      multiplyInstead(op, Hoister(scope).hoist(divisor), Builder(scope));
  }
  return success();
}

} // namespace kernelc
