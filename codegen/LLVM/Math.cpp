// Arithmetic and conversions.
//
// LLVM makes poison of a shift or conversion that is out of range, and poison spreads: one inactive
// lane could make a whole branch undefined. So a `raw` result that may be poison is frozen, and a
// division is always guarded, because x86 and Wasm would trap.

#include "Translator.h"

#include "kernelc/IR/MathKinds.h"

#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using kernelc::kc::MathKind;

namespace kernelc::codegen {
namespace {

Intrinsic::ID intrinsicFor(MathKind kind) {
  static constexpr std::pair<MathKind, Intrinsic::ID> kIntrinsics[] = {
      {MathKind::min_s, Intrinsic::smin},
      {MathKind::min_u, Intrinsic::umin},
      {MathKind::max_s, Intrinsic::smax},
      {MathKind::max_u, Intrinsic::umax},
      {MathKind::add_sat_s, Intrinsic::sadd_sat},
      {MathKind::add_sat_u, Intrinsic::uadd_sat},
      {MathKind::sub_sat_s, Intrinsic::ssub_sat},
      {MathKind::sub_sat_u, Intrinsic::usub_sat},
      {MathKind::popcount, Intrinsic::ctpop},
      {MathKind::abs, Intrinsic::fabs},
      {MathKind::copysign, Intrinsic::copysign},
      {MathKind::sqrt, Intrinsic::sqrt},
      {MathKind::fma, Intrinsic::fma},
      {MathKind::min, Intrinsic::minimumnum},
      {MathKind::max, Intrinsic::maximumnum},
      {MathKind::minimum, Intrinsic::minimum},
      {MathKind::maximum, Intrinsic::maximum},
      {MathKind::floor, Intrinsic::floor},
      {MathKind::ceil, Intrinsic::ceil},
      {MathKind::trunc, Intrinsic::trunc},
      {MathKind::round, Intrinsic::roundeven},
  };
  for (auto [known, intrinsic] : kIntrinsics)
    if (known == kind)
      return intrinsic;
  return Intrinsic::not_intrinsic;
}

Value *multiplyHigh(IRBuilderBase &b, Value *x, Value *y, bool isSigned) {
  const unsigned bits = laneBitsOf(x);
  Type *wide = x->getType()->getWithNewBitWidth(2 * bits);
  Value *product =
      b.CreateMul(b.CreateIntCast(x, wide, isSigned), b.CreateIntCast(y, wide, isSigned));
  return b.CreateTrunc(b.CreateLShr(product, bits), x->getType());
}

Value *shiftRight(IRBuilderBase &b, Value *x, unsigned count, bool isSigned) {
  return isSigned ? b.CreateAShr(x, count) : b.CreateLShr(x, count);
}

bool isWideFloat(mlir::Type type) { return type.isF32() || type.isF64(); }

} // namespace

void addCommonInstructions(Capabilities &capabilities, ArrayRef<Scalar> integers, bool vectors) {
  using enum MathOperation;
  auto list = [&](std::initializer_list<MathOperation> operations, Scalar type) {
    for (const MathOperation operation : operations) {
      capabilities.features.insert(MathInstruction{operation, type});
      if (vectors)
        capabilities.features.insert(MathInstruction{operation, type, /*isVector=*/true});
    }
  };
  for (const Scalar type : integers) {
    list({div_s,       div_u,       rem_s,       rem_u,       shl,       shr_s,     shr_u,
          rotl,        rotr,        min_s,       min_u,       max_s,     max_u,     abs_s,
          clz,         ctz,         popcount,    add_sat_s,   add_sat_u, sub_sat_s, sub_sat_u,
          avg_round_s, avg_round_u, add_pairs_s, add_pairs_u, opaque},
         type);
    // The 128-bit product is a library call on some targets.
    if (type != Scalar::I64)
      list({mul_hi_s, mul_hi_u}, type);
  }
  for (const Scalar type : {Scalar::F32, Scalar::F64}) {
    list({add,   sub,  mul,   div,   sqrt, neg, abs, copysign, minimum, maximum, pmin,  pmax,
          floor, ceil, trunc, round, eq,   ne,  lt,  le,       isnan,   isinf,   opaque},
         type);
    if (capabilities.has(Feature::Fma))
      list({fma}, type);
    for (const Scalar integer : {Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64})
      capabilities.features.insert({Conversion{integer, type}, Conversion{type, integer}});
  }
}

Value *Translator::math(kc::MathOp op, ArrayRef<Value *> inputs) {
  const MathKind kind = op.getKind();
  // Mode `fast` gives LLVM no leave to reorder, so there is nothing to hide.
  if (kind == MathKind::opaque)
    return op.getMode() == kc::Mode::fast
               ? inputs[0]
               : b.CreateArithmeticFence(inputs[0], inputs[0]->getType());
  const bool onFloats = kc::infoOf(kind).onFloats;
  if (onFloats != inputs[0]->getType()->isFPOrFPVectorTy() ||
      (kind == MathKind::fma && !capabilities.has(Feature::Fma)))
    return nullptr;

  const IRBuilderBase::FastMathFlagGuard guard(b);
  if (op.getMode() == kc::Mode::fast) {
    // Not reassociation: it would undo the prelude's rounding by a large constant.
    FastMathFlags flags;
    flags.setAllowContract();
    flags.setAllowReciprocal();
    b.setFastMathFlags(flags);
  }
  // LLVM takes `x < 0 ? nan : sqrt(x)` to be `sqrt(x)`, whose NaN has other bits.
  if (kind == MathKind::sqrt && op.getMode() != kc::Mode::fast)
    return b.CreateArithmeticFence(b.CreateUnaryIntrinsic(Intrinsic::sqrt, inputs[0]),
                                   inputs[0]->getType());
  if (const Intrinsic::ID intrinsic = intrinsicFor(kind))
    return b.CreateIntrinsic(intrinsic, inputs[0]->getType(), inputs);
  return onFloats ? floatMath(kind, inputs) : integerMath(kind, op.getRaw(), inputs);
}

Value *Translator::integerMath(MathKind kind, bool raw, ArrayRef<Value *> inputs) {
  Value *x = inputs.front();
  Value *y = inputs.back();
  const unsigned bits = laneBitsOf(x);
  auto shift = [&](Instruction::BinaryOps opcode) {
    if (!raw || isa<Constant>(y))
      return b.CreateBinOp(opcode, x, b.CreateAnd(y, bits - 1));
    return b.CreateFreeze(b.CreateBinOp(opcode, x, y));
  };

  switch (kind) {
  case MathKind::div_s:
    return definedDivision(Instruction::SDiv, x, y);
  case MathKind::div_u:
    return definedDivision(Instruction::UDiv, x, y);
  case MathKind::rem_s:
    return definedDivision(Instruction::SRem, x, y);
  case MathKind::rem_u:
    return definedDivision(Instruction::URem, x, y);
  case MathKind::shl:
    return shift(Instruction::Shl);
  case MathKind::shr_s:
    return shift(Instruction::AShr);
  case MathKind::shr_u:
    return shift(Instruction::LShr);
  case MathKind::rotl:
    return b.CreateIntrinsic(Intrinsic::fshl, x->getType(), {x, x, y});
  case MathKind::rotr:
    return b.CreateIntrinsic(Intrinsic::fshr, x->getType(), {x, x, y});
  case MathKind::abs_s:
    return b.CreateBinaryIntrinsic(Intrinsic::abs, x, b.getFalse());
  case MathKind::clz:
    return b.CreateBinaryIntrinsic(Intrinsic::ctlz, x, b.getFalse());
  case MathKind::ctz:
    return b.CreateBinaryIntrinsic(Intrinsic::cttz, x, b.getFalse());
  case MathKind::mul_hi_s:
  case MathKind::mul_hi_u:
    return multiplyHigh(b, x, y, kind == MathKind::mul_hi_s);
  case MathKind::avg_round_s:
  case MathKind::avg_round_u: {
    Value *either = b.CreateOr(x, y);
    return b.CreateSub(either, shiftRight(b, b.CreateXor(x, y), 1, kind == MathKind::avg_round_s));
  }
  case MathKind::add_pairs_s:
  case MathKind::add_pairs_u: {
    const bool isSigned = kind == MathKind::add_pairs_s;
    Value *low = shiftRight(b, b.CreateShl(x, bits / 2), bits / 2, isSigned);
    return b.CreateAdd(low, shiftRight(b, x, bits / 2, isSigned));
  }
  default:
    return nullptr;
  }
}

/// Dividing by 1 instead gives the defined result in both of the cases that would trap.
Value *Translator::definedDivision(Instruction::BinaryOps opcode, Value *dividend, Value *divisor) {
  Value *traps = b.CreateIsNull(divisor);
  const APInt *known = nullptr;
  const bool neverMinusOne =
      PatternMatch::match(divisor, PatternMatch::m_APInt(known)) && !known->isAllOnes();
  if ((opcode == Instruction::SDiv || opcode == Instruction::SRem) && !neverMinusOne) {
    Value *isLowest = b.CreateICmpEQ(dividend, like(dividend, 1ULL << (laneBitsOf(dividend) - 1)));
    traps = b.CreateOr(traps, b.CreateAnd(isLowest, b.CreateICmpEQ(divisor, like(divisor, ~0ULL))));
  }
  return divide(opcode, dividend, b.CreateSelect(traps, like(divisor, 1), divisor));
}

Value *Translator::divide(Instruction::BinaryOps opcode, Value *dividend, Value *divisor) {
  return b.CreateBinOp(opcode, dividend, divisor);
}

Value *Translator::floatMath(MathKind kind, ArrayRef<Value *> inputs) {
  Value *x = inputs.front();
  Value *y = inputs.back();
  switch (kind) {
  case MathKind::add:
    return b.CreateFAdd(x, y);
  case MathKind::sub:
    return b.CreateFSub(x, y);
  case MathKind::mul:
    return b.CreateFMul(x, y);
  case MathKind::div:
    return b.CreateFDiv(x, y);
  case MathKind::neg:
    return b.CreateFNeg(x);
  case MathKind::pmin:
    return b.CreateSelect(b.CreateFCmpOLT(y, x), y, x);
  case MathKind::pmax:
    return b.CreateSelect(b.CreateFCmpOLT(x, y), y, x);
  case MathKind::eq:
    return b.CreateFCmpOEQ(x, y);
  case MathKind::ne:
    return b.CreateFCmpUNE(x, y);
  case MathKind::lt:
    return b.CreateFCmpOLT(x, y);
  case MathKind::le:
    return b.CreateFCmpOLE(x, y);
  case MathKind::isnan:
    return b.CreateFCmpUNO(x, x);
  case MathKind::isinf:
    return b.CreateFCmpOEQ(b.CreateUnaryIntrinsic(Intrinsic::fabs, x),
                           ConstantFP::getInfinity(x->getType()));
  default:
    return nullptr;
  }
}

Value *Translator::convert(kc::ConvertOp op, Value *input) {
  const mlir::Type from = mlir::getElementTypeOrSelf(op.getInput());
  const mlir::Type to = mlir::getElementTypeOrSelf(op.getType());
  Type *type = typeOf(op.getType());
  if (from.isInteger() && isWideFloat(to))
    return op.getFromSigned() ? b.CreateSIToFP(input, type) : b.CreateUIToFP(input, type);
  if (isWideFloat(from) && to.isInteger() && op.getRaw())
    return b.CreateFreeze(op.getToSigned() ? b.CreateFPToSI(input, type)
                                           : b.CreateFPToUI(input, type));
  if (isWideFloat(from) && to.isInteger())
    return floatToInteger(input, type, op.getToSigned());
  if (isWideFloat(from) && isWideFloat(to) && op.getRaw())
    return b.CreateFPCast(input, type);
  return nullptr;
}

Value *Translator::floatToInteger(Value *input, Type *type, bool isSigned) {
  return b.CreateIntrinsic(type, isSigned ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat, input);
}

} // namespace kernelc::codegen
