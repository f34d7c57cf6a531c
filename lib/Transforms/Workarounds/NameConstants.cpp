// A shader compiler evaluates an expression of literals by rules of its own. It rejects an
// overflow, a zero divisor, a long shift or an index out of range there, even in a branch that is
// never taken. No language treats a local name as a constant expression, so such a literal gets
// one.
//   x / 0u   =>   let t = 0u; x / t
// Needs: `checked-constants`, or it does nothing; no later pass that merges or moves constants.
// Leaves: a copy of each such constant, marked `kc.named`, just before its use.

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

static void giveName(OpOperand &use) {
  Builder b(use.getOwner());
  Operation *copy = b.clone(*use.get().getDefiningOp());
  copy->setAttr(kNamedAttr, b.getUnitAttr());
  use.set(copy->getResult(0));
}

/// The least index that a compiler may find to be out of range.
static uint64_t indexLimit(kc::AccessOpInterface access) {
  unsigned bits = bitWidth(access.getAccessType());
  if (auto alloc = access.getMemory().getDefiningOp<kc::AllocOp>())
    return alloc.getBytes() * 8 / bits;
  if (auto table = access.getMemory().getDefiningOp<kc::TableOp>())
    return table.getWords().size() * 32 / bits;
  // A buffer's length is unknown, but the offset of an element of 16 bytes must fit an i32.
  return INT32_MAX / 16;
}

static void nameIndices(kc::AccessOpInterface access) {
  OperandRange indices = access.getIndices();
  for (auto [number, index] : llvm::enumerate(indices))
    if (constantOf(index) >= indexLimit(access))
      giveName(access->getOpOperand(indices.getBeginOperandIndex() + number));
}

static bool isConstantExpression(Operation *op) {
  return isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
             arith::XOrIOp, arith::CmpIOp, arith::SelectOp, arith::ExtUIOp, arith::ExtSIOp,
             arith::TruncIOp, kc::MathOp, kc::ConvertOp, kc::BitcastOp, kc::ExtractOp>(op) &&
         llvm::all_of(op->getOperands(),
                      [](Value value) { return matchPattern(value, m_Constant()); });
}

static bool hasRejectedRightOperand(kc::MathOp op) {
  using enum kc::MathKind;
  std::optional<uint64_t> right = constantOf(op.getInputs().back());
  if (llvm::is_contained({shl, shr_s, shr_u}, op.getKind()))
    return right >= bitWidth(op.getType());
  return right == 0 && llvm::is_contained({div_s, div_u, rem_s, rem_u}, op.getKind());
}

LogicalResult nameConstants(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::CheckedConstants))
    return success();
  module.walk([](Operation *op) {
    if (auto access = dyn_cast<kc::AccessOpInterface>(op))
      nameIndices(access);
    if (isConstantExpression(op))
      giveName(op->getOpOperand(0));
    if (auto math = dyn_cast<kc::MathOp>(op); math && hasRejectedRightOperand(math))
      giveName(op->getOpOperand(1));
  });
  return success();
}

} // namespace kernelc
