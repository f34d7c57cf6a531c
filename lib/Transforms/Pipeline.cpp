#include "kernelc/Transforms/Pipeline.h"

#include "Common/Regions.h"
#include "kernelc/Analysis/ImpliedGrid.h"
#include "kernelc/Analysis/InPlace.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"
#include "kernelc/Transforms/Numerics.h"
#include "kernelc/Transforms/Passes.h"
#include "kernelc/Transforms/Raster.h"
#include "kernelc/Transforms/Workarounds.h"

#include "mlir/IR/Verifier.h"
#include "llvm/Support/Process.h"

#include <chrono>

using namespace mlir;

namespace kernelc {

static constexpr NamedPass kSimplify = {"simplify", simplify};

static constexpr NamedPass kPipeline[] = {
    {"check-raster", checkRaster},
    // First, so that every analysis sees what the launch guarantees.
    {"lower-parameters", lowerParameters},
    {"lower-bounds-checks", lowerBoundsChecks},
    {"lower-reports", lowerReports},
    kSimplify,
    // Unrolling makes the indices of local arrays constant.
    {"unroll-loops", unrollLoops},
    {"promote-local-memory", promoteLocalMemory},
    // Once positions are values, a load can be moved to an earlier trip or another thread.
    {"lower-tiles", lowerTiles},
    {"merge-branches", mergeBranches},
    {"split-incidental-vectors", splitIncidentalVectors},
    {"relax-barriers", relaxBarriers},

    // Emulated collectives bring barriers, which the two passes after them must see.
    {"predicate-subgroups", predicateSubgroups},
    {"lower-collectives", lowerCollectives},
    {"prove-uniformity", proveUniformity},
    {"map-work-items", mapWorkItems},
    kSimplify,
    {"split-at-barriers", splitAtBarriers},
    kSimplify,
    {"widen-regions", widenRegions},

    // After widening, which decides how wide an access is and which thread owns a word.
    {"split-lane-accesses", splitLaneAccesses},
    kSimplify,
    {"defer-stores", deferStores},
    {"combine-accesses", combineAccesses},
    {"expand-atomics", expandAtomics},
    {"pack-memory", packMemory},
    {"index-memory", indexMemory},
    // After the memory passes, which learn less from predicates than from branches.
    {"flatten-barriers", flattenBarriers},
    kSimplify,

    // Last, because all of the above make arithmetic that the target may lack.
    {"lower-numbers", lowerNumbers},
    kSimplify,
    // Once no more loops can appear.
    {"detect-cut-loops", detectCutLoops},
    {"finish-layout", finishLayout},

    // After the last simplification, which would undo them.
    {"extend-by-words", extendByWords},
    {"flatten-branches", flattenBranches},
    // Once no more branches can appear.
    {"close-arms", closeArms},
    {"avoid-forks", avoidForks},

    {"check-legality", checkLegality},
};

ArrayRef<NamedPass> pipelinePasses() { return kPipeline; }

/// The form in which a kernel is proved to work in place. Simplifying merges the loads of a
/// read-only buffer across stores, so the proof says nothing of the IR before it.
static LogicalResult prepareForAliasing(ModuleOp module) {
  return failure(failed(simplify(module)) || failed(unrollLoops(module)));
}

LogicalResult checkKernel(ModuleOp module, Program &program) {
  // Before simplifying, so that what is accepted does not depend on how well that goes.
  kc::KernelOp kernel = kernelOf(module);
  if (contains<kc::BarrierOp, kc::CollectiveOp, kc::MatrixOp>(kernel) &&
      failed(Uniformity(kernel).check()))
    return failure();

  // Remarks on this copy would repeat those of the real pipeline.
  ScopedDiagnosticHandler quiet(module.getContext(), [](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
  });
  OwningOpRef<ModuleOp> copy = module.clone();
  if (failed(prepareForAliasing(*copy)))
    return failure();
  program.signature = signatureOf(kernel);
  if (program.signature.impliedGrid)
    program.signature.impliedGrid = findImpliedGrid(kernelOf(*copy), program.signature);
  program.inPlace = findInPlacePairs(kernelOf(*copy));
  return success();
}

/// For work on the compiler: KERNELC_TRACE=ir prints the IR after each pass, and any other value
/// only the time. Both verify it.
static LogicalResult trace(const NamedPass &pass, ModuleOp module, StringRef what) {
  auto start = std::chrono::steady_clock::now();
  LogicalResult result = pass.run(module);
  std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  llvm::errs() << llvm::formatv("// after {0} ({1:F2} ms)\n", pass.flag, time.count());
  if (what == "ir")
    for (Operation &routine : *module.getBody())
      llvm::errs() << routine << "\n";
  return success(succeeded(result) && succeeded(verify(module)));
}

LogicalResult lowerKernel(ModuleOp module, const Capabilities &capabilities,
                          const Specialization &specialization) {
  static const std::optional<std::string> tracing = llvm::sys::Process::GetEnv("KERNELC_TRACE");
  setCapabilities(module, capabilities);
  if (!specialization.aliases.empty() && failed(prepareForAliasing(module)))
    return failure();
  setSpecialization(module, specialization);
  for (const NamedPass &pass : kPipeline)
    if (failed(tracing ? trace(pass, module, *tracing) : pass.run(module)))
      return failure();
  return verify(module);
}

} // namespace kernelc
