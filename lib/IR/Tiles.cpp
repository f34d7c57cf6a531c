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

static MatrixShape shapeOf(Type matrix) {
  MatrixType type(matrix);
  return {elementOf(type.element), type.rows, type.columns};
}

MatrixType::MatrixType(Type matrix) {
  llvm::TypeSwitch<Type>(matrix).Case<TileType, AccumulatorType>([&](auto type) {
    std::tie(element, rows, columns) =
        std::tuple(type.getElement(), type.getRows(), type.getColumns());
  });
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

LogicalResult TileTransposeOp::verify() {
  MatrixType from(getTile()), to(getResult());
  if (!getTile().getDefiningOp<MatrixOp>() || !isa<KernelOp, FuncOp>((*this)->getParentOp()) ||
      std::tie(from.element, from.rows, from.columns) != std::tie(to.element, to.columns, to.rows))
    return emitOpError("must stand beside a tile's declaration, and exchange its sides");
  return success();
}

LogicalResult TileMmaOp::verify() {
  return refuse(*this, whyNoProduct(shapeOf(getSums().getType()), shapeOf(getLeft().getType()),
                                    shapeOf(getRight().getType())));
}

LogicalResult TileReduceOp::verify() {
  using enum CollectiveKind;
  bool isFloat = isa<FloatType>(getVector().getType().getElement());
  if (getKind() != sum && !(isFloat ? llvm::is_contained({min, max}, getKind())
                                    : llvm::is_contained({min_s, min_u, max_s, max_u}, getKind())))
    return emitOpError("needs a sum, or a minimum or maximum of its type");
  return refuse(*this,
                whyNoReduction(shapeOf(getVector().getType()), shapeOf(getSource().getType())));
}

LogicalResult TileMapOp::verify() {
  SmallVector<Type> expected(2, IntegerType::get(getContext(), 32));
  expected.append(getNumOperands(), MemoryType::get(getContext(), Space::local));
  if (getNumOperands() == 0 || !llvm::equal(getBody()->getArgumentTypes(), expected))
    return emitOpError("needs a row, a column, and local memory for each of its matrices");
  MatrixShape first = shapeOf(getOperand(0).getType());
  if (getRun() == 0 || first.columns % getRun() != 0 ||
      (getRun() > 1 && !llvm::all_of(getMatrices(), isTile)))
    return emitOpError("needs runs that divide the rows of tiles");
  for (auto [matrix, cell] : llvm::zip(getOperands(), getBody()->getArguments().drop_front(2))) {
    MatrixShape shape = shapeOf(matrix.getType());
    if (!shape.hasSidesOf(first) &&
        (!shape.isVectorOf(first) || llvm::any_of(cell.getUsers(), llvm::IsaPred<StoreOp>)))
      return emitOpError("needs matrices of one shape, and vectors of it that it only reads");
    Type element = MatrixType(matrix).element;
    for (Operation *user : cell.getUsers()) {
      auto access = dyn_cast<AccessOpInterface>(user);
      if (!isa<LoadOp, StoreOp>(user) || access.getAccessType() != element ||
          !access.getIndices().empty() || access.getOffset() % laneBits(element) != 0 ||
          access.getOffset() >= getRun() * laneBits(element))
        return user->emitOpError("must load or store a whole element of a matrix");
    }
  }
  if (findConflictingTile(*this))
    return emitOpError("must not reach other elements of a tile that it writes");
  return success();
}

LogicalResult TileElementOp::verify() {
  if (!(*this)->getParentOfType<TileMapOp>() || getType() != getTile().getType().getElement())
    return emitOpError("must stand in a kc.tile_map, and give an element of its tile");
  return success();
}

Value kernelc::declarationOf(Value matrix) {
  auto transpose = matrix.getDefiningOp<TileTransposeOp>();
  return transpose ? transpose.getTile() : matrix;
}

Value kernelc::transposeOf(Value tile) {
  if (isTransposed(tile))
    return declarationOf(tile);
  for (Operation *user : tile.getUsers())
    if (isa<TileTransposeOp>(user))
      return user->getResult(0);
  Builder b(tile.getDefiningOp());
  b.setInsertionPointAfterValue(tile);
  MatrixType type(tile);
  return b.make<TileTransposeOp>(
      TileType::get(b.getContext(), type.element, type.columns, type.rows), tile);
}

SmallVector<Operation *> kernelc::usersOfMatrix(Value declared) {
  SmallVector<Operation *> users;
  for (Operation *user : declared.getUsers())
    if (isa<TileTransposeOp>(user))
      llvm::append_range(users, user->getUsers());
    else
      users.push_back(user);
  return users;
}

Value kernelc::cellOf(TileMapOp map, Value matrix) {
  size_t index = llvm::find(map.getMatrices(), matrix) - map.getMatrices().begin();
  return index < map.getNumOperands() ? map.getBody()->getArgument(2 + index) : Value();
}

Value kernelc::addCell(TileMapOp map, Value matrix) {
  if (Value cell = cellOf(map, matrix))
    return cell;
  map.getMatricesMutable().append(matrix);
  return map.getBody()->addArgument(MemoryType::get(map.getContext(), Space::local), map.getLoc());
}

void kernelc::makeMap(Builder &b, Value matrix, function_ref<void(TileMapOp)> body) {
  auto map = b.make<TileMapOp>(ValueRange());
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&map.getRegion(), {}, {b.getI32Type(), b.getI32Type()}, {b.loc, b.loc});
  // Even a body that uses only the position has this shape.
  addCell(map, matrix);
  body(map);
}

TileMapOp kernelc::copyMatrix(Builder &b, Value source, Value target) {
  TileMapOp copy;
  makeMap(b, target, [&](TileMapOp map) {
    b.store(b.load(MatrixType(source).element, {addCell(map, source)}), {cellOf(map, target)});
    copy = map;
  });
  return copy;
}

Value kernelc::isInsideTile(Builder &b, TileElementOp element) {
  MatrixType type(element.getTile());
  return b.both(b.ult(element.getRow(), b.i32(type.rows)),
                b.ult(element.getColumn(), b.i32(type.columns)));
}

bool kernelc::writesMatrix(Operation *op, Value declared) {
  auto map = dyn_cast<TileMapOp>(op);
  if (!map)
    return isa<TileLoadOp>(op) && declarationOf(op->getOperand(0)) == declared;
  return llvm::any_of(map.getMatrices(), [&](Value matrix) {
    return declarationOf(matrix) == declared &&
           llvm::any_of(cellOf(map, matrix).getUsers(), llvm::IsaPred<StoreOp>);
  });
}

bool kernelc::overwritesMatrix(Operation *op, Value matrix) {
  auto map = dyn_cast<TileMapOp>(op);
  Value cell = map ? cellOf(map, matrix) : Value();
  if (!cell || !llvm::all_of(cell.getUsers(), llvm::IsaPred<StoreOp>))
    return false;
  // Either arm of a branch may have the store.
  auto sets = [&](auto &self, Block *block, uint64_t offset) -> bool {
    return block && llvm::any_of(*block, [&](Operation &inner) {
             if (auto branch = dyn_cast<scf::IfOp>(inner))
               return self(self, branch.thenBlock(), offset) &&
                      self(self, branch.elseBlock(), offset);
             auto store = dyn_cast<StoreOp>(inner);
             return store && store.getMemory() == cell && !store.getGuard() &&
                    store.getOffset() == offset;
           });
  };
  return llvm::all_of(llvm::seq(map.getRun()), [&](uint64_t index) {
    return sets(sets, map.getBody(), index * laneBits(MatrixType(matrix).element));
  });
}

Value kernelc::findConflictingTile(TileMapOp map) {
  Values reached;
  map.walk([&](TileElementOp element) { reached.push_back(declarationOf(element.getTile())); });
  for (Value matrix : map.getMatrices())
    if (isTransposed(matrix) && cellOf(map, declarationOf(matrix)))
      reached.push_back(declarationOf(matrix));
  auto *found = llvm::find_if(reached, [&](Value tile) { return writesMatrix(map, tile); });
  return found != reached.end() ? *found : Value();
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

void kernelc::putElement(Builder &b, Value value, const Address &address,
                         std::optional<Mode> adds) {
  if (!adds) {
    b.store(value, address);
    return;
  }
  bool isFloat = isa<FloatType>(value.getType());
  Value old =
      b.atomic(isFloat ? AtomicKind::addf : AtomicKind::add, value.getType(), value, address);
  old.getDefiningOp<AtomicOp>().setMode(*adds);
}

Value kernelc::combineValues(Builder &b, CollectiveKind kind, Value x, Value y, Mode mode) {
  using Kind = CollectiveKind;
  static constexpr std::pair<Kind, MathKind> kExtremes[] = {
      {Kind::min_s, MathKind::min_s}, {Kind::min_u, MathKind::min_u},
      {Kind::max_s, MathKind::max_s}, {Kind::max_u, MathKind::max_u},
      {Kind::min, MathKind::min},     {Kind::max, MathKind::max}};
  for (auto [extreme, math] : kExtremes)
    if (kind == extreme)
      return b.math(math, {x, y}, mode);
  if (isa<FloatType>(getElementTypeOrSelf(x)))
    return b.math(MathKind::add, {x, y}, mode);
  return kind == Kind::any ? b.bitOr(x, y) : b.add(x, y);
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

Window::Window(Builder &b, Value memory, const MatrixType &type)
    : start{memory}, element(type.element), rows(b.i32(type.rows)), columns(b.i32(type.columns)),
      stride(columns), row(b.i32(0)), column(row) {}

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
  SmallVector<Address> places = llvm::map_to_vector(map.getMatrices(), elementOf);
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
      place.plus(copy.getOffset()).assignTo(copy);
    }
}
