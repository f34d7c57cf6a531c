// kernelc-opt runs passes one at a time on the IR's text, for tests and for work on the compiler.
// Its options, or the module's attributes, stand in for a target:
//   kernelc-opt --features='pointers int8' --aligned --lower-through=pack-memory --lower-kernel
//   module attributes {kc.target = #kc.target<"pointers int8" {simdBytes = 16}>, kc.aligned}

#include "kernelc/CodeGen/Target.h"
#include "kernelc/IR/Tensors.h"
#include "kernelc/Prelude/Prelude.h"
#include "kernelc/Transforms/Passes.h"
#include "kernelc/Transforms/Pipeline.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace kernelc;

namespace {

// NOLINTBEGIN(bugprone-throwing-static-initialization): this is how LLVM declares options.
llvm::cl::opt<std::string> features("features", llvm::cl::desc("The target's features"));
llvm::cl::opt<unsigned> simdBytes("simd-bytes", llvm::cl::desc("The width of its SIMD registers"));
llvm::cl::opt<bool> aligned("aligned", llvm::cl::desc("Assume that buffers are aligned"));
llvm::cl::opt<TensorForm>
    tensors("tensors", llvm::cl::desc("Assume that tensors are small, and"),
            llvm::cl::values(clEnumValN(TensorForm::Any, "any", "have any strides"),
                             clEnumValN(TensorForm::Columns, "columns", "are transposed"),
                             clEnumValN(TensorForm::Rows, "rows", "have a last stride of 1"),
                             clEnumValN(TensorForm::Dense, "dense", "are dense")));
llvm::cl::opt<bool> shortRows("short-rows", llvm::cl::desc("Make a tensor's grid flat"));
llvm::cl::opt<std::string> lastPass("lower-through",
                                    llvm::cl::desc("Stop --lower-kernel after this pass"));
llvm::cl::opt<std::string> targetName("target", llvm::cl::desc("The target of --print-code"));
llvm::cl::opt<std::string> arch("arch", llvm::cl::desc("Its architecture"));
// NOLINTEND(bugprone-throwing-static-initialization)

LogicalResult applyOptions(ModuleOp module) {
  if (features.getNumOccurrences() == 0)
    return success();
  Capabilities capabilities{.limits = capabilitiesOf(module).limits};
  if (failed(addFeatures(capabilities, features, [&] { return module.emitError("--features: "); })))
    return failure();
  capabilities.limits.simdBytes = simdBytes;
  capabilities.limits.bindingAlignment = capabilities.has(Feature::Pointers) ? 16 : 256;
  setCapabilities(module, capabilities);
  Specialization launch;
  if (tensors.getNumOccurrences() != 0)
    launch = withSmallTensors(signatureOf(kernelOf(module)), tensors);
  launch.aligned = aligned;
  launch.hasShortRows = shortRows;
  setSpecialization(module, launch);
  return success();
}

/// One of our pass functions, as MLIR's pass manager wants it.
class FunctionPass : public OperationPass<ModuleOp> {
public:
  FunctionPass(const NamedPass &pass, TypeID id) : OperationPass(id), pass(pass), id(id) {}

  StringRef getName() const override { return pass.flag; }
  StringRef getArgument() const override { return pass.flag; }
  std::unique_ptr<Pass> clonePass() const override {
    return std::make_unique<FunctionPass>(pass, id);
  }
  void runOnOperation() override {
    if (failed(applyOptions(getOperation())) || failed(run(getOperation())))
      signalPassFailure();
  }

private:
  LogicalResult run(ModuleOp module) const {
    if (pass.flag != "lower-kernel" || lastPass.empty())
      return runPass(pass, module);
    const NamedPass *last = findPass(lastPass, pass.steps);
    if (!last)
      return module.emitError("--lower-through: the pipeline has no pass '") << lastPass << "'";
    return failed(runPass(pass, module, last)) ? failure() : simplify(module);
  }

  const NamedPass &pass;
  TypeID id;
};

LogicalResult check(ModuleOp module) {
  if (failed(verifyInput(module)))
    return failure();
  Program program;
  if (failed(checkKernel(module, program)))
    return failure();
  for (auto [reader, writer] : program.inPlace)
    emitRemark(kernelOf(module).getLoc(), "in place: ") << reader << " as " << writer;
  return success();
}

/// Has a code generator spell IR that is already lowered, which no other tool accepts.
LogicalResult printCode(ModuleOp module) {
  const Target *target = findTarget(targetName);
  std::vector<Capabilities> profiles =
      target ? target->profiles(arch) : std::vector<Capabilities>();
  if (profiles.empty())
    return module.emitError("--print-code needs a known --target and --arch");
  target->complete(profiles.front());
  FailureOr<GeneratedCode> result =
      target->generate(module, profiles.front(), OutputForm::Assembly);
  if (succeeded(result))
    llvm::outs() << result->code;
  return result;
}

/// Gives each flag to its first row.
void registerPasses(ArrayRef<NamedPass> passes) {
  static TypeIDAllocator ids;
  static llvm::StringSet<> registered;
  for (const NamedPass &pass : passes) {
    if (registered.insert(pass.flag).second)
      registerPass(
          [&pass, id = ids.allocate()] { return std::make_unique<FunctionPass>(pass, id); });
    registerPasses(pass.steps);
  }
}

} // namespace

int main(int argc, char **argv) {
  const NamedPass ownPasses[] = {{"check-kernel", check}, {"print-code", printCode}};
  registerPasses(ownPasses);
  registerPasses(passTable());

  DialectRegistry registry;
  registry.insert<kc::KCDialect, arith::ArithDialect, scf::SCFDialect>();
  registry.addExtension(+[](MLIRContext *, kc::KCDialect *dialect) { attachPrelude(*dialect); });
  return asMainReturnCode(MlirOptMain(argc, argv, "kernelc's pass driver\n", registry));
}
