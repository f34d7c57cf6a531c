#include "Arithmetic.h"

#include "Common/Instructions.h"
#include "kernelc/IR/Builder.h"

#include <spirv/unified1/GLSL.std.450.h>

using namespace mlir;

namespace kernelc::shader {
namespace {

using Kind = kc::MathKind;
constexpr Promise kRaw = Promise::Raw;

struct Instruction {
  InstructionKey key;
  /// An opcode, or an instruction of GLSL.std.450.
  std::variant<spv::Op, GLSLstd450> code;
};

// Vulkan leaves OpSRem undefined for a negative operand, so rem_s is absent.
constexpr Instruction kInstructions[] = {
    {{Kind::shl, Ints, kRaw}, spv::OpShiftLeftLogical},
    {{Kind::shr_s, Ints, kRaw}, spv::OpShiftRightArithmetic},
    {{Kind::shr_u, Ints, kRaw}, spv::OpShiftRightLogical},
    {{Kind::div_s, I32, kRaw}, spv::OpSDiv},
    {{Kind::div_u, I32, kRaw}, spv::OpUDiv},
    {{Kind::rem_u, I32, kRaw}, spv::OpUMod},
    {{Kind::min_s, Ints}, GLSLstd450SMin},
    {{Kind::min_u, Ints}, GLSLstd450UMin},
    {{Kind::max_s, Ints}, GLSLstd450SMax},
    {{Kind::max_u, Ints}, GLSLstd450UMax},
    {{Kind::abs_s, Ints}, GLSLstd450SAbs},
    {{Kind::clz, I32}, GLSLstd450FindUMsb},
    {{Kind::ctz, I32}, GLSLstd450FindILsb},
    {{Kind::popcount, I32}, spv::OpBitCount},
    {{Kind::mul_hi_s, I32}, spv::OpSMulExtended},
    {{Kind::mul_hi_u, I32}, spv::OpUMulExtended},
    {{Kind::dot4_s, I32, Promise::Defined, Feature::Dot4}, spv::OpSDot},
    {{Kind::dot4_u, I32, Promise::Defined, Feature::Dot4}, spv::OpUDot},
    {{Kind::add, Floats, kRaw}, spv::OpFAdd},
    {{Kind::sub, Floats, kRaw}, spv::OpFSub},
    {{Kind::mul, Floats, kRaw}, spv::OpFMul},
    {{Kind::div, Floats, kRaw}, spv::OpFDiv},
    {{Kind::neg, Floats, kRaw}, spv::OpFNegate},
    {{Kind::abs, Floats, kRaw}, GLSLstd450FAbs},
    {{Kind::sqrt, Floats, kRaw}, GLSLstd450Sqrt},
    {{Kind::eq, Floats, kRaw}, spv::OpFOrdEqual},
    {{Kind::ne, Floats, kRaw}, spv::OpFUnordNotEqual},
    {{Kind::lt, Floats, kRaw}, spv::OpFOrdLessThan},
    {{Kind::le, Floats, kRaw}, spv::OpFOrdLessThanEqual},
    {{Kind::min, Floats, kRaw}, GLSLstd450NMin},
    {{Kind::max, Floats, kRaw}, GLSLstd450NMax},
    {{Kind::floor, Floats, kRaw}, GLSLstd450Floor},
    {{Kind::ceil, Floats, kRaw}, GLSLstd450Ceil},
    {{Kind::trunc, Floats, kRaw}, GLSLstd450Trunc},
    {{Kind::round, Floats, kRaw}, GLSLstd450RoundEven},
    {{Kind::mul_add, Floats, kRaw}, GLSLstd450Fma},
    {{Kind::fma, Floats, kRaw, Feature::Fma}, GLSLstd450Fma},
    {{Kind::rsqrt, F32, kRaw}, GLSLstd450InverseSqrt},
    {{Kind::exp2, F32, kRaw}, GLSLstd450Exp2},
    {{Kind::log2, F32, kRaw}, GLSLstd450Log2},
    {{Kind::sin, F32, kRaw}, GLSLstd450Sin},
    {{Kind::cos, F32, kRaw}, GLSLstd450Cos},
    {{Kind::tanh, F32, kRaw}, GLSLstd450Tanh},
};

/// In the order of arith::CmpIPredicate.
constexpr spv::Op kComparisons[] = {
    spv::OpIEqual,       spv::OpINotEqual,         spv::OpSLessThan, spv::OpSLessThanEqual,
    spv::OpSGreaterThan, spv::OpSGreaterThanEqual, spv::OpULessThan, spv::OpULessThanEqual,
    spv::OpUGreaterThan, spv::OpUGreaterThanEqual};

class ArithmeticEmitter {
public:
  ArithmeticEmitter(ModuleWriter &writer, Resources &resources, Operation *op,
                    ArrayRef<Id> operands)
      : writer(writer), resources(resources), op(op), operands(operands),
        type(op->getResult(0).getType()), typeId(writer.valueType(type)),
        i32(IntegerType::get(op->getContext(), 32)) {}

  FailureOr<Id> emit() {
    bool isLogical = type.isInteger(1);
    return llvm::TypeSwitch<Operation *, FailureOr<Id>>(op)
        .Case([&](arith::ConstantOp constant) { return emitConstant(constant); })
        .Case([&](arith::AddIOp) { return plain(spv::OpIAdd); })
        .Case([&](arith::SubIOp) { return plain(spv::OpISub); })
        .Case([&](arith::MulIOp) { return plain(spv::OpIMul); })
        .Case(
            [&](arith::AndIOp) { return plain(isLogical ? spv::OpLogicalAnd : spv::OpBitwiseAnd); })
        .Case([&](arith::OrIOp) { return plain(isLogical ? spv::OpLogicalOr : spv::OpBitwiseOr); })
        .Case([&](arith::XOrIOp) {
          return plain(isLogical ? spv::OpLogicalNotEqual : spv::OpBitwiseXor);
        })
        .Case([&](arith::CmpIOp compare) { return emitComparison(compare.getPredicate()); })
        .Case([&](arith::SelectOp) { return plain(spv::OpSelect); })
        .Case([&](arith::ExtUIOp) { return zeroExtended(); })
        .Case([&](arith::ExtSIOp) { return emitSignExtension(); })
        .Case([&](arith::TruncIOp) { return emitTruncation(); })
        .Case([&](kc::MathOp math) { return emitMath(math); })
        .Case([&](kc::ConvertOp convert) { return emitConversion(convert); })
        .Case([&](kc::BitcastOp) { return plain(spv::OpBitcast); })
        .Case([&](kc::BuildOp) { return plain(spv::OpCompositeConstruct); })
        .Case([&](kc::SplatOp) {
          return make(spv::OpCompositeConstruct, Words(laneCount(type), operands[0]));
        })
        .Case([&](kc::ExtractOp extract) { return emitExtract(extract); })
        .Default([&](Operation *) { return unsupported(); });
  }

private:
  Type inputType() const { return op->getOperand(0).getType(); }
  Id make(spv::Op opcode, ArrayRef<uint32_t> words) {
    return writer.emitValue(opcode, typeId, words);
  }
  Id plain(spv::Op opcode) { return make(opcode, operands); }

  FailureOr<Id> unsupported() {
    return op->emitOpError("was not lowered to something that this target can spell");
  }

  Id emitConstant(arith::ConstantOp constant) {
    Words lanes;
    for (uint64_t bits : laneValues(constant))
      lanes.push_back(writer.constant(getElementTypeOrSelf(type), bits));
    return isa<VectorType>(type) ? writer.composite(typeId, lanes) : lanes.front();
  }

  Id emitComparison(arith::CmpIPredicate predicate) {
    if (inputType().isInteger(1))
      return plain(predicate == arith::CmpIPredicate::eq ? spv::OpLogicalEqual
                                                         : spv::OpLogicalNotEqual);
    return plain(ArrayRef(kComparisons)[size_t(predicate)]);
  }

  Id zeroExtended() {
    if (inputType().isInteger(1))
      return make(spv::OpSelect, {operands[0], writer.constant(type, 1), writer.constant(type, 0)});
    return type.isInteger(64) ? plain(spv::OpUConvert) : operands[0];
  }

  Id emitSignExtension() {
    if (inputType() == i32)
      return plain(spv::OpSConvert);
    Id sign = writer.constant(type, uint64_t(1) << (bitWidth(inputType()) - 1));
    return make(spv::OpISub, {make(spv::OpBitwiseXor, {zeroExtended(), sign}), sign});
  }

  Id emitTruncation() {
    Id word = writer.valueType(i32);
    Id low =
        inputType().isInteger(64) ? writer.emitValue(spv::OpUConvert, word, operands) : operands[0];
    // A narrow store drops the high bits itself.
    if (type == i32 || llvm::all_of(op->getUsers(), llvm::IsaPred<kc::StoreOp>))
      return low;
    Id masked =
        writer.emitValue(spv::OpBitwiseAnd, word, {low, writer.u32((1U << bitWidth(type)) - 1)});
    return type.isInteger(1) ? make(spv::OpINotEqual, {masked, writer.u32(0)}) : masked;
  }

  FailureOr<Id> emitMath(kc::MathOp math) {
    const auto *row =
        llvm::find_if(kInstructions, [&](const Instruction &row) { return row.key.matches(math); });
    if (row == std::end(kInstructions))
      return unsupported();
    if (row->key.feature)
      resources.features.insert(*row->key.feature);
    auto spell = [&](Id resultType, ArrayRef<uint32_t> words) {
      if (const auto *opcode = std::get_if<spv::Op>(&row->code))
        return writer.emitValue(*opcode, resultType, words);
      return writer.emitExtended(std::get<GLSLstd450>(row->code), resultType, words);
    };

    switch (math.getKind()) {
    // Both searches give -1 when no bit is set.
    case Kind::clz:
      return make(spv::OpISub, {writer.u32(31), spell(typeId, operands)});
    case Kind::ctz:
      return writer.emitExtended(GLSLstd450UMin, typeId, {spell(typeId, operands), writer.u32(32)});
    case Kind::mul_hi_s:
    case Kind::mul_hi_u:
      return make(spv::OpCompositeExtract,
                  {spell(writer.type(spv::OpTypeStruct, {typeId, typeId}), operands), 1});
    case Kind::dot4_s:
    case Kind::dot4_u:
      writer.require(spv::CapabilityDotProduct, "SPV_KHR_integer_dot_product");
      writer.require(spv::CapabilityDotProductInput4x8BitPacked);
      return spell(typeId,
                   {operands[0], operands[1], spv::PackedVectorFormatPackedVectorFormat4x8Bit});
    default:
      break;
    }
    Id result = spell(typeId, operands);
    if (isStrictArithmetic(op) || math.getKind() == Kind::fma)
      writer.decorate(result, spv::DecorationNoContraction);
    return result;
  }

  Id emitConversion(kc::ConvertOp convert) {
    if (isa<IntegerType>(inputType()))
      return plain(convert.getFromSigned() ? spv::OpConvertSToF : spv::OpConvertUToF);
    if (isa<IntegerType>(type))
      return plain(convert.getToSigned() ? spv::OpConvertFToS : spv::OpConvertFToU);
    return plain(spv::OpFConvert);
  }

  FailureOr<Id> emitExtract(kc::ExtractOp extract) {
    std::optional<uint64_t> lane = constantOf(extract.getIndex());
    if (!lane)
      return unsupported();
    return make(spv::OpCompositeExtract, {operands[0], uint32_t(*lane % laneCount(inputType()))});
  }

  ModuleWriter &writer;
  Resources &resources;
  Operation *op;
  ArrayRef<Id> operands;
  Type type;
  Id typeId;
  Type i32;
};

} // namespace

void addSPIRVInstructions(Capabilities &capabilities) {
  for (const Instruction &instruction : kInstructions)
    instruction.key.addTo(capabilities);
  addExactConversions(capabilities);
}

FailureOr<Id> emitArithmetic(ModuleWriter &writer, Resources &resources, Operation *op,
                             ArrayRef<Id> operands) {
  return ArithmeticEmitter(writer, resources, op, operands).emit();
}

} // namespace kernelc::shader
