// Turns a chain of constant shifts and masks into one shift and one mask. Unpacking a word and then
// decoding its parts makes such chains, and on a GPU those integer operations set the pace.
//   ((w >> 8 & 0xff) & 0x7f) << 20   =>   w << 12 & 0x07f00000
// Needs: narrow integers promoted.  Leaves: the old chains, dead.

#include "kernelc/IR/Builder.h"
#include "kernelc/Transforms/Numerics.h"

using namespace mlir;

namespace kernelc {
namespace {

/// `source`, shifted left by `shift` or right by its negative, and then masked.
struct BitField {
  Value source;
  int shift = 0;
  uint32_t mask = UINT32_MAX;
  /// How many operations compute it now.
  unsigned steps = 0;
};

} // namespace

static bool isStep(Operation *op) {
  auto math = dyn_cast<kc::MathOp>(op);
  bool isShift = math && math.getRaw() &&
                 (math.getKind() == kc::MathKind::shl || math.getKind() == kc::MathKind::shr_u);
  if (!(isShift || isa<arith::AndIOp>(op)) || !op->getResult(0).getType().isInteger(32))
    return false;
  std::optional<uint64_t> constant = constantOf(op->getOperand(1));
  return constant && (!isShift || *constant < 32);
}

/// Whether `value` is needed only on the way to other fields, so that merging removes it.
static bool isIntermediate(Value value) {
  Operation *op = value.getDefiningOp();
  return op && isStep(op) && llvm::all_of(value.getUsers(), isStep);
}

static BitField afterStep(BitField field, Operation *step) {
  auto constant = uint32_t(constantOf(step->getOperand(1)).value_or(0));
  auto math = dyn_cast<kc::MathOp>(step);
  if (!math) {
    field.mask &= constant;
  } else if (math.getKind() == kc::MathKind::shl) {
    field.mask <<= constant;
    field.shift += int(constant);
  } else {
    field.mask >>= constant;
    field.shift -= int(constant);
  }
  ++field.steps;
  return field;
}

LogicalResult mergeShifts(ModuleOp module) {
  llvm::MapVector<Value, BitField> fields;
  module.walk([&](Operation *op) {
    if (!isStep(op))
      return;
    Value input = op->getOperand(0);
    BitField field = afterStep(isIntermediate(input) ? fields.lookup(input) : BitField{input}, op);
    fields[op->getResult(0)] = field;
  });

  // Backwards, so that a field whose source is replaced later follows it.
  for (auto [value, field] : llvm::reverse(fields)) {
    if (field.steps == 1 || field.mask == 0 || isIntermediate(value))
      continue;
    Builder builder(value.getDefiningOp());
    unsigned distance = std::abs(field.shift);
    bool left = field.shift > 0;
    Value merged = left ? builder.shl(field.source, distance) : builder.shr(field.source, distance);
    if (field.mask != (left ? UINT32_MAX << distance : UINT32_MAX >> distance))
      merged = builder.bitAnd(merged, builder.i32(field.mask));
    value.replaceAllUsesWith(merged);
  }
  return success();
}

} // namespace kernelc
