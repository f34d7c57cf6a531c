#include "GLSLFamily.h"

#include "kernelc/IR/Builder.h"

using namespace mlir;
using llvm::formatv;

namespace kernelc::shader {

std::vector<Instruction> glslInstructions(ArrayRef<Instruction> own) {
  using Kind = kc::MathKind;
  // `%` is undefined for a negative operand, so rem_s is absent.
  static constexpr Instruction kShared[] = {
      {{Kind::min_s, Ints}, "min"},
      {{Kind::min_u, Ints}, "min"},
      {{Kind::max_s, Ints}, "max"},
      {{Kind::max_u, Ints}, "max"},
      {{Kind::abs_s, Ints}, "abs"},
      {{Kind::min, Floats, Promise::Raw}, "min"},
      {{Kind::max, Floats, Promise::Raw}, "max"},
      {{Kind::floor, Floats, Promise::Raw}, "floor"},
      {{Kind::ceil, Floats, Promise::Raw}, "ceil"},
      {{Kind::trunc, Floats, Promise::Raw}, "trunc"},
      {{Kind::round, Floats, Promise::Raw}, "roundEven"},
      {{Kind::rsqrt, F32, Promise::Raw}, "inversesqrt"},
      {{Kind::exp2, F32, Promise::Raw}, "exp2"},
      {{Kind::log2, F32, Promise::Raw}, "log2"},
      {{Kind::sin, F32, Promise::Raw}, "sin"},
      {{Kind::cos, F32, Promise::Raw}, "cos"},
      {{Kind::tanh, F32, Promise::Raw}, "tanh"},
  };
  std::vector<Instruction> rows = own;
  llvm::append_range(rows, kShared);
  return rows;
}

ReservedNames glslReservedNames() {
  return ReservedNames({
      .words =
          // Keywords and reserved words.
      "active asm atomic_uint attribute bool break buffer case cast centroid class "
      "coherent common const continue default defined demote devicecoherent discard do "
      "double else enum extern external false filter fixed flat float for goto half highp "
      "if in inline inout input int interface invariant layout long lowp mediump namespace "
      "noinline nonprivate nonuniformEXT noperspective out output packed partition patch "
      "precise precision public queuefamilycoherent readonly resource restrict return "
      "sample shadercallcoherent shared short sizeof smooth static struct subgroupcoherent "
      "subroutine superp switch template terminateInvocation this true typedef uint "
      "uniform union unsigned using varying void volatile while workgroupcoherent "
      "writeonly int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t "
      "float16_t float32_t float64_t "
      // Built-in functions, which a global may not share a name with.
      "abs acos acosh all any asin asinh atan atanh barrier bitCount ceil clamp cos cosh "
      "cross degrees determinant distance dot equal exp exp2 faceforward findLSB findMSB "
      "floor fma fract frexp ftransform fwidth greaterThan greaterThanEqual "
      "groupMemoryBarrier imulExtended inverse inversesqrt isinf isnan ldexp length "
      "lessThan lessThanEqual log log2 main matrixCompMult max min mix mod modf normalize "
      "not notEqual outerProduct pow radians reflect refract round roundEven sign sin sinh "
      "smoothstep sqrt step tan tanh transpose trunc uaddCarry umulExtended usubBorrow "
      "floatBitsToInt floatBitsToUint intBitsToFloat uintBitsToFloat doubleBitsToUint64 "
      "uint64BitsToDouble packDouble2x32 unpackDouble2x32 packUint2x32 unpackUint2x32 "
      "atomicAdd atomicAnd atomicCompSwap atomicExchange atomicLoad atomicMax atomicMin "
      "atomicOr atomicStore atomicXor subgroupBallot subgroupShuffle subgroupShuffleXor "
      "texture texelFetch textureSize Args",
      .prefixes = "gl_ GL_ webgl_ sampler isampler usampler image1D image2D image3D imageB imageC "
                  "iimage uimage texture1D texture2D texture3D textureB textureC itexture "
                  "utexture subpass isubpass usubpass memoryBarrier",
      .types = "vec ivec uvec bvec dvec hvec fvec mat dmat noise i8vec u8vec i16vec u16vec "
               "i32vec u32vec i64vec u64vec f16vec f32vec f64vec f16mat f32mat f64mat",
      .hasMacros = true,
  });
}

std::string GLSLFamily::typeName(Type type, bool isSigned) {
  if (isa<VectorType>(type))
    return formatv("uvec{0}", laneCount(type));
  if (type.isInteger(1))
    return "bool";
  if (type.isF32() || type.isF64())
    return type.isF32() ? "float" : "double";
  return std::string(isSigned ? "int" : "uint") + (type.isInteger(64) ? "64_t" : "");
}

Expr GLSLFamily::integerLiteral(uint64_t value, bool isWide) {
  return integerDigits(value) + (isWide ? "ul" : "u");
}

Expr GLSLFamily::floatLiteral(const std::string &digits, bool isDouble) {
  return digits + (isDouble ? "lf" : "");
}

Expr GLSLFamily::bitcast(const Expr &value, Type from, Type to) {
  if (isa<VectorType>(from))
    return call(to.isF64() ? "packDouble2x32" : "packUint2x32", value);
  if (isa<VectorType>(to))
    return call(from.isF64() ? "unpackDouble2x32" : "unpackUint2x32", value);
  if (bitWidth(to) == 64)
    return call(to.isF64() ? "uint64BitsToDouble" : "doubleBitsToUint64", value);
  return call(to.isF32() ? "uintBitsToFloat" : "floatBitsToUint", value);
}

} // namespace kernelc::shader
