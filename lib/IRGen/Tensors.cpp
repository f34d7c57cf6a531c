#include "Tensors.h"

#include "Memory.h"
#include "kernelc/IR/Tensors.h"

namespace kernelc::irgen {

Operand wholeTensor(Emitter &e, Type type, mlir::BlockArgument argument) {
  auto kernel = llvm::cast<kc::KernelOp>(argument.getOwner()->getParentOp());
  Tensor tensor;
  for (const Dimension &dimension : signatureOf(kernel).parameters[argument.getArgNumber()].shape) {
    tensor.axes.push_back(
        {unsigned(tensor.first.size()), kernelc::sizeOf(e.builder, kernel, dimension)});
    tensor.first.push_back(e.builder.i32(0));
  }
  return e.view(type, {{argument}, !type->isMutable}, std::move(tensor));
}

Operand sizeOf(Emitter &e, const Operand &tensor, unsigned dimension) {
  return e.number(e.types.u32(),
                  tensor.tensor ? tensor.tensor->axes[dimension].size : tensor.value);
}

Address firstElementOf(Emitter &e, const Operand &tensor) {
  const Address &address = tensor.place->address;
  if (!tensor.tensor)
    return address;
  Value element =
      e.builder.make<kc::ElementOp>(e.builder.getI32Type(), address.memory, tensor.tensor->first);
  return address.plus(element, std::int64_t(tensor.type->element->bits));
}

static Operand fix(Emitter &e, const Operand &whole, unsigned dimension, const Operand &index) {
  if (!whole.tensor)
    return indexInto(e, whole, index);
  Tensor tensor = *whole.tensor;
  Tensor::Axis axis = tensor.axes[dimension];
  tensor.axes.erase(tensor.axes.begin() + dimension);
  Place place = *whole.place;
  Value &coordinate = tensor.first[axis.dimension];
  if (Value step = checkIndex(e, index, axis.size, place.address.guard))
    coordinate = e.builder.add(coordinate, step);
  Operand rest = e.view(whole.type, place, std::move(tensor));
  if (!rest.tensor->axes.empty())
    return rest;
  return e.place(whole.type->element, {firstElementOf(e, rest), place.isStable});
}

static Operand narrow(Emitter &e, const Operand &whole, unsigned dimension,
                      ArrayRef<Operand> bounds) {
  if (!whole.tensor)
    return slice(e, whole, bounds);
  Tensor tensor = *whole.tensor;
  Tensor::Axis &axis = tensor.axes[dimension];
  auto [first, last] = clampBounds(e, bounds, axis.size);
  tensor.first[axis.dimension] = e.builder.add(tensor.first[axis.dimension], first);
  axis.size = e.builder.sub(last, first);
  return e.view(whole.type, *whole.place, std::move(tensor));
}

static Operand transposed(Emitter &e, const Operand &whole) {
  Tensor tensor = *whole.tensor;
  std::swap(tensor.axes.back(), tensor.axes[tensor.axes.size() - 2]);
  return e.view(whole.type, *whole.place, std::move(tensor));
}

static Operand loadOr(Emitter &e, ArrayRef<Operand> in) {
  llvm::SaveAndRestore isChecked(e.frame->isUnchecked, false);
  Operand element = in.front();
  for (const Operand &index : in.drop_front().drop_back())
    element = fix(e, element, 0, index);
  Place place = *element.place;
  if (!place.address.guard)
    return element.type->isPrimitive() ? read(e, element) : hold(e, element);
  // The checker reports a failed check only if it finds one in a guard, through `andi`s alone.
  Builder &b = e.builder;
  if (!e.routine.isConstant)
    place.address.guard = b.make<mlir::arith::OrIOp>(place.address.guard, b.boolean(false));
  return select(e, e.number(e.types.boolean(), place.address.guard),
                read(e, e.place(element.type, place)), in.back());
}

Operand emitTensorOperation(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  switch (node.kind) {
  case Node::Kind::Size:
    return sizeOf(e, in[0], node.number);
  case Node::Kind::Fix:
    return fix(e, in[0], node.number, in[1]);
  case Node::Kind::Narrow:
    return narrow(e, in[0], node.number, in.drop_front());
  case Node::Kind::Transposed:
    return transposed(e, in[0]);
  case Node::Kind::Position:
    return e.number(node.type, e.builder.make<kc::PositionOp>(e.builder.getI32Type(), node.number));
  default:
    return loadOr(e, in);
  }
}

} // namespace kernelc::irgen
