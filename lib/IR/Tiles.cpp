// Holds the IR to the rules of ABI/Tiles.h, and has the pieces that every lowering of tiles shares.

#include "kernelc/IR/Tiles.h"

#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Properties.h"

using namespace mlir;
using namespace kernelc;
using namespace kernelc::kc;

/// A type that is no scalar counts as `bool`, which no matrix holds.
static Scalar elementOf(Type type) {
  for (const ScalarInfo &info : allScalars())
    if (typeOf(type.getContext(), info.scalar) == type && (info.isFloat() || info.isSigned))
      return info.scalar;
  return Scalar::Bool;
}

template <typename Matrix>
static MatrixShape shapeOf(Matrix type) {
  return {elementOf(type.getElement()), type.getRows(), type.getColumns()};
}

std::string kernelc::whyInvalidInGroup(Type matrix, unsigned groupSize) {
  auto accumulator = dyn_cast<AccumulatorType>(matrix);
  return accumulator ? whyNoAccumulatorInGroup(shapeOf(accumulator), groupSize)
                     : whyNoTilesInGroup(groupSize);
}

static LogicalResult refuse(Operation *op, const std::string &reason) {
  return reason.empty() ? success() : op->emitOpError("is not valid: ") << reason;
}

LogicalResult MatrixOp::verify() {
  if (auto tile = dyn_cast<TileType>(getType()))
    return refuse(*this, whyNoTile(shapeOf(tile)));
  auto accumulator = dyn_cast<AccumulatorType>(getType());
  return accumulator ? refuse(*this, whyNoAccumulator(shapeOf(accumulator))) : success();
}

LogicalResult TileLoadOp::verify() {
  auto start = getStart().getDefiningOp<AddressOp>();
  if (!start || !canHoldMatrix(start.getMemory().getType().getSpace()) ||
      !canLoadAs(elementOf(start.getPointee()), shapeOf(getMatrix().getType()).element))
    return emitOpError("needs the address of a buffer or shared memory with elements that convert");
  return success();
}

LogicalResult TileStoreOp::verify() {
  auto start = getStart().getDefiningOp<AddressOp>();
  if (!start || start.getPointee() != getMatrix().getType().getElement() ||
      !llvm::is_contained({Space::global, Space::shared}, start.getMemory().getType().getSpace()))
    return emitOpError("needs the address of a mutable buffer or shared memory of its elements");
  return success();
}

LogicalResult TileMmaOp::verify() {
  return refuse(*this, whyNoProduct(shapeOf(getSums().getType()), shapeOf(getLeft().getType()),
                                    shapeOf(getRight().getType())));
}

LogicalResult TileMapOp::verify() {
  SmallVector<Type> expected(2, IntegerType::get(getContext(), 32));
  expected.append(getNumOperands(), MemoryType::get(getContext(), Space::local));
  if (getNumOperands() == 0 || !llvm::equal(getBody()->getArgumentTypes(), expected))
    return emitOpError("needs a row, a column, and local memory for each of its accumulators");
  auto first = cast<AccumulatorType>(getOperand(0).getType());
  for (auto [accumulator, cell] :
       llvm::zip(getOperands(), getBody()->getArguments().drop_front(2))) {
    auto type = cast<AccumulatorType>(accumulator.getType());
    if (type.getRows() != first.getRows() || type.getColumns() != first.getColumns())
      return emitOpError("needs accumulators of one shape");
    for (Operation *user : cell.getUsers()) {
      auto access = dyn_cast<AccessOpInterface>(user);
      if (!isa<LoadOp, StoreOp>(user) || access.getAccessType() != type.getElement() ||
          !access.getIndices().empty() || access.getOffset() != 0)
        return user->emitOpError("must load or store the whole element of an accumulator");
    }
  }
  return success();
}

Value kernelc::pointerTo(Builder &b, Type pointee, const Address &address) {
  return b.make<AddressOp>(PointerType::get(b.getContext()), address.memory, address.indices,
                           Value(), address.strides, address.offset, address.align, pointee);
}

Value kernelc::declareMatrix(Builder &b, Type type, StringRef name) {
  Block *body = b.getInsertionBlock();
  while (!isa<KernelOp, FuncOp>(body->getParentOp()))
    body = body->getParentOp()->getBlock();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(body);
  Value matrix = b.make<MatrixOp>(type);
  setName(matrix, name);
  return matrix;
}

Value kernelc::convertElement(Builder &b, Value value, Type element) {
  Type type = withLaneType(value.getType(), element);
  if (type == value.getType())
    return value;
  return b.fold<ConvertOp>(type, value, /*from_signed=*/false, /*to_signed=*/false,
                           /*saturate=*/false, /*raw=*/false);
}

Window::Window(Operation *transfer, ValueRange values) {
  if (values.empty())
    values = transfer->getOperands();
  auto address = values[1].getDefiningOp<AddressOp>();
  start = Address::of(address);
  element = address.getPointee();
  std::tie(rows, columns, stride, row, column) =
      std::tuple(values[2], values[3], values[4], values[5], values[6]);
}

static Value excess(kernelc::Builder &b, Value size, Value position) {
  return b.select(b.ult(position, size), b.sub(size, position), b.i32(0));
}

Value Window::rowsLeft(Builder &b) const { return excess(b, rows, row); }
Value Window::columnsLeft(Builder &b) const { return excess(b, columns, column); }

Address Window::at(Builder &b, Value down, Value across) const {
  Value index = b.add(b.add(b.mul(b.add(row, down), stride), column), across);
  Address address = start.plus(index, laneBits(element));
  address.guard = b.both(b.ult(down, rowsLeft(b)), b.ult(across, columnsLeft(b)));
  return address;
}

void kernelc::inlineElement(Builder &b, TileMapOp map, Value row, Value column,
                            function_ref<Address(Value)> elementOf) {
  Block::BlockArgListType arguments = map.getBody()->getArguments();
  SmallVector<Address> places = llvm::map_to_vector(map.getAccumulators(), elementOf);
  IRMapping mapping;
  mapping.map(arguments.take_front(2), ValueRange{row, column});
  for (auto [cell, place] : llvm::zip(arguments.drop_front(2), places))
    mapping.map(cell, place.memory);
  for (Operation &op : *map.getBody())
    b.clone(op, mapping);
  for (auto [cell, place] : llvm::zip(arguments.drop_front(2), places))
    for (Operation *user : cell.getUsers()) {
      auto copy = cast<AccessOpInterface>(mapping.lookup(user));
      place.guard = copy.getGuard();
      place.assignTo(copy);
    }
}
