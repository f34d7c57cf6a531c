#include "Transfer.h"

#include "Common/LayoutBuilder.h"

using namespace mlir;

namespace kernelc::tiles {

/// An operand has room only for the low word of a tensor's stride, so the high one is read here.
/// Anything else that stands for a stride is a size or a constant, and has no high word.
static Value withHighWord(Builder &b, kc::KernelOp kernel, Value low) {
  Value wide = b.resize(low, b.getI64Type());
  auto read = low.getDefiningOp<kc::WordOp>();
  if (!read)
    return wide;
  LayoutBuilder words(kernel);
  Word word = words.layout.words[read.getIndex()];
  if (word.part < ShapeWords::stride(0))
    return wide;
  ++word.part;
  Value high = b.resize(words.read(b, word), b.getI64Type());
  words.commit();
  return b.bitOr(wide, b.shl(high, 32));
}

Transfer::Transfer(Builder &b, Operation *op, const IRMapping &mapping)
    : Transfer(b, op, llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
                 return mapping.lookupOrDefault(operand);
               })) {}

Transfer::Transfer(Builder &b, Operation *op, const Values &values)
    : Window(op, values), fullStride(stride) {
  constexpr size_t kStep = 7;
  if (values.size() > kStep)
    std::tie(step, origin) = std::pair(values[kStep], values[kStep + 1]);

  auto kernel = op->getParentOfType<kc::KernelOp>();
  auto parameter = dyn_cast<BlockArgument>(start.memory);
  if (!parameter || !signatureOf(kernel).parameters[parameter.getArgNumber()].isTensor() ||
      specializationOf(kernel->getParentOfType<ModuleOp>()).isSmall)
    return;
  fullStride = withHighWord(b, kernel, stride);
  if (!step)
    return;
  // `start` is the matrix's lowest element, which is the last one along a negative stride.
  step = withHighWord(b, kernel, step);
  origin = b.like(step, 0);
  for (auto [size, distance] : {std::pair(rows, fullStride), std::pair(columns, step)}) {
    Value isNegative = b.compare(arith::CmpIPredicate::slt, distance, b.like(distance, 0));
    Value last = b.select(isNegative, b.sub(size, b.i32(1)), b.i32(0));
    origin = b.sub(origin, b.mul(asOffset(b, last), distance));
  }
}

Transfer Transfer::transposed(Builder &b) const {
  Transfer result = *this;
  std::swap(result.rows, result.columns);
  std::swap(result.row, result.column);
  result.fullStride = step ? step : b.like(fullStride, 1);
  result.stride = b.resize(result.fullStride, b.getI32Type());
  // No stride is negative where one is known to be 1, so the origin is 0.
  bool hasRows = constantOf(stride) == 1;
  result.step = hasRows ? Value() : fullStride;
  result.origin = hasRows ? Value() : step ? origin : b.like(fullStride, 0);
  return result;
}

Address Transfer::at(Builder &b, Value down, Value across) const {
  if (!step && !isWide())
    return Window::at(b, down, across);
  Value offset = asOffset(b, b.add(column, across));
  if (step)
    offset = b.add(origin, b.mul(offset, step));
  offset = b.add(b.mul(asOffset(b, b.add(row, down)), fullStride), offset);
  Address address = advance(b, start, offset, laneBits(element));
  address.guard = b.both(b.ult(down, rowsLeft(b)), b.ult(across, columnsLeft(b)));
  return address;
}

Address Transfer::advance(Builder &b, const Address &address, Value offset, int64_t bits) const {
  Address low = address.plus(b.resize(offset, b.getI32Type()), bits);
  return isWide() ? low.plus(b.resize(b.shr(offset, 32), b.getI32Type()), bits << 32) : low;
}

} // namespace kernelc::tiles
