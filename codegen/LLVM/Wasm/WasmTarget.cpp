// WebAssembly with SIMD128: LLVM's back end, then lld, then Binaryen.

#include "Binaryen.h"
#include "Link.h"
#include "PinConstants.h"
#include "ShapeVectors.h"
#include "Targets.h"
#include "WasmTranslator.h"
#include "kernelc/IR/Refusal.h"
#include "LLVM/Backend.h"
#include "LLVM/TuneLanes.h"
#include "LLVM/WidenMasks.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

/// The runtime fits a module with `threads` to unshared memory too, so bundles need no other. One
/// without is the simplest for someone else's engine.
constexpr StringLiteral kThreaded = "wasm32-threads";
constexpr StringLiteral kUnthreaded = "wasm32";

class WasmTarget final : public Target {
public:
  StringRef name() const override { return "wasm"; }
  bool isText() const override { return false; }
  StringRef portableArch() const override { return kUnthreaded; }

  std::vector<Capabilities> profiles(StringRef arch) const override {
    if (!arch.empty() && arch != kThreaded && arch != kUnthreaded)
      return {};
    Capabilities profile{.target = "wasm",
                         .arch = (arch.empty() ? StringRef(kThreaded) : arch).str(),
                         .features = {Feature::Int8, Feature::Int16, Feature::Int64, Feature::F64,
                                      Feature::Simd, Feature::Ieee, Feature::AtomicI64,
                                      Feature::SharedAtomicI64},
                         .limits = {.groupSize = 1024,
                                    .sharedBytes = 1U << 20,
                                    .buffers = 1024,
                                    .bindingAlignment = 16,
                                    .simdBytes = kWasmRegisterBits / 8}};
    if (profile.arch == kThreaded)
      profile.features.insert(Feature::Threads);
    return {profile};
  }

  void complete(Capabilities &capabilities) const override { completeSerial(capabilities); }

  mlir::FailureOr<GeneratedCode> generate(mlir::ModuleOp module, const Capabilities &capabilities,
                                          OutputForm form) const override {
    const BinaryenOptions options{.simd = capabilities.has(Feature::Simd),
                                  .threads = capabilities.has(Feature::Threads),
                                  .asText = form == OutputForm::Assembly};
    Backend backend{.triple = "wasm32-unknown-unknown",
                    .processor = "mvp",
                    .features = "+bulk-memory,+mutable-globals,+nontrapping-fptoint,+sign-ext"};
    backend.features += options.simd ? ",+simd128" : "";
    backend.features += options.threads ? ",+atomics" : "";
    backend.createTranslator = [&](Module &output) {
      return createWasmTranslator(module, capabilities, output);
    };
    if (options.simd)
      backend.prepare = [](Function &function) {
        tuneLanes(function);
        widenMasks(function, {kWasmRegisterBits, /*selectsBits=*/true, testMask});
        shapeVectors(function);
        if (function.hasExternalLinkage())
          pinConstants(function, function.getArg(EntryArgument::Scratch));
      };

    mlir::FailureOr<GeneratedCode> result =
        compile(module, backend, form == OutputForm::LLVM ? form : OutputForm::Code);
    if (failed(result) || form == OutputForm::LLVM)
      return result;
    if (options.simd)
      result->sharedBytes = std::max(result->sharedBytes, kWasmRegisterBits / 8);
    for (const Feature feature : {Feature::Simd, Feature::Threads})
      if (capabilities.has(feature))
        result->features.emplace_back(feature);

    if (options.asText && !hasBinaryen())
      return emitRefusal(module.getLoc(), "the text of a Wasm module needs libbinaryen.so");
    Expected<std::string> code = linkWasm(result->code, result->entry, options.threads);
    if (code && hasBinaryen())
      code = runBinaryen(std::move(*code), options);
    else if (code)
      mlir::emitWarning(module.getLoc())
          << "libbinaryen.so was not found, so the module is not optimised or validated by it";
    if (!code)
      return mlir::emitError(module.getLoc())
             << "cannot make the Wasm module: " << toString(code.takeError());
    result->code = (options.asText ? serialLaunchComment(module, *result, ";;") : "") + *code;
    return result;
  }
};

} // namespace
} // namespace kernelc::codegen

const kernelc::Target &kernelc::wasmTarget() {
  static const codegen::WasmTarget target;
  return target;
}
