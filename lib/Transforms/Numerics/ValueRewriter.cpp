#include "ValueRewriter.h"

using namespace mlir;

namespace kernelc {

Value remake(Builder &builder, Operation *op, ValueRange operands, Type type) {
  Operation *copy = builder.clone(*op);
  copy->setLoc(builder.loc);
  copy->setOperands(operands);
  if (copy->getNumResults() == 0)
    return {};
  copy->getResult(0).setType(type);
  SmallVector<Value, 1> folded;
  if (failed(builder.tryFold(copy, folded)) || folded.empty())
    return copy->getResult(0);
  copy->erase();
  return folded.front();
}

void ValueRewriter::run() {
  visit(*module.getBody());
  for (Operation *op : replaced)
    op->dropAllReferences();
  for (Operation *op : replaced)
    op->erase();
}

Values ValueRewriter::partsOf(Value value) const {
  return changes(value.getType()) ? parts.at(value) : Values{value};
}

Values ValueRewriter::partByPart(Operation *op) {
  auto operands =
      llvm::map_to_vector(op->getOperands(), [&](Value value) { return partsOf(value); });
  Shape shape = shapeOf(op->getResult(0).getType());
  Values result;
  for (unsigned index = 0; index < shape.count; ++index) {
    Values chosen = llvm::map_to_vector<4>(
        operands, [&](const Values &all) { return all[all.size() == 1 ? 0 : index]; });
    result.push_back(remake(builder, op, chosen, shape.part));
  }
  return result;
}

bool ValueRewriter::movesLanes(Operation *op) {
  return isa<arith::SelectOp, kc::SplatOp, kc::BuildOp, kc::ExtractOp, kc::InsertOp, kc::ShuffleOp,
             kc::SwizzleOp>(op);
}

bool ValueRewriter::anyChanges(TypeRange types) const {
  return llvm::any_of(types, [&](Type type) { return changes(type); });
}

SmallVector<Type> ValueRewriter::partTypes(TypeRange types) const {
  SmallVector<Type> result;
  for (Type type : types) {
    Shape shape = shapeOf(type);
    result.append(shape.count, shape.part);
  }
  return result;
}

void ValueRewriter::assign(ValueRange wholes, ValueRange flatParts) {
  for (Value whole : wholes) {
    unsigned count = shapeOf(whole.getType()).count;
    if (changes(whole.getType()))
      parts[whole] = flatParts.take_front(count);
    else
      whole.replaceAllUsesWith(flatParts.front());
    flatParts = flatParts.drop_front(count);
  }
}

void ValueRewriter::visit(Block &block) {
  // What the rewrite adds is already in its final form, and must not be visited.
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block)))
    visit(op);
}

void ValueRewriter::visit(Operation *op) {
  builder.setInsertionPoint(op);
  builder.loc = op->getLoc();
  if (auto kernel = dyn_cast<kc::KernelOp>(op)) {
    auto body = llvm::to_vector(llvm::make_pointer_range(*kernel.getBody()));
    builder.setInsertionPointToStart(kernel.getBody());
    splitKept(kernel.getBody()->getArguments());
    for (Operation *inner : body)
      visit(inner);
    return;
  }

  bool affected = anyChanges(op->getOperandTypes()) || anyChanges(op->getResultTypes()) ||
                  llvm::any_of(op->getRegions(), [&](Region &region) {
                    return !region.empty() && anyChanges(region.getArgumentTypes());
                  });
  if (!affected) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        visit(block);
  } else if (op->getNumRegions() != 0 || op->hasTrait<OpTrait::IsTerminator>() ||
             isa<kc::CallOp>(op)) {
    rebuild(op);
  } else if (std::optional<Values> result = rewrite(op)) {
    assign(op->getResults(), *result);
    replaced.push_back(op);
  } else {
    keep(op);
  }
}

/// Control flow only hands values on, so it works on a flat list of their parts.
void ValueRewriter::rebuild(Operation *op) {
  OperationState state(op->getLoc(), op->getName());
  for (Value operand : op->getOperands())
    state.addOperands(partsOf(operand));
  state.addTypes(partTypes(op->getResultTypes()));
  state.addAttributes(op->getAttrDictionary().getValue());
  for (Region &region : op->getRegions()) {
    Region *newRegion = state.addRegion();
    if (region.empty())
      continue;
    Block &block = newRegion->emplaceBlock();
    for (BlockArgument argument : region.getArguments())
      for (Type type : partTypes(argument.getType()))
        block.addArgument(type, argument.getLoc());
    assign(region.getArguments(), block.getArguments());
    block.getOperations().splice(block.end(), region.front().getOperations());
  }
  Operation *rebuilt = builder.create(state);
  assign(op->getResults(), rebuilt->getResults());
  replaced.push_back(op);
  for (Region &region : rebuilt->getRegions())
    for (Block &block : region)
      visit(block);
}

void ValueRewriter::keep(Operation *op) {
  for (OpOperand &operand : op->getOpOperands())
    if (Value value = operand.get(); changes(value.getType()) && !kept.contains(value))
      operand.set(join(partsOf(value), value.getType()));
  builder.setInsertionPointAfter(op);
  splitKept(op->getResults());
}

void ValueRewriter::splitKept(ValueRange values) {
  for (Value value : values)
    if (changes(value.getType())) {
      assign(value, split(value));
      kept.insert(value);
    }
}

} // namespace kernelc
