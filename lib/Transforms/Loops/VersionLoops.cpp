// Gives an inner loop on a GPU a second version with no bounds checks, and tests ahead of the loop
// whether its first and last iterations are in range. With SIMD, the widener does this instead.
//   for i { x[s + i] if s + i < len }   =>   if s + n <= len { for i { x[s][i] } } else { as before
//   }
// Needs: work-items mapped; simplified IR.  Leaves: the old loop marked `kc.slow`.

#include "Common/Cost.h"
#include "FastPath.h"
#include "InnerLoops.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

static void remarkOnChecks(scf::ForOp loop) {
  DenseSet<Location> remarked;
  loop.walk([&](kc::AccessOpInterface access) {
    if (access.getGuard() && isa<BlockArgument>(access.getMemory()) &&
        remarked.insert(access.getLoc()).second)
      emitRemark(access.getLoc(), "the bounds check on '")
          << nameOf(access.getMemory())
          << "' stays in the loop: the range of its index is not known beforehand";
  });
}

static void version(scf::ForOp loop) {
  Builder b(loop);
  Value count = countOf(b, loop);
  scf::ForOp plain = copyFromZero(b, loop, loop.getLowerBound(), count);
  FastPath fast = makeFastPath(b, plain, {b.i32(0), b.sub(count, b.i32(1))});
  plain.erase();
  remarkOnChecks(fast.loop);
  if (fast.checks == 0) {
    fast.loop.erase();
    return;
  }
  auto copyOf = [&](Operation *version) { return Values(b.clone(*version)->getResults()); };
  loop->setAttr(kSlowPathAttr, b.getUnitAttr());
  replace(
      loop,
      b.ifElse(fast.condition, [&] { return copyOf(fast.loop); }, [&] { return copyOf(loop); }));
  fast.loop.erase();
}

LogicalResult versionLoops(ModuleOp module) {
  constexpr uint64_t kMaxSize = 1024;
  SmallVector<scf::ForOp> loops = hotLoopsOf(module);
  llvm::erase_if(loops, [](scf::ForOp loop) {
    return sizeOf(loop) > kMaxSize || loop->hasAttr(kUnrolledAttr) || cooperates(loop);
  });
  // The test may differ between work-items, and a driver would then doubt a result that does not.
  kc::KernelOp kernel = kernelOf(module);
  if (!loops.empty() && capabilitiesOf(module).has(Feature::ProvesUniformity) &&
      contains<kc::BarrierOp>(kernel)) {
    Uniformity uniformity(kernel, Uniformity::Rules::ShadingLanguage);
    llvm::erase_if(loops, [&](scf::ForOp loop) {
      return llvm::any_of(loop.getResults(),
                          [&](Value result) { return uniformity.of(result) == Agreement::Group; });
    });
  }
  for (scf::ForOp loop : loops)
    version(loop);
  return success();
}

} // namespace kernelc
