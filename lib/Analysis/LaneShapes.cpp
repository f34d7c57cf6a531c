#include "kernelc/Analysis/LaneShapes.h"

#include "kernelc/Analysis/Uniformity.h"

using namespace mlir;

namespace kernelc {

LaneShapes::LaneShapes(Block &block, unsigned lanes, DenseMap<Value, Shape> given,
                       ValueFacts &facts, Edges edges)
    : root(block), lanes(lanes), given(std::move(given)), shapes(this->given), facts(facts),
      edges(edges) {
  do {
    changed = false;
    visit(block);
  } while (changed);
}

Shape LaneShapes::of(Value value) const {
  if (auto found = shapes.find(value); found != shapes.end())
    return found->second;
  if (root.getParent()->isAncestor(value.getParentRegion()))
    return {};
  return Shape::linear(0, value.getType().isInteger(32) ? facts.of(value).trailingZeros() : 0);
}

bool LaneShapes::diverges(Operation *op) const {
  return llvm::any_of(controlOperandsOf(op),
                      [&](OpOperand *operand) { return !of(operand->get()).isUniform(); });
}

std::optional<int64_t> LaneShapes::strideOf(const Address &address) const {
  int64_t sum = 0;
  for (auto [index, stride] : llvm::zip(address.indices, address.strides)) {
    Shape shape = of(index);
    if (shape.isVarying() || shape.stride < 0 || shape.stride > (1 << 20))
      return std::nullopt;
    sum += shape.stride * stride;
  }
  return sum;
}

bool LaneShapes::canWiden() const {
  auto isVector = [](Value value) { return isa<VectorType>(value.getType()); };
  auto differs = [&](Value value) { return !of(value).isUniform(); };
  // A select between uniform vectors, say, has no varying vector operand but cannot widen either.
  return !root.walk([&](Operation *op) {
                bool fails = llvm::any_of(op->getResults(),
                                          [&](Value v) { return isVector(v) && differs(v); });
                if (op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>())
                  fails |= llvm::any_of(op->getOperands(), isVector) &&
                           llvm::any_of(op->getOperands(), differs);
                return fails ? WalkResult::interrupt() : WalkResult::advance();
              })
              .wasInterrupted();
}

void LaneShapes::join(Value value, Shape shape) {
  if (shape.kind == Shape::Kind::Unreached || given.contains(value))
    return;
  Shape &known = shapes[value];
  if (known.isVarying() || (known.kind == Shape::Kind::Linear && known.stride != shape.stride))
    shape = Shape::varying();
  else if (known.kind == Shape::Kind::Linear)
    shape.zeros = std::min(shape.zeros, known.zeros);
  changed |= shape != known;
  known = shape;
}

/// For an operation on two i32 of which neither is varying.
Shape LaneShapes::transferInteger(Operation *op) const {
  Shape a = of(op->getOperand(0));
  Shape b = of(op->getOperand(1));
  auto linear = [](uint32_t stride, unsigned zeros) {
    return Shape::linear(int32_t(stride), std::min(zeros, 32U));
  };
  auto x = uint32_t(a.stride);
  auto y = uint32_t(b.stride);
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return linear(isa<arith::AddIOp>(op) ? x + y : x - y, std::min(a.zeros, b.zeros));
  bool isUniform = x == 0 && y == 0;
  std::optional<uint64_t> constant = constantOf(op->getOperand(1));
  if (isa<arith::MulIOp>(op) && (isUniform || constant))
    return linear(x * constant.value_or(0), a.zeros + b.zeros);
  auto math = dyn_cast<kc::MathOp>(op);
  auto is = [&](kc::MathKind kind) { return math && math.getKind() == kind; };
  if (is(kc::MathKind::shl) && constant)
    return linear(x << (*constant % 32), a.zeros + (*constant % 32));
  if (isUniform && isa<arith::AndIOp>(op))
    return linear(0, std::max(a.zeros, b.zeros));
  if (isUniform)
    return linear(0, is(kc::MathKind::shl) ? a.zeros : 0);

  if (edges == Edges::Ignored && math && y == 0) {
    using enum kc::MathKind;
    if (llvm::is_contained({min_s, min_u, max_s, max_u, rem_s, rem_u}, math.getKind()))
      return linear(x, 0);
    if (is(div_s) || is(div_u))
      return linear(0, 0);
  }

  // Where the lanes fill one aligned block, they differ only in the bits below the block's size.
  uint64_t block = llvm::PowerOf2Ceil(uint64_t(x) * (lanes - 1) + 1);
  if (y != 0 || a.stride < 0 || a.zeros < llvm::Log2_64(block))
    return Shape::varying();
  if (isa<arith::OrIOp, arith::XOrIOp>(op) && b.zeros >= llvm::Log2_64(block))
    return linear(x, std::min(a.zeros, b.zeros));
  if (!constant)
    return Shape::varying();
  if (isa<arith::AndIOp>(op) && *constant % block == 0)
    return linear(0, std::max(a.zeros, b.zeros));
  if (isa<arith::AndIOp>(op) && *constant % block == block - 1)
    return linear(x, *constant == block - 1 ? 32 : a.zeros);
  if (is(kc::MathKind::shr_u) && uint64_t(1) << (*constant % 32) >= block)
    return linear(0, 0);
  if (is(kc::MathKind::shr_u) && *constant < 32 && x % (1U << *constant) == 0)
    return linear(x >> *constant, a.zeros - *constant);
  if (*constant != 0 && *constant % block == 0 && is(kc::MathKind::div_u))
    return linear(0, 0);
  if (*constant != 0 && *constant % block == 0 && is(kc::MathKind::rem_u))
    return linear(x, std::min(a.zeros, b.zeros));
  return Shape::varying();
}

Shape LaneShapes::transfer(Operation *op) const {
  if (isa<kc::AtomicOp>(op))
    return Shape::varying();
  bool isUniform = true;
  for (Value operand : op->getOperands()) {
    Shape shape = of(operand);
    if (shape.kind != Shape::Kind::Linear)
      return shape;
    isUniform &= shape.isUniform();
  }
  if (op->getNumResults() == 1 && op->getResult(0).getType().isInteger(32)) {
    if (std::optional<uint64_t> constant = constantOf(op->getResult(0)))
      return Shape::linear(0, llvm::countr_zero(uint32_t(*constant)));
    if (isa<arith::SelectOp>(op) && of(op->getOperand(0)).isUniform()) {
      Shape a = of(op->getOperand(1));
      Shape b = of(op->getOperand(2));
      return a.stride == b.stride ? Shape::linear(a.stride, std::min(a.zeros, b.zeros))
                                  : Shape::varying();
    }
    if (op->getNumOperands() == 2 &&
        (isa<kc::MathOp>(op) || isa<arith::ArithDialect>(op->getDialect())))
      return transferInteger(op);
  }
  return isUniform ? Shape::linear(0, 0) : Shape::varying();
}

void LaneShapes::visit(Block &block) {
  for (Operation &op : block) {
    if (op.getNumRegions() == 0) {
      if (op.getNumResults() != 0) {
        Shape shape = transfer(&op);
        for (Value result : op.getResults())
          join(result, shape);
      }
      continue;
    }
    auto flow = [&](Value from, Value to) { join(to, of(from)); };
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      Shape counter = of(loop.getLowerBound());
      counter.zeros = 0;
      join(loop.getInductionVar(), counter);
    }
    forEachFlow(&op, flow);
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        visit(inner);
    forEachFlow(&op, flow);
    if (diverges(&op))
      for (Value result : op.getResults())
        join(result, Shape::varying());
  }
}

} // namespace kernelc
