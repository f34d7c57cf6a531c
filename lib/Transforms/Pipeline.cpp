#include "kernelc/Transforms/Pipeline.h"

#include "Common/Regions.h"
#include "kernelc/Analysis/ImpliedGrid.h"
#include "kernelc/Analysis/InPlace.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Tensors.h"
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

static bool lacksInt64(ModuleOp module) { return !capabilitiesOf(module).has(Feature::Int64); }

static bool hasSoftwareToPlan(ModuleOp module) {
  return hasCallsToShare(module) || gainsBySpeculating(module);
}

ArrayRef<NamedPass> passTable() {
  static const NamedPass simplification = {"simplify", simplify};
  static const NamedPass unrolling = {"unroll-loops", unrollLoops};
  static const NamedPass promotion = {"promote-local-memory", promoteLocalMemory};
  // clang-format off
  static const NamedPass table[] = {
    {"lower-kernel", nullptr, {
      {"check-raster", checkRaster},
      {"lower-tensors", lowerTensors},
      // Early, so that every analysis sees what the launch guarantees.
      {"lower-parameters", lowerParameters},
      {"lower-bounds-checks", lowerBoundsChecks},
      {"lower-reports", lowerReports},
      {"loop-over-grid", loopOverGrid},
      simplification,
      // Unrolling makes the indices of local arrays constant.
      unrolling,
      promotion,
      {"widen-computed-tiles", widenComputedTiles, {}, hasComputedTiles},
      // Once positions are values, a load can be moved to an earlier trip or another thread.
      // The steps turn accumulators into registers.
      {"lower-tiles", lowerTiles, {simplification, unrolling, promotion}, hasTiles},
      {"load-ahead", loadAhead},
      {"pair-halves", pairHalves, {simplification}, hasRegisterOperands},
      {"pair-exponentials", pairExponentials},
      {"merge-branches", mergeBranches},
      {"merge-work-items", mergeWorkItems},
      // After merging branches, since only an access outside any branch is joined with its neighbours.
      {"share-strided-loops", shareStridedLoops},
      {"lower-group-loops", lowerGroupLoops, {simplification}, hasGroupLoops},
      {"split-short-vectors", splitShortVectors},
      {"relax-barriers", relaxBarriers},

      // Emulated collectives bring barriers, which the passes after them must see.
      {"predicate-subgroups", predicateSubgroups},
      {"lower-collectives", lowerCollectives},
      {"map-work-items", mapWorkItems},
      simplification,
      {"split-at-barriers", splitAtBarriers},
      simplification,
      {"widen-regions", widenRegions},

      // In this order, so that the loads which go first have no checks to wait for.
      {"version-loops", versionLoops},
      {"batch-loads", batchLoads},
      {"divide-by-reciprocals", divideByReciprocals},

      // After widening, which decides how wide an access is and which thread owns a word.
      {"split-lane-accesses", splitLaneAccesses},
      simplification,
      {"defer-stores", deferStores},
      {"merge-checks", mergeChecks},
      // Once no more values can come out of branches that differ between threads.
      {"prove-uniformity", proveUniformity},
      {"merge-overlapping-loads", mergeOverlappingLoads},
      {"combine-accesses", combineAccesses},
      {"expand-atomics", expandAtomics},
      {"pack-memory", packMemory},
      {"index-memory", indexMemory},
      // After the memory passes, which learn less from predicates than from branches.
      {"flatten-barriers", flattenBarriers},
      simplification,

      // Last, because all of the above make arithmetic that the target may lack.
      {"lower-numbers", nullptr, {
        // A routine's branches are real ones on a GPU, so it has to see one lane.
        {"scalarize-vectors", scalarizeVectors},
        // Once each lane's uses are its own, and while operations still show their mode.
        {"canonicalize-nans", canonicalizeNaNs},
        // The next two would keep dead lanes alive.
        {"simplify-lanes", simplify, {}, hasSoftwareToPlan},
        {"share-calls", shareCalls, {}, hasCallsToShare},
        {"speculate-exact", speculateExact, {}, gainsBySpeculating},
        {"expand-builtins", expandBuiltins},
        // Nothing computes on these floats any more. They become narrow and wide integers.
        {"carry-floats-as-bits", carryFloatsAsBits},
        {"promote-narrow-integers", promoteNarrowIntegers},
        {"split-wide-integers", splitWideIntegers},
        // A split product needs the high half of a 32-bit one.
        {"expand-builtins", expandBuiltins, {}, lacksInt64},
        // Dead and repeated operations would make a chain look as if its steps were needed.
        simplification,
        {"merge-shifts", mergeShifts},
      }},
      simplification,
      // Once no more loops can appear.
      {"detect-cut-loops", detectCutLoops},
      {"interleave-operands", interleaveOperands, {}, hasRegisterOperands},
      {"start-early", startEarly},
      {"finish-layout", finishLayout},

      // After the last simplification, which would undo them.
      {"extend-by-words", extendByWords},
      {"keep-minima-apart", keepMinimaApart},
      {"flatten-branches", flattenBranches},
      // Once no more branches can appear.
      {"close-arms", closeArms},
      {"avoid-forks", avoidForks},
      {"name-constants", nameConstants},

      {"check-legality", checkLegality},
    }},

    // The form in which a kernel is proved to work in place. Simplifying merges the loads of a
    // read-only buffer across stores, so the proof says nothing of the IR before it.
    {"prepare-for-aliasing", nullptr, {simplification, unrolling}},

    // The interpreter shares this and lower-tensors, and no other lowering.
    {"expand-math-functions", expandMathFunctions},
  };
  // clang-format on
  return table;
}

const NamedPass *findPass(StringRef flag, ArrayRef<NamedPass> rows) {
  for (const NamedPass &pass : rows)
    if (const NamedPass *found = pass.flag == flag ? &pass : findPass(flag, pass.steps))
      return found;
  return nullptr;
}

/// For work on the compiler: KERNELC_TRACE=ir prints the IR after each pass, and any other value
/// only the time. Both verify it.
static LogicalResult runTraced(const NamedPass &pass, ModuleOp module) {
  static const std::optional<std::string> tracing = llvm::sys::Process::GetEnv("KERNELC_TRACE");
  if (!tracing)
    return pass.run(module);
  auto start = std::chrono::steady_clock::now();
  LogicalResult result = pass.run(module);
  std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  llvm::errs() << llvm::formatv("// after {0} ({1:F2} ms)\n", pass.flag, time.count());
  if (*tracing == "ir")
    for (Operation &routine : *module.getBody())
      llvm::errs() << routine << "\n";
  return success(succeeded(result) && succeeded(verify(module)));
}

/// Gives whether `last` was reached.
static FailureOr<bool> runThrough(const NamedPass &pass, ModuleOp module, const NamedPass *last) {
  if (pass.isNeeded && !pass.isNeeded(module))
    return &pass == last;
  if (pass.run && failed(runTraced(pass, module)))
    return failure();
  for (const NamedPass &step : pass.steps)
    if (FailureOr<bool> isDone = runThrough(step, module, last); failed(isDone) || *isDone)
      return isDone;
  return &pass == last;
}

LogicalResult runPass(const NamedPass &pass, ModuleOp module, const NamedPass *last) {
  return runThrough(pass, module, last);
}

static LogicalResult runPass(StringRef flag, ModuleOp module) {
  return runPass(*findPass(flag), module);
}

LogicalResult checkKernel(ModuleOp module, Program &program) {
  // Before simplifying, so that what is accepted does not depend on how well that goes.
  kc::KernelOp kernel = kernelOf(module);
  if ((contains<kc::BarrierOp, kc::CollectiveOp, kc::MatrixOp>(kernel) || hasGroupLoops(module)) &&
      failed(Uniformity(kernel).check()))
    return failure();

  // Remarks on this copy would repeat those of the real pipeline.
  ScopedDiagnosticHandler quiet(module.getContext(), [](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
  });
  OwningOpRef<ModuleOp> copy = module.clone();
  if (failed(runPass("prepare-for-aliasing", *copy)))
    return failure();
  program.signature = signatureOf(kernel);
  if (hasTensors(program.signature)) {
    // One view has the same elements twice whatever its strides are, so the simplest will do.
    Specialization dense = withSmallTensors(program.signature, TensorForm::Dense);
    dense.hasShortRows = true;
    setSpecialization(*copy, dense);
    if (failed(lowerTensors(*copy)) || failed(simplify(*copy)))
      return failure();
  }
  if (program.signature.impliedGrid)
    program.signature.impliedGrid = findImpliedGrid(kernelOf(*copy), program.signature);
  program.inPlace = findInPlacePairs(kernelOf(*copy));
  return success();
}

LogicalResult lowerKernel(ModuleOp module, const Capabilities &capabilities,
                          const Specialization &specialization) {
  setCapabilities(module, capabilities);
  if (!specialization.aliases.empty() && failed(runPass("prepare-for-aliasing", module)))
    return failure();
  setSpecialization(module, specialization);
  if (failed(runPass("lower-kernel", module)))
    return failure();
  return verify(module);
}

} // namespace kernelc
