// Rewrites the vector operations that LLVM's Wasm back end would do lane by lane as short sequences
// of SIMD128 instructions.
//   ctpop <4 x i32>   =>   i8x16.popcnt, then two pairwise additions
// Needs: to run after the optimiser, which makes such operations out of others.
// Leaves: lane-by-lane code only for 64-bit division, and for conversions of 64-bit integers.

#include "ShapeVectors.h"

#include "WasmTranslator.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/IntrinsicsWebAssembly.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Support/DivisionByConstantInfo.h"
#include "llvm/Support/KnownBits.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace kernelc::codegen {
namespace {

class Shaper {
public:
  explicit Shaper(Function &function)
      : b(function.getContext()), layout(function.getDataLayout()) {}

  /// Null if the instruction is fine as it is.
  Value *rewrite(Instruction &instruction) {
    if (!instruction.getType()->isVectorTy() || instruction.getNumOperands() == 0 ||
        isa<PHINode>(instruction))
      return nullptr;
    b.SetInsertPoint(&instruction);
    Value *x = instruction.getOperand(0);
    // The optimiser can make lanes of any width, such as 24 bits to reverse. Those are LLVM's.
    if (!isPowerOf2_32(laneBitsOf(&instruction)) || !isPowerOf2_32(laneBitsOf(x)))
      return nullptr;
    if (auto *call = dyn_cast<IntrinsicInst>(&instruction))
      return rewriteIntrinsic(*call);
    if (auto *compare = dyn_cast<CmpInst>(&instruction))
      return rewriteCompare(*compare);

    switch (instruction.getOpcode()) {
    case Instruction::Shl:
      if (Value *low = nullptr; match(x, m_ZExtOrSExt(m_Value(low))) &&
                                bitsOf(low) >= kWasmRegisterBits &&
                                2 * laneBitsOf(low) == laneBitsOf(x) &&
                                match(instruction.getOperand(1), m_SpecificInt(laneBitsOf(low))))
        return toHighHalves(low);
      [[fallthrough]];
    case Instruction::LShr:
    case Instruction::AShr:
      return getSplatValue(instruction.getOperand(1))
                 ? nullptr
                 : shift(cast<BinaryOperator>(instruction).getOpcode(), x,
                         instruction.getOperand(1));
    case Instruction::Mul:
      return laneBitsOf(x) == 8 ? multiplyBytes(x, instruction.getOperand(1)) : nullptr;
    case Instruction::UDiv:
    case Instruction::URem:
    case Instruction::SDiv:
    case Instruction::SRem:
      return divideByConstant(instruction.getOpcode(), x, instruction.getOperand(1));
    case Instruction::Trunc:
      return truncate(x, laneBitsOf(&instruction));
    case Instruction::ZExt:
    case Instruction::SExt:
      return laneBitsOf(x) < 8 ? nullptr
                               : extend(x, laneBitsOf(&instruction), isa<SExtInst>(instruction));
    case Instruction::FPToSI:
    case Instruction::FPToUI:
      return floatToInteger(x, instruction.getType(), isa<FPToSIInst>(instruction));
    case Instruction::SIToFP:
    case Instruction::UIToFP:
      return integerToFloat(cast<CastInst>(instruction));
    case Instruction::FPTrunc:
      return fromDoubles(x, [&](Value *pair) {
        return b.CreateFPTrunc(pair, pair->getType()->getWithNewType(b.getFloatTy()));
      });
    case Instruction::FPExt:
      return toDoubles(Instruction::FPExt, x);
    default:
      return nullptr;
    }
  }

private:
  using Piecewise = function_ref<Value *(ArrayRef<Value *>)>;

  Value *byRegisters(ArrayRef<Value *> operands, Piecewise apply) {
    return inPieces(b, operands, kWasmRegisterBits / laneBitsOf(operands[0]), apply);
  }

  Value *rewriteIntrinsic(IntrinsicInst &call) {
    Value *x = call.getArgOperand(0);
    const unsigned bits = laneBitsOf(x);
    switch (call.getIntrinsicID()) {
    case Intrinsic::ctpop:
      return bits > 8 ? popcount(x) : nullptr;
    case Intrinsic::cttz:
      return popcount(b.CreateAnd(b.CreateSub(x, like(x, 1)), invert(x)));
    case Intrinsic::ctlz:
      for (unsigned distance = 1; distance < bits; distance *= 2)
        x = b.CreateOr(x, b.CreateLShr(x, distance));
      return popcount(invert(x));
    case Intrinsic::fshl:
    case Intrinsic::fshr:
      return funnelShift(call);
    case Intrinsic::umin:
    case Intrinsic::umax: {
      if (bits != 64)
        return nullptr;
      Value *y = call.getArgOperand(1);
      Value *less = compareUnsigned(CmpInst::ICMP_ULT, x, y);
      return call.getIntrinsicID() == Intrinsic::umin ? b.CreateSelect(less, x, y)
                                                      : b.CreateSelect(less, y, x);
    }
    case Intrinsic::uadd_sat:
    case Intrinsic::usub_sat: {
      if (bits != 64)
        return nullptr;
      Value *y = call.getArgOperand(1);
      if (call.getIntrinsicID() == Intrinsic::usub_sat)
        return b.CreateSelect(compareUnsigned(CmpInst::ICMP_ULT, y, x), b.CreateSub(x, y),
                              like(x, 0));
      Value *sum = b.CreateAdd(x, y);
      return b.CreateSelect(compareUnsigned(CmpInst::ICMP_ULT, sum, x), like(x, ~0ULL), sum);
    }
    case Intrinsic::fptosi_sat:
    case Intrinsic::fptoui_sat:
      return laneBitsOf(&call) == 32
                 ? floatToInteger(x, call.getType(), call.getIntrinsicID() == Intrinsic::fptosi_sat)
                 : nullptr;
    default:
      return nullptr;
    }
  }

  Value *invert(Value *x) { return b.CreateNot(x); }

  Value *compareUnsigned(CmpInst::Predicate predicate, Value *x, Value *y) {
    Constant *sign = like(x, 1ULL << 63);
    x = b.CreateXor(x, sign);
    return b.CreateICmp(ICmpInst::getSignedPredicate(predicate), x, b.CreateXor(y, sign));
  }

  Value *rewriteCompare(CmpInst &compare) {
    Value *x = compare.getOperand(0);
    Value *y = compare.getOperand(1);
    if (compare.isUnsigned() && laneBitsOf(x) == 64)
      return compareUnsigned(compare.getPredicate(), x, y);
    // Operands in the order in which they are made can stay on Wasm's stack.
    auto *first = dyn_cast<Instruction>(x);
    auto *second = dyn_cast<Instruction>(y);
    if (first && second && first->getParent() == second->getParent() && second->comesBefore(first))
      return b.CreateCmp(compare.getSwappedPredicate(), y, x);
    return nullptr;
  }

  Value *popcount(Value *x) {
    return byRegisters(x, [&](ArrayRef<Value *> piece) {
      Value *count = b.CreateUnaryIntrinsic(Intrinsic::ctpop, asLanes(b, piece[0], 8));
      for (unsigned bits = 16; bits <= std::min(laneBitsOf(x), 32U); bits *= 2)
        count = b.CreateIntrinsic(FixedVectorType::get(b.getIntNTy(bits), kWasmRegisterBits / bits),
                                  Intrinsic::wasm_extadd_pairwise_unsigned, count);
      if (laneBitsOf(x) != 64)
        return count;
      count = asLanes(b, count, 64);
      return b.CreateLShr(b.CreateAdd(count, b.CreateShl(count, 32)), 32);
    });
  }

  /// Wasm shifts every lane by the same count. So shift by each power of two in turn, in the lanes
  /// whose count has that bit.
  Value *shift(Instruction::BinaryOps opcode, Value *x, Value *count) {
    const unsigned bits = laneBitsOf(x);
    if (getSplatValue(count))
      return b.CreateBinOp(opcode, x, count);
    if (opcode == Instruction::Shl && isa<Constant>(count) && bits > 8)
      return b.CreateMul(x, b.CreateShl(like(x, 1), count));
    if (bits == 64)
      return byRegisters({x, count}, [&](ArrayRef<Value *> piece) {
        auto byLane = [&](int lane) {
          return b.CreateBinOp(opcode, piece[0], b.CreateShuffleVector(piece[1], {lane, lane}));
        };
        Value *low = byLane(0);
        return opaqueShuffle(low, byLane(1), {0, 1, 6, 7});
      });

    const KnownBits known = computeKnownBits(count, layout);
    for (unsigned bit = 0; (1U << bit) < bits; ++bit) {
      if (known.Zero[bit])
        continue;
      Value *isSet = b.CreateIsNeg(b.CreateShl(count, bits - 1 - bit));
      x = b.CreateSelect(isSet, b.CreateBinOp(opcode, x, like(x, 1U << bit)), x);
    }
    return x;
  }

  Value *funnelShift(IntrinsicInst &call) {
    Value *high = call.getArgOperand(0);
    Value *low = call.getArgOperand(1);
    Value *count = call.getArgOperand(2);
    const unsigned top = laneBitsOf(high) - 1;
    Value *scalar = getSplatValue(count);
    if (scalar && isa<Constant>(scalar))
      return nullptr;
    auto masked = [&](bool inverted) {
      Value *value = scalar ? scalar : count;
      value = b.CreateAnd(inverted ? invert(value) : value, top);
      return scalar ? b.CreateVectorSplat(lanesOf(high), value) : value;
    };
    const bool left = call.getIntrinsicID() == Intrinsic::fshl;
    high = shift(Instruction::Shl, left ? high : b.CreateShl(high, 1), masked(!left));
    low = shift(Instruction::LShr, left ? b.CreateLShr(low, 1) : low, masked(left));
    return b.CreateOr(high, low);
  }

  /// Multiplies the even bytes, then the odd ones, as 16-bit lanes.
  Value *multiplyBytes(Value *x, Value *y) {
    return byRegisters({x, y}, [&](ArrayRef<Value *> piece) {
      Value *left = asLanes(b, piece[0], 16);
      Value *right = asLanes(b, piece[1], 16);
      Value *even = b.CreateAnd(b.CreateMul(left, right), 0x00ff);
      Value *shifted = b.CreateLShr(left, 8);
      Value *odd = b.CreateMul(shifted, b.CreateAnd(right, 0xff00));
      return asLanes(b, b.CreateOr(even, odd), 8);
    });
  }

  Value *multiplyHigh(Value *x, const APInt &factor, bool isSigned) {
    const unsigned bits = laneBitsOf(x);
    Value *wide = extend(x, 2 * bits, isSigned);
    Value *other =
        extend(b.CreateFreeze(ConstantInt::get(x->getType(), factor)), 2 * bits, isSigned);
    Value *halves = asLanes(b, b.CreateMul(wide, other), bits);
    return b.CreateShuffleVector(halves, createStrideMask(1, 2, lanesOf(x)));
  }

  /// The usual multiplication by a reciprocal, which LLVM skips for want of a high multiply.
  Value *divideByConstant(unsigned opcode, Value *x, Value *y) {
    const bool isSigned = opcode == Instruction::SDiv || opcode == Instruction::SRem;
    const APInt *divisor = nullptr;
    if (!match(y, m_APInt(divisor)) || laneBitsOf(x) > 32 || divisor->isZero())
      return nullptr;

    Value *quotient = nullptr;
    if (isSigned) {
      // Divide the magnitudes, then restore the sign.
      Value *sign = b.CreateAShr(b.CreateXor(x, y), laneBitsOf(x) - 1);
      Value *magnitude = b.CreateBinaryIntrinsic(Intrinsic::abs, x, b.getFalse());
      quotient = divideUnsigned(magnitude, divisor->abs());
      quotient = b.CreateSub(b.CreateXor(quotient, sign), sign);
    } else {
      quotient = divideUnsigned(x, *divisor);
    }
    if (opcode == Instruction::UDiv || opcode == Instruction::SDiv)
      return quotient;
    return b.CreateSub(x,
                       laneBitsOf(x) == 8 ? multiplyBytes(quotient, y) : b.CreateMul(quotient, y));
  }

  Value *divideUnsigned(Value *x, const APInt &divisor) {
    if (divisor.isPowerOf2())
      return b.CreateLShr(x, divisor.logBase2());
    const auto magic = UnsignedDivisionByConstantInfo::get(divisor);
    Value *quotient = multiplyHigh(b.CreateLShr(x, magic.PreShift), magic.Magic, false);
    if (magic.IsAdd)
      quotient = b.CreateAdd(b.CreateLShr(b.CreateSub(x, quotient), 1), quotient);
    return b.CreateLShr(quotient, magic.PostShift);
  }

  /// Picks four 32-bit lanes of two registers, in a way that the back end does not see through.
  Value *opaqueShuffle(Value *first, Value *second, std::array<unsigned, 4> words) {
    SmallVector<Value *, 18> operands = {asLanes(b, first, 8), asLanes(b, second, 8)};
    for (unsigned byte = 0; byte < 16; ++byte)
      operands.push_back(b.getInt32((4 * words[byte / 4]) + (byte % 4)));
    return b.CreateBitCast(b.CreateIntrinsic(Intrinsic::wasm_shuffle, operands), first->getType());
  }

  /// Doubles the lane width one step and one register at a time, as Wasm does.
  Value *extend(Value *x, unsigned bits, bool isSigned) {
    while (laneBitsOf(x) < bits) {
      const unsigned width = 2 * laneBitsOf(x);
      auto widen = [&](Value *half) {
        return b.CreateIntCast(half, half->getType()->getWithNewBitWidth(width), isSigned);
      };
      // Half a register may be an extending load.
      if (2 * bitsOf(x) == kWasmRegisterBits && isa<LoadInst>(x)) {
        x = widen(x);
        continue;
      }
      x = byRegisters(x, [&](ArrayRef<Value *> piece) {
        const unsigned half = lanesOf(piece[0]) / 2;
        Value *low = widen(slice(b, piece[0], 0, half));
        return concatenate(b, {low, widen(slice(b, piece[0], half, half))});
      });
    }
    return x;
  }

  /// Doubles the lane width, with zeros below.
  Value *toHighHalves(Value *x) {
    return byRegisters(x, [&](ArrayRef<Value *> piece) {
      const SmallVector<int, 16> picks = createInterleaveMask(lanesOf(piece[0]), 2);
      auto half = [&](ArrayRef<int> part) {
        return asLanes(b, b.CreateShuffleVector(like(piece[0], 0), piece[0], part),
                       2 * laneBitsOf(x));
      };
      Value *low = half(ArrayRef(picks).take_front(picks.size() / 2));
      return concatenate(b, {low, half(ArrayRef(picks).drop_front(picks.size() / 2))});
    });
  }

  /// Halves the lanes of each two registers, saturating them as signed numbers.
  Value *narrow(Value *x, bool toSigned) {
    const unsigned lanes = kWasmRegisterBits / laneBitsOf(x);
    Type *type = FixedVectorType::get(b.getIntNTy(laneBitsOf(x) / 2), 2 * lanes);
    return inPieces(b, x, 2 * lanes, [&](ArrayRef<Value *> piece) {
      Value *low = slice(b, piece[0], 0, lanes);
      return b.CreateIntrinsic(
          type, toSigned ? Intrinsic::wasm_narrow_signed : Intrinsic::wasm_narrow_unsigned,
          {low, slice(b, piece[0], lanes, lanes)});
    });
  }

  /// Whether `x` is some `inner`, clamped as a signed number to exactly this range.
  static bool isClamp(Value *x, int64_t lowest, int64_t highest, Value *&inner) {
    const APInt *low = nullptr;
    const APInt *high = nullptr;
    auto raise = [&](auto operand) { return m_SMax(operand, m_APInt(low)); };
    auto lower = [&](auto operand) { return m_SMin(operand, m_APInt(high)); };
    const bool matched = match(x, lower(raise(m_Value(inner)))) ||
                         match(x, raise(lower(m_Value(inner)))) ||
                         (lowest == 0 && match(x, m_UMin(raise(m_Value(inner)), m_APInt(high))));
    return matched && low->getSExtValue() == lowest && high->getSExtValue() == highest;
  }

  Value *truncate(Value *x, unsigned bits) {
    if (bits < 8)
      return nullptr;
    if (laneBitsOf(x) == 64)
      x = b.CreateShuffleVector(asLanes(b, x, 32), createStrideMask(0, 2, lanesOf(x)));
    if (laneBitsOf(x) == bits)
      return x;

    Value *inner = nullptr;
    bool toSigned = isClamp(x, minIntN(bits), maxIntN(bits), inner);
    if (toSigned || isClamp(x, 0, static_cast<int64_t>(maxUIntN(bits)), inner))
      x = inner;
    else if (ComputeMaxSignificantBits(x, layout) <= bits)
      toSigned = true;
    else if (computeKnownBits(x, layout).countMaxActiveBits() > bits)
      x = b.CreateAnd(x, maxUIntN(bits));
    if (laneBitsOf(x) > 2 * bits)
      x = narrow(x, /*toSigned=*/true);
    return narrow(x, toSigned);
  }

  /// Wasm converts two doubles to the low half of a register, and zeroes the rest.
  Value *fromDoubles(Value *x, function_ref<Value *(Value *)> convert) {
    auto lowHalf = [&](Value *pair) { return slice(b, convert(pair), 0, 4); };
    if (lanesOf(x) == 2) {
      Value *whole = lowHalf(x);
      return slice(b, opaqueShuffle(whole, whole, {0, 1, 2, 3}), 0, 2);
    }
    return inPieces(b, x, 4, [&](ArrayRef<Value *> piece) {
      Value *low = lowHalf(slice(b, piece[0], 0, 2));
      return opaqueShuffle(low, lowHalf(slice(b, piece[0], 2, 2)), {0, 1, 4, 5});
    });
  }

  /// And it converts only the low half of a register to two doubles.
  Value *toDoubles(Instruction::CastOps opcode, Value *x) {
    return inPieces(b, x, 4, [&](ArrayRef<Value *> piece) {
      auto convertLow = [&](std::array<unsigned, 4> words) {
        Value *moved = opaqueShuffle(piece[0], piece[0], words);
        return b.CreateCast(opcode, slice(b, moved, 0, 2),
                            FixedVectorType::get(b.getDoubleTy(), 2));
      };
      Value *low = convertLow({0, 1, 2, 3});
      return concatenate(b, {low, convertLow({2, 3, 0, 1})});
    });
  }

  Value *floatToInteger(Value *x, Type *type, bool isSigned) {
    const unsigned bits = type->getScalarSizeInBits();
    if (bits < 8 || bits > 32)
      return nullptr;
    auto convert = [&](Value *value) {
      return b.CreateIntrinsic(
          value->getType()->getWithNewType(b.getInt32Ty()),
          isSigned || bits < 32 ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat, value);
    };
    return truncate(
        laneBitsOf(x) == 64
            ? fromDoubles(x, convert)
            : byRegisters(x, [&](ArrayRef<Value *> piece) { return convert(piece[0]); }),
        bits);
  }

  Value *integerToFloat(CastInst &conversion) {
    Value *x = conversion.getOperand(0);
    if (laneBitsOf(x) < 8 || laneBitsOf(x) > 32)
      return nullptr;
    // The signed conversion is one instruction on x86, and the unsigned one is eight.
    const bool isSigned = isa<SIToFPInst>(conversion);
    const auto opcode = isSigned || laneBitsOf(x) < 32 || conversion.hasNonNeg()
                            ? Instruction::SIToFP
                            : Instruction::UIToFP;
    x = extend(x, 32, isSigned);
    if (laneBitsOf(&conversion) == 64)
      return toDoubles(opcode, x);
    return byRegisters(x, [&](ArrayRef<Value *> piece) {
      return b.CreateCast(opcode, piece[0], FixedVectorType::get(b.getFloatTy(), 4));
    });
  }

  IRBuilder<> b;
  const DataLayout &layout;
};

} // namespace

// LLVM 22 may join such a test to a comparison with zero so late that it cannot select the result,
// and then aborts. It does not look through a change of lane width.
Value *testMask(IRBuilderBase &b, Value *lanes, bool all) {
  if (Value *tested = nullptr;
      !all && match(lanes, m_SExt(m_SpecificICmp(ICmpInst::ICMP_EQ, m_Value(tested), m_Zero()))) &&
      tested->getType() == lanes->getType() && !isa<SExtInst>(tested))
    return b.CreateIsNull(b.CreateIntrinsic(Intrinsic::wasm_alltrue, tested->getType(), tested));
  const bool hasBytes = laneBitsOf(lanes) == 8;
  auto holds = [&](Intrinsic::ID test, Value *mask) {
    mask = asLanes(b, mask, hasBytes ? 16 : 8);
    return b.CreateIsNotNull(b.CreateIntrinsic(test, mask->getType(), mask));
  };
  if (all && hasBytes)
    return b.CreateNot(holds(Intrinsic::wasm_anytrue, b.CreateNot(lanes)));
  return holds(all ? Intrinsic::wasm_alltrue : Intrinsic::wasm_anytrue, lanes);
}

void shapeVectors(Function &function) {
  Shaper shaper(function);
  for (Instruction &instruction : instructions(function))
    if (Value *replacement = shaper.rewrite(instruction))
      instruction.replaceAllUsesWith(replacement);
}

} // namespace kernelc::codegen
