// kernelc-opt runs passes one at a time on the IR's text, for tests and for work on the compiler.
// The module's attributes stand in for a target:
//   module attributes {kc.features = "pointers int8", kc.limits = {simdBytes = 16}, kc.aligned}

#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"
#include "kernelc/Transforms/Pipeline.h"

#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;
using namespace kernelc;

namespace {

/// One of our pass functions, as MLIR's pass manager wants it.
class FunctionPass : public OperationPass<ModuleOp> {
public:
  FunctionPass(NamedPass pass, TypeID id) : OperationPass(id), pass(pass), id(id) {}

  StringRef getName() const override { return pass.flag; }
  StringRef getArgument() const override { return pass.flag; }
  std::unique_ptr<Pass> clonePass() const override {
    return std::make_unique<FunctionPass>(pass, id);
  }
  void runOnOperation() override {
    if (failed(pass.run(getOperation())))
      signalPassFailure();
  }

private:
  NamedPass pass;
  TypeID id;
};

LogicalResult check(ModuleOp module) {
  if (failed(verifyInput(module)))
    return failure();
  auto pairs = checkKernel(module);
  if (failed(pairs))
    return failure();
  for (auto [reader, writer] : pairs.value_or(std::vector<std::array<uint32_t, 2>>()))
    emitRemark(kernelOf(module).getLoc(), "in place: ") << reader << " as " << writer;
  return success();
}

LogicalResult lower(ModuleOp module) {
  return lowerKernel(module, capabilitiesOf(module), specializationOf(module));
}

} // namespace

int main(int argc, char **argv) {
  SmallVector<NamedPass> passes = {{"check-kernel", check}, {"lower-kernel", lower}};
  llvm::append_range(passes, pipelinePasses());
  for (const NumericsPass &pass : numericsPasses())
    passes.push_back({pass.flag, pass.run});

  TypeIDAllocator ids;
  DenseSet<StringRef> registered;
  for (const NamedPass &pass : passes)
    if (registered.insert(pass.flag).second)
      registerPass(
          [pass, id = ids.allocate()] { return std::make_unique<FunctionPass>(pass, id); });

  DialectRegistry registry;
  registry.insert<kc::KCDialect, arith::ArithDialect, scf::SCFDialect>();
  return asMainReturnCode(MlirOptMain(argc, argv, "kernelc's pass driver\n", registry));
}
