// SPIR-V 1.3 for Vulkan. Every module that SPIRV-Tools can read is validated, unless it is huge,
// because a driver's answer to a bad one is undefined.

#include "Arithmetic.h"
#include "Common/Instructions.h"
#include "Common/Vulkan.h"
#include "Emitter.h"
#include "Targets.h"
#include "kernelc/IR/Refusal.h"

#include <spirv-tools/libspirv.hpp>

using namespace mlir;

namespace kernelc::shader {
namespace {

constexpr StringLiteral kWithElements = "matrix-elements";
constexpr StringLiteral kWithMatrices = "matrix";
constexpr StringLiteral kWithoutMatrices = "no-matrix";

/// Debian 12's SPIRV-Tools cannot read cooperative matrices.
bool toolsKnowMatrices() {
  std::vector<uint32_t> ignored;
  return spvtools::SpirvTools(SPV_ENV_VULKAN_1_1)
      .Assemble("OpCapability BFloat16CooperativeMatrixKHR", &ignored);
}

class SPIRVTarget final : public Target {
public:
  StringRef name() const override { return "spirv"; }
  bool isText() const override { return false; }

  StringRef portableArch() const override { return kWithoutMatrices; }
  std::optional<Feature> driverFault() const override { return Feature::LoopLimit; }

  std::vector<Capabilities> profiles(StringRef arch) const override {
    if (!arch.empty() &&
        !llvm::is_contained({kWithElements, kWithMatrices, kWithoutMatrices}, arch))
      return vulkanProfiles(name(), arch);
    std::vector<Capabilities> result = vulkanProfiles(name(), "");
    if (arch == kWithoutMatrices)
      return {result.front()};
    // The shapes that NVIDIA's GPUs list. AMD's have those for floats.
    Capabilities best = result.front();
    best.features.insert({Feature::Matrix, CooperativeShape{Scalar::F16, 16, 16, 16, 32},
                          CooperativeShape{Scalar::BF16, 16, 16, 16, 32},
                          CooperativeShape{Scalar::I8, 16, 16, 32, 32}});
    Capabilities withElements = best;
    withElements.features.insert(Feature::MatrixElements);
    if (!arch.empty())
      return {arch == kWithMatrices ? best : withElements};
    result.insert(result.begin(), {withElements, best});
    return result;
  }

  void complete(Capabilities &capabilities) const override {
    addVulkanTraits(capabilities);
    capabilities.features.insert({Feature::ExtensionByWords, Feature::FusedMinima});
    addSPIRVInstructions(capabilities);
  }

  FailureOr<GeneratedCode> generate(ModuleOp module, const Capabilities &,
                                    OutputForm form) const override {
    Resources resources(module);
    FailureOr<std::vector<uint32_t>> words = emitSPIRV(resources);
    if (failed(words))
      return failure();

    std::string complaint;
    spvtools::SpirvTools tools(SPV_ENV_VULKAN_1_1);
    tools.SetMessageConsumer([&](spv_message_level_t, const char *, const spv_position_t &,
                                 const char *message) { complaint += message; });
    // The validator takes quadratic time, in making up names and in dominance.
    constexpr size_t kMaxValidatedWords = 1 << 16;
    spvtools::ValidatorOptions options;
    options.SetFriendlyNames(false);
    bool isReadable = !resources.needs(Feature::Matrix) || toolsKnowMatrices();
    if (isReadable && words->size() <= kMaxValidatedWords &&
        !tools.Validate(words->data(), words->size(), options))
      return resources.kernel.emitError("the SPIR-V for this kernel is not valid: ") << complaint;

    GeneratedCode result{.entry = "main",
                         .features = resources.features.byName(),
                         .sharedBytes = resources.sharedBytes};
    if (form == OutputForm::Code) {
      result.code.assign(reinterpret_cast<const char *>(words->data()), words->size() * 4);
      return result;
    }
    if (!isReadable)
      return emitRefusal(resources.kernel.getLoc(),
                         "kernelc was built with a SPIRV-Tools that predates "
                         "cooperative matrices; write the binary, and give it to a "
                         "newer spirv-dis");
    if (!tools.Disassemble(*words, &result.code,
                           SPV_BINARY_TO_TEXT_OPTION_FRIENDLY_NAMES |
                               SPV_BINARY_TO_TEXT_OPTION_INDENT))
      return resources.kernel.emitError("cannot disassemble the SPIR-V: ") << complaint;
    result.code.insert(0, launchComment(resources.kernel, vulkanLaunchStyle(resources), ";"));
    return result;
  }
};

} // namespace
} // namespace kernelc::shader

const kernelc::Target &kernelc::spirvTarget() {
  static const shader::SPIRVTarget target;
  return target;
}
