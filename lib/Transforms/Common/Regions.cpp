#include "Regions.h"

#include "kernelc/IR/MathKinds.h"

using namespace mlir;

namespace kernelc {

Operation *rebuild(Operation *op, ValueRange operands, TypeRange types) {
  OperationState state(op->getLoc(), op->getName(), operands, types, op->getAttrs());
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  return OpBuilder(op).create(state);
}

Operation *carryThrough(Operation *op, ValueRange initial,
                        function_ref<Values(Block &, ValueRange)> advance) {
  bool isBranch = isa<scf::IfOp>(op);
  OpBuilder builder(op);
  for (Region &region : op->getRegions()) {
    if (region.empty())
      scf::IfOp::ensureTerminator(region, builder, op->getLoc());
    Block &block = region.front();
    Values entering = initial;
    if (!isBranch)
      for (Value &value : entering)
        value = block.addArgument(value.getType(), value.getLoc());
    Values leaving = advance(block, entering);
    block.getTerminator()->insertOperands(block.getTerminator()->getNumOperands(), leaving);
  }
  Values operands = op->getOperands();
  if (!isBranch)
    llvm::append_range(operands, initial);
  SmallVector<Type> types(op->getResultTypes());
  llvm::append_range(types, initial.getTypes());
  Operation *rebuilt = rebuild(op, operands, types);
  replace(op, rebuilt->getResults().drop_back(initial.size()));
  return rebuilt;
}

scf::WhileOp toWhileLoop(scf::ForOp loop) {
  Builder b(loop);
  Values initial = {loop.getLowerBound()};
  llvm::append_range(initial, loop.getInitArgs());
  auto result = b.make<scf::WhileOp>(ValueRange(initial).getTypes(), initial);
  Block *test = b.createBlock(&result.getBefore());
  for (BlockArgument argument : loop.getBody()->getArguments())
    test->addArgument(argument.getType(), argument.getLoc());
  b.make<scf::ConditionOp>(b.ult(test->getArgument(0), loop.getUpperBound()), test->getArguments());

  result.getAfter().takeBody(loop.getRegion());
  scf::YieldOp yield = result.getYieldOp();
  b.setInsertionPoint(yield);
  yield->insertOperands(0, b.add(result.getAfterArguments().front(), b.i32(1)));
  replace(loop, result.getResults().drop_front());
  return result;
}

Values spliceBefore(Operation *position, Block &block, ValueRange arguments) {
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    argument.replaceAllUsesWith(value);
  position->getBlock()->getOperations().splice(position->getIterator(), block.getOperations(),
                                               block.begin(), std::prev(block.end()));
  return block.getTerminator()->getOperands();
}

bool canSpeculate(Operation *op) {
  if (auto math = dyn_cast<kc::MathOp>(op); math && math.getRaw())
    if (kc::infoOf(math.getKind()).mayTrap)
      return constantOf(math.getInputs()[1]).value_or(0) != 0;
  return op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>() && isPure(op);
}

bool makeAvailable(Value value, Operation *position) {
  Operation *op = value ? value.getDefiningOp() : nullptr;
  if (!op || op->getBlock() != position->getBlock() || op->isBeforeInBlock(position))
    return true;
  if (!canSpeculate(op) || !llvm::all_of(op->getOperands(), [&](Value operand) {
        return makeAvailable(operand, position);
      }))
    return false;
  op->moveBefore(position);
  return true;
}

bool isReadOnlyLoad(Operation *op) {
  auto load = dyn_cast<kc::LoadOp>(op);
  return load && llvm::is_contained({kc::Space::input, kc::Space::table, kc::Space::argument},
                                    load.getMemory().getType().getSpace());
}

uint64_t localBytesOf(Operation *root) {
  uint64_t bytes = 0;
  for (kc::AllocOp alloc : collect<kc::AllocOp>(root))
    if (alloc.getType().getSpace() == kc::Space::local)
      bytes += alloc.getBytes();
  return bytes;
}

} // namespace kernelc
