// The optimizer that Mesa 22's drivers share has 2^31 for the least i32, so it gives one fixed
// answer when an extended i32 is ordered against what it finds to be a constant. It does not see
// through the two words, which are what a GPU makes of the extension anyway.
//   arith.extsi %x : i32 to i64   =>   kc.bitcast [%x, %x >> 31] : vector<2xi32> to i64
// Needs: `extension-by-words`, or it does nothing; vectors scalarized.
// Leaves: no such extension in a module that orders signed 64-bit integers.

#include "Common/Regions.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

/// Whether `op` asks which of two signed 64-bit integers is less, or may be lowered to that.
static bool ordersSignedI64(Operation *op) {
  using enum arith::CmpIPredicate;
  using Kind = kc::MathKind;
  auto compare = dyn_cast<arith::CmpIOp>(op);
  auto math = dyn_cast<kc::MathOp>(op);
  bool isSigned =
      compare ? llvm::is_contained({slt, sle, sgt, sge}, compare.getPredicate())
              : math && llvm::is_contained({Kind::div_s, Kind::min_s, Kind::max_s, Kind::abs_s},
                                           math.getKind());
  return isSigned && op->getOperand(0).getType().isInteger(64);
}

LogicalResult extendByWords(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::ExtensionByWords))
    return success();
  WalkResult search = module.walk([](Operation *op) {
    return ordersSignedI64(op) ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (!search.wasInterrupted())
    return success();

  for (arith::ExtSIOp extension : collect<arith::ExtSIOp>(module)) {
    Value low = extension.getIn();
    if (!low.getType().isInteger(32))
      continue;
    Builder b(extension);
    // Only the result keeps the user's name.
    if (auto named = dyn_cast<NameLoc>(b.loc))
      b.loc = named.getChildLoc();
    Value high = b.raw(kc::MathKind::shr_s, {low, b.i32(31)});
    Value pair = b.make<kc::BuildOp>(vectorOf(low.getType(), 2), ValueRange{low, high});
    b.loc = extension.getLoc();
    replace(extension, b.make<kc::BitcastOp>(extension.getType(), pair).getResult());
  }
  return success();
}

} // namespace kernelc
