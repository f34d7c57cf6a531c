// Native code for x86-64, through LLVM's X86 back end.

#include "Streams.h"
#include "Targets.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Refusal.h"
#include "LLVM/Backend.h"
#include "LLVM/SerialTranslator.h"
#include "LLVM/TuneLanes.h"
#include "LLVM/WidenMasks.h"

#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

/// The levels of the x86-64 psABI. Each has the extensions of those before it.
struct Level {
  StringRef name;
  unsigned simdBytes;
  ArrayRef<Feature> extensions;
};

constexpr Feature kLevel2[] = {Feature::X86SSE3, Feature::X86SSSE3, Feature::X86SSE41,
                               Feature::X86SSE42, Feature::X86POPCNT};
constexpr Feature kLevel3[] = {Feature::X86AVX,   Feature::X86AVX2, Feature::X86BMI,
                               Feature::X86BMI2,  Feature::X86F16C, Feature::X86FMA,
                               Feature::X86LZCNT, Feature::X86MOVBE};
constexpr Feature kLevel4[] = {Feature::X86AVX512F, Feature::X86AVX512BW, Feature::X86AVX512CD,
                               Feature::X86AVX512DQ, Feature::X86AVX512VL};

constexpr Level kLevels[] = {
    {"x86-64-v2", 16, kLevel2},
    {"x86-64-v3", 32, kLevel3},
    {"x86-64-v4", 64, kLevel4},
};

/// What stands before LLVM's name for an extension in ours.
constexpr StringLiteral kPrefix = "x86.";

unsigned registerBitsOf(const Capabilities &capabilities) {
  if (capabilities.has(Feature::X86AVX512BW))
    return 512;
  return capabilities.has(Feature::X86AVX2) ? 256 : 128;
}

/// LLVM 22 takes `trunc(a * b >> n)` for a 16-bit high multiply and a shift, even where the product
/// has 64 bits and its sign should fill the result. It does not see a shuffle that way.
void truncateProductsByShuffle(Function &function) {
  using namespace PatternMatch;
  for (Instruction &instruction : instructions(function)) {
    Value *shifted = nullptr;
    if (!match(&instruction,
               m_Trunc(m_Value(shifted, m_Shr(m_Mul(m_Value(), m_Value()), m_Constant())))) ||
        lanesOf(shifted) == 1 || laneBitsOf(shifted) != 64 ||
        !is_contained({8U, 16U}, laneBitsOf(&instruction)))
      continue;
    IRBuilder<> b(&instruction);
    const unsigned bits = laneBitsOf(&instruction);
    instruction.replaceAllUsesWith(b.CreateShuffleVector(
        asLanes(b, shifted, bits), createStrideMask(0, 64 / bits, lanesOf(shifted))));
  }
}

class CPUTranslator final : public SerialTranslator {
public:
  using SerialTranslator::SerialTranslator;

private:
  /// Applies an instruction on 16-bit lanes, given its forms for 128, 256 and 512 bits.
  Value *onHalves(std::array<Intrinsic::ID, 3> forms, Value *x, Value *y) {
    const unsigned bits = std::clamp(bitsOf(x), 128U, registerBitsOf(capabilities));
    return inPieces(b, {asLanes(b, x, 16), asLanes(b, y, 16)}, bits / 16,
                    [&](ArrayRef<Value *> pieces) {
                      return b.CreateIntrinsic(forms[Log2_32(bits / 128)], pieces);
                    });
  }

  Value *multiplyHalves(Value *x, Value *y) override {
    return onHalves({Intrinsic::x86_sse2_pmadd_wd, Intrinsic::x86_avx2_pmadd_wd,
                     Intrinsic::x86_avx512_pmaddw_d_512},
                    x, y);
  }

  /// pshufb gives zero where the top bit of the index is set.
  Value *pickBytes(Value *bytes, Value *indices) override {
    indices = b.CreateBinaryIntrinsic(Intrinsic::uadd_sat, indices, like(indices, 0x70));
    return b.CreateIntrinsic(Intrinsic::x86_ssse3_pshuf_b_128, {bytes, indices});
  }

  /// AVX2's gathers are no faster than separate loads.
  bool hasMaskedAccess(unsigned laneBits, bool scattered) const override {
    if (capabilities.has(Feature::X86AVX512BW))
      return laneBits >= 32 || !scattered;
    return capabilities.has(Feature::X86AVX2) && laneBits >= 32 && !scattered;
  }

  Value *load(kc::LoadOp op) override {
    Value *result = SerialTranslator::load(op);
    if (isStream(op))
      prefetchAhead(b, cast<LoadInst>(result)->getPointerOperand(), bitsOf(result) / 8);
    return result;
  }

  void store(kc::StoreOp op) override {
    SerialTranslator::store(op);
    if (canBypassCache(op))
      b.GetInsertBlock()->back().setMetadata(
          LLVMContext::MD_nontemporal,
          MDNode::get(b.getContext(), ConstantAsMetadata::get(b.getInt32(1))));
  }

  /// Not `llvm.ldexp`, which may become a library call.
  Value *scale(Value *x, Value *exponent) {
    constexpr unsigned kLanes = 16, kCurrentRounding = 4;
    if (!x->getType()->isVectorTy())
      return b.CreateExtractElement(
          scale(b.CreateVectorSplat(kLanes, x), b.CreateVectorSplat(kLanes, exponent)),
          uint64_t{0});
    return inPieces(b, {x, b.CreateSIToFP(exponent, x->getType())}, kLanes,
                    [&](ArrayRef<Value *> piece) {
                      return b.CreateIntrinsic(Intrinsic::x86_avx512_mask_scalef_ps_512,
                                               {piece[0], piece[1], piece[0], b.getInt16(0xffff),
                                                b.getInt32(kCurrentRounding)});
                    });
  }

  Value *math(kc::MathOp op, ArrayRef<Value *> inputs) override {
    if (op.getKind() == kc::MathKind::ldexp && capabilities.has(Feature::X86AVX512BW))
      return scale(inputs[0], inputs[1]);
    if (op.getKind() != kc::MathKind::q15_mul || lanesOf(inputs[0]) == 1)
      return SerialTranslator::math(op, inputs);
    // pmulhrsw gives -1 only by wrapping, for -1 times -1.
    Value *product = onHalves({Intrinsic::x86_ssse3_pmul_hr_sw_128, Intrinsic::x86_avx2_pmul_hr_sw,
                               Intrinsic::x86_avx512_pmul_hr_sw_512},
                              inputs[0], inputs[1]);
    Value *wrapped = b.CreateICmpEQ(product, like(product, 0x8000));
    return b.CreateXor(product, b.CreateSExt(wrapped, product->getType()));
  }

  /// LLVM would convert lane by lane.
  Value *floatToInteger(Value *input, Type *type, bool isSigned) override {
    if (!type->isVectorTy())
      return SerialTranslator::floatToInteger(input, type, isSigned);
    const unsigned digits = type->getScalarSizeInBits() - (isSigned ? 1 : 0);
    Value *limit = ConstantFP::get(input->getType(), std::ldexp(1.0, static_cast<int>(digits)));
    Value *lowest = isSigned ? b.CreateFNeg(limit) : Constant::getNullValue(input->getType());
    Value *raised = b.CreateSelect(b.CreateFCmpOGT(input, lowest), input, lowest);
    Value *result = isSigned ? b.CreateFPToSI(raised, type) : b.CreateFPToUI(raised, type);
    result =
        b.CreateSelect(b.CreateFCmpOGE(input, limit), like(result, ~0ULL >> (64 - digits)), result);
    return isSigned ? b.CreateSelect(b.CreateFCmpORD(input, input), result, like(result, 0))
                    : result;
  }

  Value *convert(kc::ConvertOp op, Value *input) override {
    const mlir::Type from = mlir::getElementTypeOrSelf(op.getInput());
    const mlir::Type to = mlir::getElementTypeOrSelf(op.getType());
    if (op.getRaw() && capabilities.has(Feature::X86F16C)) {
      Type *halves = input->getType()->getWithNewType(b.getHalfTy());
      if (from.isF16() && to.isF32())
        return b.CreateFPExt(b.CreateBitCast(input, halves), typeOf(op.getType()));
      if (from.isF32() && to.isF16())
        return encodeHalves(input);
    }
    return SerialTranslator::convert(op, input);
  }

  /// Not `fptrunc`, which LLVM may move across other operations until it needs a library call.
  Value *encodeHalves(Value *input) {
    if (!input->getType()->isVectorTy())
      return b.CreateExtractElement(encodeHalves(b.CreateVectorSplat(8, input)), uint64_t{0});
    return inPieces(b, input, 8, [&](ArrayRef<Value *> piece) {
      Value *toNearestEven = b.getInt32(0);
      return b.CreateIntrinsic(Intrinsic::x86_vcvtps2ph_256, {piece[0], toNearestEven});
    });
  }
};

class CPUTarget final : public Target {
public:
  StringRef name() const override { return "cpu"; }
  bool isText() const override { return false; }
  StringRef portableArch() const override { return "x86-64-v3"; }

  std::vector<Capabilities> profiles(StringRef arch) const override {
    Capabilities profile{
        .target = "cpu",
        .features = {Feature::Int8, Feature::Int16, Feature::Int64, Feature::F64, Feature::Simd,
                     Feature::Ieee, Feature::AtomicI64, Feature::SharedAtomicI64},
        .limits = {
            .groupSize = 1024, .sharedBytes = 1U << 20, .buffers = 1024, .bindingAlignment = 16}};
    std::vector<Capabilities> result;
    for (const Level &level : kLevels) {
      profile.arch = level.name;
      profile.limits.simdBytes = level.simdBytes;
      for (const Feature extension : level.extensions)
        profile.features.insert(extension);
      if (profile.has(Feature::X86FMA))
        profile.features.insert({Feature::Fma, Feature::F16, Feature::NativeConvert});
      if (arch.empty() || arch == level.name)
        result.insert(result.begin(), profile);
    }
    return result;
  }

  void complete(Capabilities &capabilities) const override {
    if (!capabilities.has(Feature::X86FMA))
      capabilities.features.erase(Feature::Fma);
    completeSerial(capabilities);
    capabilities.features.insert({Feature::WidePointers,
                                  MathInstruction{MathOperation::mul_hi_s, Scalar::I64},
                                  MathInstruction{MathOperation::mul_hi_u, Scalar::I64}});
    // With AVX-512, LLVM 22 overlooks a signalling NaN whose partner cannot be a NaN.
    if (capabilities.has(Feature::X86AVX512DQ))
      for (const MathOperation operation : {MathOperation::minimum, MathOperation::maximum})
        for (const Scalar lane : {Scalar::F32, Scalar::F64})
          for (const bool isVector : {false, true})
            capabilities.features.erase(MathInstruction{operation, lane, isVector});
    if (capabilities.has(Feature::X86AVX512BW))
      for (const bool isVector : {false, true})
        capabilities.features.insert(
            MathInstruction{MathOperation::ldexp, Scalar::F32, isVector, /*isRaw=*/true});
    if (capabilities.has(Feature::X86F16C) && capabilities.has(Feature::F16) &&
        capabilities.has(Feature::NativeConvert))
      capabilities.features.insert({Conversion{Scalar::F16, Scalar::F32, Conversion::Form::Raw},
                                    Conversion{Scalar::F32, Scalar::F16, Conversion::Form::Raw}});
  }

  mlir::FailureOr<GeneratedCode> generate(mlir::ModuleOp module, const Capabilities &capabilities,
                                          OutputForm form) const override {
    // Without it, rounding a float is a call to libm.
    if (!capabilities.has(Feature::X86SSE41))
      return emitRefusal(module.getLoc()) << "native code needs x86-64 with SSE4.1";

    // The processor's name would imply extensions that a hypervisor may have turned off.
    Backend backend{.triple = "x86_64-unknown-linux-gnu", .processor = "x86-64"};
    backend.tuning =
        X86::parseTuneCPU(capabilities.arch, true) != X86::CK_None ? capabilities.arch : "generic";
    CapabilitySet extensions;
    for (const Capability &capability : capabilities.features) {
      const auto *feature = std::get_if<Feature>(&capability);
      if (feature && infoOf(*feature).kind == FeatureKind::X86Extension)
        extensions.insert(capability);
    }
    for (const std::string &name : extensions.names())
      backend.features += (backend.features.empty() ? "+" : ",+") + name.substr(kPrefix.size());
    backend.createTranslator = [&](Module &output) {
      return std::make_unique<CPUTranslator>(module, capabilities, output);
    };
    backend.prepare = [&](Function &function) {
      tuneLanes(function);
      if (!capabilities.has(Feature::X86AVX512BW))
        widenMasks(function, {registerBitsOf(capabilities), /*selectsBits=*/false});
      truncateProductsByShuffle(function);
      bypassCacheIfLarge(function, layoutOf(kernelOf(module)));
    };
    mlir::FailureOr<GeneratedCode> result = compile(module, backend, form);
    if (failed(result))
      return result;
    result->features = extensions.byName();
    if (form == OutputForm::Assembly)
      result->code.insert(0, serialLaunchComment(module, *result, "#"));
    return result;
  }
};

} // namespace
} // namespace kernelc::codegen

const kernelc::Target &kernelc::cpuTarget() {
  static const codegen::CPUTarget target;
  return target;
}
