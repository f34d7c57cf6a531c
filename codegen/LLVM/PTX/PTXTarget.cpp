// PTX for NVIDIA GPUs, through LLVM's NVPTX back end.

#include "Common/LaunchComment.h"
#include "PTXTranslator.h"
#include "Rewrites.h"
#include "Targets.h"
#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/IR/Instructions.h"
#include "kernelc/IR/Refusal.h"
#include "LLVM/Backend.h"

#include <set>

using namespace llvm;

namespace kernelc::codegen {
namespace {

std::string nameOf(const Architecture &architecture) {
  return "sm_" + std::to_string(architecture.number);
}

/// The newest architecture whose PTX runs on `arch`, or null. The driver compiles it for the rest.
const Architecture *architectureFor(StringRef arch) {
  unsigned number = 0;
  if (!arch.consume_front("sm_") || arch.consumeInteger(10, number))
    return nullptr;
  for (const Architecture &architecture : reverse(kArchitectures))
    if (architecture.number <= number)
      return &architecture;
  return nullptr;
}

Capabilities profileFor(const Architecture &architecture) {
  Capabilities profile{.target = "ptx",
                       .arch = nameOf(architecture),
                       .features = {Feature::Int8, Feature::Int16, Feature::Int64, Feature::F64,
                                    Feature::F16, Feature::NativeConvert, Feature::Subgroups,
                                    Feature::AtomicI64, Feature::SharedAtomicI64,
                                    Feature::AtomicAddF32, Feature::AtomicAddF64, Feature::Ieee,
                                    Feature::Fma, Feature::CloseEstimates, Feature::ForwardProgress,
                                    Feature::Ptx81, Feature::Ptx84},
                       .limits = {.groupSize = 1024,
                                  .sharedBytes = architecture.sharedKiB * 1024,
                                  .buffers = 128,
                                  .bindingAlignment = 16}};
  if (architecture.number >= kWarpProducts[0].firstArchitecture)
    profile.features.insert(Feature::Matrix);
  if (architecture.number == kWarpgroupArchitecture)
    profile.features.insert(Feature::MatrixWarpgroup);
  return profile;
}

/// What a module's instructions ask for, beyond the device's architecture.
struct Needs {
  Needs(mlir::ModuleOp module, bool hasPairedMinimum) {
    auto laneOf = [](mlir::Type type) { return scalarOf(type, /*isSigned=*/true); };
    auto require = [&](LateVersion other) {
      version = other.number > version.number ? other : version;
    };
    module.walk([&](kc::ConvertOp op) {
      for (const NativeConversion &native : kNativeConversions)
        if (native.from == laneOf(op.getInput().getType()) && native.to == laneOf(op.getType()))
          require(hasPairedMinimum && laneBits(op.getType()) == 16 ? kPTX81 : native.version);
    });
    module.walk([&](mlir::Operation *op) {
      const std::optional<HardwareFamily> family = hardwareFamilyOf(op);
      hasMatrices |= family && family != HardwareFamily::Overlap;
      hasWarpgroups |= family == HardwareFamily::Warpgroup;
      if (auto mma = dyn_cast<kc::WarpMmaOp>(op))
        for (const WarpProduct &product : kWarpProducts)
          if (product.type == laneOf(mma.getElement()))
            require(product.version);
    });
  }

  bool hasMatrices = false;
  bool hasWarpgroups = false;
  LateVersion version;
};

/// Drops LLVM's comments and runs of empty lines.
std::string tidy(StringRef ptx) {
  std::string result;
  for (StringRef line : split(ptx, '\n')) {
    line = line.split("//").first.rtrim();
    if (!line.empty() || result.ends_with("}\n"))
      result.append(line).push_back('\n');
  }
  return result;
}

class PTXTarget final : public Target {
public:
  StringRef name() const override { return "ptx"; }
  bool isText() const override { return true; }
  StringRef portableArch() const override { return "sm_61"; }

  std::vector<Capabilities> profiles(StringRef arch) const override {
    if (!arch.empty()) {
      const Architecture *known = architectureFor(arch);
      if (known &&
          (arch == nameOf(*known) || (known->number >= 90 && arch == nameOf(*known) + "a")))
        return {profileFor(*known)};
      return {};
    }
    // Each of these adds conversions. Their code runs on later GPUs too, and pipelines take as much
    // shared memory as there is, so each comes with every size that those GPUs have.
    std::vector<Capabilities> result;
    for (const StringRef name : {"sm_89", "sm_80", "sm_70", "sm_61"}) {
      const Architecture *first = architectureFor(name);
      std::set<unsigned, std::greater<>> sizes = {first->sharedKiB};
      for (const Architecture *later = first; later != std::end(kArchitectures); ++later)
        if (name != "sm_61")
          sizes.insert(later->sharedKiB);
      for (unsigned size : sizes)
        result.emplace_back(profileFor(*first)).limits.sharedBytes = size * 1024;
    }
    // Only code with warpgroup products comes out differently for this one, and says so in its
    // features. The rest is the same as the next profile's, and so is kept once.
    result.insert(result.begin(), result.front());
    result.front().features.insert(Feature::MatrixWarpgroup);
    return result;
  }

  void complete(Capabilities &capabilities) const override {
    auto &features = capabilities.features;
    features.insert({Feature::Pointers, Feature::WidePointers, Feature::Fence, Feature::FusedMinima,
                     Feature::WholeTanh, MathInstruction{MathOperation::dot4_s, Scalar::I32},
                     MathInstruction{MathOperation::dot4_u, Scalar::I32}});
    SmallVector<Scalar> integers = {Scalar::I32};
    if (capabilities.has(Feature::Int64)) {
      integers.push_back(Scalar::I64);
      features.insert({MathInstruction{MathOperation::mul_hi_s, Scalar::I64},
                       MathInstruction{MathOperation::mul_hi_u, Scalar::I64}});
    }
    addCommonInstructions(capabilities, integers, /*vectors=*/false);
    for (const MathOperation operation : {MathOperation::min, MathOperation::max})
      features.insert(
          {MathInstruction{operation, Scalar::F32}, MathInstruction{operation, Scalar::F64}});

    const Architecture *architecture = architectureFor(capabilities.arch);
    const unsigned number = architecture ? architecture->number : 0;
    if (number >= kFirstOverlapArchitecture)
      features.insert(Feature::EarlyStart);
    for (const Approximation &approximation : kApproximations)
      if (number >= approximation.firstArchitecture)
        features.insert(MathInstruction{
            .operation = operationOf(approximation.kind), .lane = Scalar::F32, .isRaw = true});
    for (const WarpProduct &product : kWarpProducts)
      if (capabilities.has(Feature::Matrix) && number >= product.firstArchitecture &&
          product.version.isIn(capabilities))
        features.insert({WarpShape{product.type}, Feature::AsyncCopy});
    for (const NativeConversion &native : kNativeConversions) {
      const bool isHalf = native.from == Scalar::F16 || native.to == Scalar::F16;
      if (capabilities.has(Feature::NativeConvert) && number >= native.firstArchitecture &&
          native.version.isIn(capabilities) && (!isHalf || capabilities.has(Feature::F16)))
        features.insert(Conversion{native.from, native.to, Conversion::Form::Raw});
    }
  }

  mlir::FailureOr<GeneratedCode> generate(mlir::ModuleOp module, const Capabilities &capabilities,
                                          OutputForm form) const override {
    const Architecture *architecture = architectureFor(capabilities.arch);
    if (!architecture)
      return emitRefusal(module.getLoc())
             << "PTX needs sm_61 or later, and this is '" << capabilities.arch << "'";

    const Needs needs(module, hasPairedMinimum(*architecture, capabilities));
    if (needs.hasWarpgroups)
      architecture = architectureFor("sm_" + std::to_string(kWarpgroupArchitecture));
    const Backend backend{
        .triple = "nvptx64-nvidia-cuda",
        .processor = nameOf(*architecture) + (needs.hasWarpgroups ? "a" : ""),
        .features =
            "+ptx" + std::to_string(std::max({architecture->ptxVersion, needs.version.number,
                                              needs.hasWarpgroups ? kWarpgroupPTXVersion : 0})),
        .emitsText = true,
        .isOptimizedByDriver = true,
        .createTranslator =
            [&](Module &output) {
              return createPTXTranslator(module, capabilities, *architecture, output);
            },
        .prepare = rewriteForPTX};
    mlir::FailureOr<GeneratedCode> result = compile(module, backend, form);
    if (failed(result) || form == OutputForm::LLVM)
      return result;

    if (needs.version.feature)
      result->features.emplace_back(*needs.version.feature);
    if (needs.hasMatrices)
      result->features.emplace_back(needs.hasWarpgroups ? Feature::MatrixWarpgroup
                                                        : Feature::Matrix);
    LaunchStyle style{.bindings = "the first parameters",
                      .words = "the parameters after them",
                      .notes = {"The entry point is " + result->entry + "."}};
    if (result->sharedBytes > kStaticSharedBytes)
      style.notes.push_back("Give each group " + std::to_string(result->sharedBytes) +
                            " bytes of dynamic shared memory.");
    result->code = launchComment(kernelOf(module), style) + "\n" + tidy(result->code);
    return result;
  }
};

} // namespace
} // namespace kernelc::codegen

const kernelc::Target &kernelc::ptxTarget() {
  static const codegen::PTXTarget target;
  return target;
}
