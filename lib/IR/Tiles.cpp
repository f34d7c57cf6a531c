// The rules for tiles, which the front end reports in the user's terms and the verifiers enforce,
// and the pieces of IR that every lowering of them shares.

#include "kernelc/IR/Tiles.h"

#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Properties.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace kernelc;
using namespace kernelc::kc;

static bool isTileElement(Type type) {
  return type.isSignlessInteger(8) ||
         isa<Float16Type, BFloat16Type, Float8E4M3FNType, Float8E5M2Type, Float32Type>(type);
}

static std::string whyNoShape(unsigned rows, unsigned columns) {
  for (unsigned side : {rows, columns})
    if (!llvm::isPowerOf2_32(side) || side < kMinTileSide || side > kMaxTileSide)
      return llvm::formatv("each side must be a power of two from {0} to {1}, not {2}",
                           kMinTileSide, kMaxTileSide, side);
  return {};
}

std::string kernelc::whyInvalid(TileType type) {
  if (!isTileElement(type.getElement()))
    return "a tile holds f16, bf16, f8e4m3, f8e5m2, f32 or i8";
  if (std::string reason = whyNoShape(type.getRows(), type.getColumns()); !reason.empty())
    return reason;
  if (type.getColumns() * laneBits(type.getElement()) < 8 * kMinTileRowBytes)
    return llvm::formatv("a tile's rows must be at least {0} bytes long", kMinTileRowBytes);
  return {};
}

std::string kernelc::whyInvalid(AccumulatorType type) {
  Type element = type.getElement();
  bool isNumber = isTileElement(element) || isa<Float8E8M0FNUType, Float64Type>(element) ||
                  element.isSignlessInteger(16) || element.isSignlessInteger(32) ||
                  element.isSignlessInteger(64);
  if (!isNumber)
    return "an accumulator holds integers or floats of at least 8 bits";
  return whyNoShape(type.getRows(), type.getColumns());
}

std::string kernelc::whyInvalidInGroup(Type matrix, unsigned groupSize) {
  if (!llvm::isPowerOf2_32(groupSize) || groupSize < kMinTileGroup)
    return llvm::formatv("tiles need a group whose size is a power of two from {0} on, not {1}",
                         kMinTileGroup, groupSize);
  auto accumulator = dyn_cast<AccumulatorType>(matrix);
  unsigned count = accumulator ? accumulator.getRows() * accumulator.getColumns() : groupSize;
  if (count < groupSize || count / groupSize > kMaxElementsPerItem)
    return llvm::formatv("an accumulator needs from 1 to {0} elements for each work-item, but this "
                         "has {1} for a group of {2}",
                         kMaxElementsPerItem, count, groupSize);
  return {};
}

std::string kernelc::whyNoProduct(AccumulatorType sums, TileType left, TileType right) {
  if (left.getElement() != right.getElement() || left.getColumns() != right.getColumns())
    return "the tiles must have the same element type and the same number of columns";
  if (sums.getRows() != left.getRows() || sums.getColumns() != right.getRows())
    return llvm::formatv(
        "the product of these tiles is {0} by {1}, but the accumulator is {2} by {3}",
        left.getRows(), right.getRows(), sums.getRows(), sums.getColumns());
  if (left.getElement().isInteger() ? !sums.getElement().isInteger(32) : !sums.getElement().isF32())
    return "floats are summed in f32, and i8 in i32";
  return {};
}

bool kernelc::canLoadAs(Type source, Type element) {
  return isTileElement(source) && source.isInteger() == element.isInteger();
}

static LogicalResult refuse(Operation *op, const std::string &reason) {
  return reason.empty() ? success() : op->emitOpError("is not valid: ") << reason;
}

LogicalResult MatrixOp::verify() {
  if (auto tile = dyn_cast<TileType>(getType()))
    return refuse(*this, whyInvalid(tile));
  auto accumulator = dyn_cast<AccumulatorType>(getType());
  return accumulator ? refuse(*this, whyInvalid(accumulator)) : success();
}

LogicalResult TileLoadOp::verify() {
  auto start = getStart().getDefiningOp<AddressOp>();
  if (!start || !canHoldMatrix(start.getMemory().getType().getSpace()) ||
      !canLoadAs(start.getPointee(), getMatrix().getType().getElement()))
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
  return refuse(*this,
                whyNoProduct(getSums().getType(), getLeft().getType(), getRight().getType()));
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
