// Holds floats as integers of the same width wherever they are only moved: narrow floats, f64 on a
// device without it, and every float where even a move may flush it or change a NaN.
//   arith.select %c, %a, %b : bf16   =>   arith.select %c, %a, %b : i16
// Needs: built-ins expanded.  Leaves: such floats only between an instruction and a kc.bitcast.

#include "ValueRewriter.h"
#include "kernelc/IR/Constants.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"

using namespace mlir;

namespace kernelc {
namespace {

class FloatRewriter : public ValueRewriter {
public:
  FloatRewriter(ModuleOp module, const Capabilities &caps)
      : ValueRewriter(module), movesF32(!caps.has(Feature::LooseFloats)),
        movesF64(movesF32 && caps.has(Feature::F64)) {}

private:
  Shape shapeOf(Type type) const override {
    Type lane = getElementTypeOrSelf(type);
    bool stays = !isa<FloatType>(lane) || (lane.isF32() && movesF32) || (lane.isF64() && movesF64);
    return {stays ? type : bitsType(type)};
  }

  Values split(Value whole) override { return {builder.bitcast(whole, bitsType(whole.getType()))}; }
  Value join(ValueRange bits, Type type) override { return builder.bitcast(bits.front(), type); }

  std::optional<Values> rewrite(Operation *op) override {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return Values{builder.make<arith::ConstantOp>(
          constantFromLanes(bitsType(constant.getType()), lanesOf(constant.getValue())))};
    if (movesLanes(op) || isa<kc::BitcastOp, kc::LoadOp>(op))
      return partByPart(op);
    if (auto store = dyn_cast<kc::StoreOp>(op)) {
      builder.store(onlyPartOf(store.getValue()), Address::of(store));
      return Values();
    }
    return std::nullopt;
  }

  bool movesF32;
  bool movesF64;
};

} // namespace

LogicalResult carryFloatsAsBits(ModuleOp module) {
  FloatRewriter(module, capabilitiesOf(module)).run();
  return success();
}

} // namespace kernelc
