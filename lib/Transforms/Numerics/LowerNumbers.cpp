#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"
#include "kernelc/Transforms/Passes.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

LogicalResult lowerNumbers(ModuleOp module) {
  for (auto *pass : {
           // First, while each operation still shows its mode.
           canonicalizeNaNs,
           loopOverLanes,
           // A routine's branches are real ones on a GPU, so it has to see one lane.
           scalarizeVectors,
           expandBuiltins,
           // Nothing computes on these floats any more. They become narrow and wide integers.
           carryFloatsAsBits,
           promoteNarrowIntegers,
           splitWideIntegers,
       })
    if (failed(pass(module)))
      return failure();
  // A split product needs the high half of a 32-bit one.
  if (!capabilitiesOf(module).has(Feature::Int64) && failed(expandBuiltins(module)))
    return failure();
  // Dead and repeated operations would make a chain look as if its steps were needed.
  return failed(simplify(module)) ? failure() : mergeShifts(module);
}

ArrayRef<NumericsPass> numericsPasses() {
  static constexpr NumericsPass kPasses[] = {
      {"lower-numbers", lowerNumbers},
      {"canonicalize-nans", canonicalizeNaNs},
      {"loop-over-lanes", loopOverLanes},
      {"scalarize-vectors", scalarizeVectors},
      {"expand-builtins", expandBuiltins},
      {"expand-math-functions", expandMathFunctions},
      {"carry-floats-as-bits", carryFloatsAsBits},
      {"promote-narrow-integers", promoteNarrowIntegers},
      {"split-wide-integers", splitWideIntegers},
      {"merge-shifts", mergeShifts},
  };
  return kPasses;
}

} // namespace kernelc
