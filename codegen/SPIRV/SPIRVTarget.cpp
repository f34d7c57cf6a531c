// SPIR-V 1.3 for Vulkan. Every module but a huge one is validated, because a driver's answer to a
// bad one is undefined.

#include "Arithmetic.h"
#include "Emitter.h"
#include "Source/Instructions.h"
#include "Source/Vulkan.h"
#include "Targets.h"

#include <spirv-tools/libspirv.hpp>

using namespace mlir;

namespace kernelc::shader {
namespace {

class SPIRVTarget final : public Target {
public:
  StringRef name() const override { return "spirv"; }
  bool isText() const override { return false; }

  std::vector<Capabilities> profiles(StringRef arch) const override {
    return vulkanProfiles(name(), arch);
  }

  void complete(Capabilities &capabilities) const override {
    loosenFloats(capabilities);
    capabilities.features.insert({"aliased-buffers", "fence"});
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
    if (words->size() <= kMaxValidatedWords &&
        !tools.Validate(words->data(), words->size(), options))
      return resources.kernel.emitError("the SPIR-V for this kernel is not valid: ") << complaint;

    GeneratedCode result{.entry = "main",
                         .features = {resources.features.begin(), resources.features.end()},
                         .sharedBytes = resources.sharedBytes};
    if (form == OutputForm::Code) {
      result.code.assign(reinterpret_cast<const char *>(words->data()), words->size() * 4);
      return result;
    }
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
