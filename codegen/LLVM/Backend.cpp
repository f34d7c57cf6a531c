#include "Backend.h"

#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/BasicAliasAnalysis.h"
#include "llvm/Analysis/ScopedNoAliasAA.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/IR/Verifier.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/InstCombine/InstCombine.h"
#include "llvm/Transforms/Scalar/ADCE.h"
#include "llvm/Transforms/Scalar/EarlyCSE.h"
#include "llvm/Transforms/Scalar/IndVarSimplify.h"
#include "llvm/Transforms/Scalar/LICM.h"
#include "llvm/Transforms/Scalar/LoopRotation.h"
#include "llvm/Transforms/Scalar/SROA.h"
#include "llvm/Transforms/Scalar/SimpleLoopUnswitch.h"
#include "llvm/Transforms/Scalar/SimplifyCFG.h"

#include <mutex>

using namespace llvm;

namespace kernelc::codegen {
namespace {

void registerTargets() {
  static std::once_flag once;
  std::call_once(once, [] {
    const std::unique_lock lock(globalStateMutex());
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    LLVMInitializeWebAssemblyTargetInfo();
    LLVMInitializeWebAssemblyTarget();
    LLVMInitializeWebAssemblyTargetMC();
    LLVMInitializeWebAssemblyAsmPrinter();
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
  });
}

std::unique_ptr<TargetMachine> createMachine(const Backend &backend) {
  const Triple triple(backend.triple);
  std::string error;
  const llvm::Target *target = TargetRegistry::lookupTarget(triple, error);
  assert(target && "the back end is linked in");
  TargetOptions options;
  // Only operations that carry the `contract` flag may fuse.
  options.AllowFPOpFusion = FPOpFusion::Strict;
  options.MCOptions.AsmVerbose = false;
  return std::unique_ptr<TargetMachine>(
      target->createTargetMachine(triple, backend.processor, backend.features, options, Reloc::PIC_,
                                  std::nullopt, CodeGenOptLevel::Default));
}

FunctionPassManager createQuickPipeline() {
  FunctionPassManager passes;
  passes.addPass(SROAPass(SROAOptions::PreserveCFG));
  passes.addPass(EarlyCSEPass());
  return passes;
}

/// Inlining, unrolling and vectorising are done by now, so a few scalar passes are enough.
FunctionPassManager createPipeline() {
  FunctionPassManager passes;
  passes.addPass(SROAPass(SROAOptions::ModifyCFG));
  passes.addPass(EarlyCSEPass(/*UseMemorySSA=*/true));
  passes.addPass(InstCombinePass());
  passes.addPass(SimplifyCFGPass());

  LoopPassManager hoisting;
  hoisting.addPass(LoopRotatePass());
  hoisting.addPass(LICMPass(LICMOptions()));
  hoisting.addPass(SimpleLoopUnswitchPass(/*NonTrivial=*/false));
  passes.addPass(createFunctionToLoopPassAdaptor(std::move(hoisting), /*UseMemorySSA=*/true));
  passes.addPass(createFunctionToLoopPassAdaptor(IndVarSimplifyPass()));

  passes.addPass(SimplifyCFGPass());
  passes.addPass(EarlyCSEPass());
  passes.addPass(InstCombinePass());
  return passes;
}

void optimize(Module &module, TargetMachine &machine, const Backend &backend,
              FunctionPassManager pipeline) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager calls;
  ModuleAnalysisManager modules;
  functions.registerPass([] {
    AAManager aliases;
    aliases.registerFunctionAnalysis<BasicAA>();
    aliases.registerFunctionAnalysis<ScopedNoAliasAA>();
    return aliases;
  });
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);

  FunctionPassManager cleanUp;
  cleanUp.addPass(ADCEPass());
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    if (!backend.tuning.empty())
      function.addFnAttr("tune-cpu", backend.tuning);
    pipeline.run(function, functions);
    if (backend.prepare) {
      backend.prepare(function);
      functions.invalidate(function, PreservedAnalyses::none());
    }
    cleanUp.run(function, functions);
  }
}

std::string emit(Module &module, TargetMachine &machine, bool asText) {
  SmallString<0> output;
  raw_svector_ostream stream(output);
  legacy::PassManager passes;
  passes.add(new TargetLibraryInfoWrapperPass(machine.getTargetTriple()));
  [[maybe_unused]] const bool failed = machine.addPassesToEmitFile(
      passes, stream, nullptr,
      asText ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile);
  assert(!failed && "the back end emits this kind of file");
  passes.run(module);
  return std::string(output);
}

/// Turns off optional passes of the back end, by their command-line names, in one context.
class PassGate final : public OptPassGate {
public:
  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef name, StringRef) const override {
    return !is_contained(skipped, name);
  }

  SmallVector<StringRef> skipped;
};

/// Several of LLVM's passes take time that grows with the square of a function's size.
bool isHuge(const Function &function) {
  constexpr size_t kMaxBlocks = 1000;
  constexpr size_t kMaxInstructions = 16000;
  return function.size() > kMaxBlocks || function.getInstructionCount() > kMaxInstructions;
}

/// Without a handler, LLVM prints an error and exits.
void collectError(const DiagnosticInfo *diagnostic, void *errors) {
  if (diagnostic->getSeverity() != DS_Error)
    return;
  raw_string_ostream stream(*static_cast<std::string *>(errors));
  DiagnosticPrinterRawOStream printer(stream);
  diagnostic->print(printer);
}

} // namespace

std::shared_mutex &globalStateMutex() {
  static std::shared_mutex mutex;
  return mutex;
}

mlir::FailureOr<GeneratedCode> compile(mlir::ModuleOp source, const Backend &backend,
                                       OutputForm form) {
  registerTargets();
  const std::shared_lock lock(globalStateMutex());
  const std::unique_ptr<TargetMachine> machine = createMachine(backend);

  std::string errors;
  PassGate gate;
  LLVMContext context;
  context.setOptPassGate(gate);
  context.setDiscardValueNames(form != OutputForm::LLVM);
  context.setDiagnosticHandlerCallBack(collectError, &errors);
  Module module("kernel", context);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());

  const std::unique_ptr<Translator> translator = backend.createTranslator(module);
  if (failed(translator->run()))
    return mlir::failure();
  GeneratedCode result{.entry = translator->entryName(), .sharedBytes = translator->sharedBytes()};

  raw_string_ostream errorStream(errors);
  if (!verifyModule(module, &errorStream)) {
    const bool leavesToDriver = backend.isOptimizedByDriver && any_of(module, isHuge);
    // The first is cubic in the accesses that share a base, and ptxas gives the same code without
    // it. The second takes `x[i]` and `x[2 * i]` for one address, and `combine-accesses` does its
    // work.
    if (backend.isOptimizedByDriver)
      gate.skipped = {"slsr", "load-store-vectorizer"};
    if (leavesToDriver)
      gate.skipped.append({"nary-reassociate", "Loop Strength Reduction", "codegenprepare",
                           "early-tailduplication", "machine-sink", "machine-cse",
                           "early-machinelicm", "branch-folder", "block-placement"});
    optimize(module, *machine, backend, leavesToDriver ? createQuickPipeline() : createPipeline());
    if (form == OutputForm::LLVM)
      raw_string_ostream(result.code) << module;
    else
      result.code = emit(module, *machine, backend.emitsText || form == OutputForm::Assembly);
  }
  if (!errors.empty())
    return mlir::emitError(source.getLoc()) << "LLVM cannot compile this kernel: " << errors;
  return result;
}

} // namespace kernelc::codegen
