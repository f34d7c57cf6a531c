#include "kernelc/IR/Tensors.h"

using namespace mlir;

namespace kernelc {

bool hasTensors(const Signature &signature) {
  return llvm::any_of(signature.parameters, std::mem_fn(&Parameter::isTensor));
}

std::optional<uint32_t> gridTensorOf(const Signature &signature) {
  if (!signature.isGridFixed || signature.grid.empty() || signature.grid[0].op != LaunchOp::Size ||
      uint64_t(signature.grid[0].value) >= signature.parameters.size())
    return std::nullopt;
  return signature.grid[0].value;
}

Value sizeOf(Builder &b, kc::KernelOp kernel, const Dimension &dimension) {
  if (dimension.name.empty())
    return b.i32(dimension.size);
  for (auto [argument, parameter] :
       llvm::zip(kernel.getBody()->getArguments(), signatureOf(kernel).parameters))
    if (auto found = llvm::find(parameter.shape, dimension); found != parameter.shape.end())
      return b.make<kc::ShapeOp>(b.getI32Type(), argument,
                                 ShapeWords::size(found - parameter.shape.begin()));
  llvm_unreachable("the dimension is one of the signature's");
}

Specialization withSmallTensors(const Signature &signature, TensorForm form) {
  size_t count = llvm::count_if(signature.parameters, std::mem_fn(&Parameter::isTensor));
  return {.forms = std::vector(count, form), .isSmall = count != 0};
}

/// 0 unless `memory` is a tensor parameter of the kernel around `op`.
static size_t rankOf(Operation *op, Value memory) {
  auto kernel = op->getParentOfType<kc::KernelOp>();
  auto argument = dyn_cast<BlockArgument>(memory);
  if (!kernel || !argument || argument.getOwner() != kernel.getBody() ||
      argument.getArgNumber() >= signatureOf(kernel).parameters.size())
    return 0;
  return signatureOf(kernel).parameters[argument.getArgNumber()].shape.size();
}

LogicalResult kc::ShapeOp::verify() {
  if (rankOf(*this, getTensor()) == 0 || getPart() >= ShapeWords::kCount)
    return emitOpError("needs a tensor parameter, and a part below ") << ShapeWords::kCount;
  return success();
}

LogicalResult kc::ElementOp::verify() {
  if (getCoordinates().empty() || rankOf(*this, getTensor()) != getCoordinates().size())
    return emitOpError("needs a tensor parameter, and a coordinate for each of its dimensions");
  for (Operation *user : getResult().getUsers())
    if (auto access = dyn_cast<AccessOpInterface>(user);
        !access || access.getMemory() != getTensor() ||
        llvm::count(access.getIndices(), getResult()) !=
            llvm::count(user->getOperands(), getResult()))
      return emitOpError("can only be an index of an access to its tensor");
  return success();
}

LogicalResult kc::PositionOp::verify() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  std::optional<uint32_t> tensor = kernel ? gridTensorOf(signatureOf(kernel)) : std::nullopt;
  if (!tensor || getDimension() >= signatureOf(kernel).parameters[*tensor].shape.size())
    return emitOpError("needs a kernel whose grid is the shape of a tensor with that dimension");
  return success();
}

} // namespace kernelc
