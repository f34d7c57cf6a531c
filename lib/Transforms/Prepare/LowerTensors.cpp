// Turns coordinates into flat indices, with all that the launch guarantees of each tensor's
// strides.
//   x[kc.element %x[%r, %c] * 32]   =>   x[(%r * stride) * 32 + %c * 32]
// A grid that is a tensor's shape is made flat if its rows are short, or if that costs no division:
// a dense tensor of that shape is then at `global_id(0)`, as if the kernel were written with
// buffers. Needs: the front end's IR.  Leaves: no kc.element or kc.position.

#include "Common/LayoutBuilder.h"
#include "Common/Regions.h"
#include "kernelc/IR/Tensors.h"
#include "kernelc/IR/Tiles.h"
#include "kernelc/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kernelc {
namespace {

using kc::IdKind;

class TensorLowering {
public:
  explicit TensorLowering(ModuleOp module)
      : kernel(kernelOf(module)), signature(signatureOf(kernel)),
        specialization(specializationOf(module)), gridTensor(gridTensorOf(signature)) {}

  void run();

private:
  static uint32_t parameterOf(Value tensor) { return cast<BlockArgument>(tensor).getArgNumber(); }
  ArrayRef<Dimension> shapeOf(Value tensor) const {
    return signature.parameters[parameterOf(tensor)].shape;
  }
  TensorForm formOf(Value tensor) const;
  bool hasUnitStride(Value tensor, unsigned dimension) const;

  void dropChecksOfPositions();
  bool isAtPosition(kc::ElementOp element) const;
  bool runsDownColumns() const;
  bool shouldFlatten() const;
  void lowerPositions();

  Value read(Builder &b, Value tensor, uint32_t part, Type type) const;
  Value offsetOf(Builder &b, kc::ElementOp element, Type type, bool withLast) const;
  void lower(kc::ElementOp element);
  Value strideOf(Builder &b, kc::ShapeOp word) const;
  template <typename Op>
  void lowerTransfer(Op op);

  kc::KernelOp kernel;
  const Signature &signature;
  Specialization specialization;
  std::optional<uint32_t> gridTensor;
  /// Set if the grid is flat.
  Value flatId;
};

TensorForm TensorLowering::formOf(Value tensor) const {
  size_t number = llvm::count_if(ArrayRef(signature.parameters).take_front(parameterOf(tensor)),
                                 std::mem_fn(&Parameter::isTensor));
  return number < specialization.forms.size() ? specialization.forms[number] : TensorForm::Any;
}

bool TensorLowering::hasUnitStride(Value tensor, unsigned dimension) const {
  TensorForm form = formOf(tensor);
  return form != TensorForm::Any &&
         dimension + (form == TensorForm::Columns ? 2 : 1) == shapeOf(tensor).size();
}

/// Whether it is the work-item's own element of a dense tensor with the grid's shape.
bool TensorLowering::isAtPosition(kc::ElementOp element) const {
  Value tensor = element.getTensor();
  return gridTensor && formOf(tensor) == TensorForm::Dense &&
         shapeOf(tensor) == ArrayRef(signature.parameters[*gridTensor].shape) &&
         llvm::all_of(llvm::enumerate(element.getCoordinates()), [](auto entry) {
           auto position = entry.value().template getDefiningOp<kc::PositionOp>();
           return position && position.getDimension() == entry.index();
         });
}

/// Whether every matrix is transposed, so that neighbouring work-items should follow a column.
bool TensorLowering::runsDownColumns() const {
  return llvm::all_of(kernel->getRegion(0).getArguments(),
                      [&](Value tensor) {
                        return shapeOf(tensor).size() < 2 || formOf(tensor) == TensorForm::Columns;
                      }) &&
         signature.parameters[*gridTensor].shape.size() > 1;
}

bool TensorLowering::shouldFlatten() const {
  // A message gives its work-item's place in the grid.
  if (!gridTensor || !specialization.isSmall || contains<kc::ReportOp>(kernel))
    return false;
  auto needsNoCoordinate = [&](Operation *user) {
    auto element = dyn_cast<kc::ElementOp>(user);
    return element && isAtPosition(element);
  };
  return specialization.hasShortRows || runsDownColumns() ||
         (!contains<kc::IdOp>(kernel) &&
          llvm::all_of(collect<kc::PositionOp>(kernel), [&](kc::PositionOp position) {
            return llvm::all_of(position->getUsers(), needsNoCoordinate);
          }));
}

/// The grid is the last dimension, the one before it, and the product of the rest.
void TensorLowering::lowerPositions() {
  SmallVector<kc::IdOp> oldIds = collect<kc::IdOp>(kernel);
  Builder b = Builder::atStartOf(kernel.getBody());
  if (flatId)
    b.setInsertionPointAfterValue(flatId);
  Values sizes = llvm::map_to_vector<4>(
      llvm::reverse(signature.parameters[*gridTensor].shape),
      [&](const Dimension &dimension) { return sizeOf(b, kernel, dimension); });
  Values coordinates, ids(3, b.i32(0)), grid(3, b.i32(1));
  bool isSwapped = flatId && runsDownColumns();
  if (isSwapped)
    std::swap(sizes[0], sizes[1]);
  Value rest = flatId;
  for (auto [number, size] : llvm::enumerate(sizes)) {
    unsigned axis = std::min<size_t>(number, 2);
    if (!flatId && number == axis)
      rest = b.id(IdKind::global_id, axis);
    bool takesRest = number + 1 == sizes.size() || (!flatId && axis < 2);
    coordinates.push_back(takesRest ? rest : b.math(kc::MathKind::rem_u, {rest, size}));
    if (number == 2)
      ids[axis] = rest;
    grid[axis] = b.mul(grid[axis], size);
    if (!takesRest)
      rest = b.math(kc::MathKind::div_u, {rest, size});
  }
  if (isSwapped) {
    std::swap(coordinates[0], coordinates[1]);
    std::swap(grid[0], grid[1]);
  }
  for (kc::PositionOp position : collect<kc::PositionOp>(kernel))
    replace(position, coordinates[sizes.size() - 1 - position.getDimension()]);
  for (kc::IdOp id : oldIds)
    if (id.getResult() != flatId)
      replace(id, (id.getKind() == IdKind::global_id ? ids : grid)[id.getDim()]);
}

Value TensorLowering::read(Builder &b, Value tensor, uint32_t part, Type type) const {
  auto word = [&](uint32_t number) {
    return b.resize(b.make<kc::ShapeOp>(b.getI32Type(), tensor, number), type);
  };
  return type.isInteger(32) ? word(part) : b.bitOr(word(part), b.shl(word(part + 1), 32));
}

/// Arithmetic that wraps gives the right sum, whatever the signs of the strides.
Value TensorLowering::offsetOf(Builder &b, kc::ElementOp element, Type type, bool withLast) const {
  Value tensor = element.getTensor();
  TensorForm form = formOf(tensor);
  Value sum = form == TensorForm::Any ? read(b, tensor, ShapeWords::kOrigin, type) : b.zero(type);
  for (auto [number, coordinate] : llvm::enumerate(element.getCoordinates())) {
    if (form == TensorForm::Dense && number != 0)
      sum = b.mul(sum, b.resize(sizeOf(b, kernel, shapeOf(tensor)[number]), type));
    if (!withLast && number + 1 == shapeOf(tensor).size())
      break;
    Value term = b.resize(coordinate, type);
    if (form != TensorForm::Dense && !hasUnitStride(tensor, number))
      term = b.mul(term, read(b, tensor, ShapeWords::stride(number), type));
    sum = b.add(sum, term);
  }
  return sum;
}

/// Calls `add` with each address that has `element` in it, less that term, and with its stride.
void replaceTerm(kc::ElementOp element, function_ref<Address(Address, int64_t)> add) {
  for (Operation *user : llvm::SetVector<Operation *>(llvm::from_range, element->getUsers())) {
    auto access = cast<kc::AccessOpInterface>(user);
    Address old = Address::of(access);
    Address address{.memory = old.memory, .offset = old.offset, .guard = old.guard};
    for (auto [index, stride] : llvm::zip(old.indices, old.strides))
      address = index == element ? add(address, stride) : address.plus(index, stride);
    address.assignTo(access);
  }
  element.erase();
}

void TensorLowering::lower(kc::ElementOp element) {
  if (flatId && isAtPosition(element))
    return replaceTerm(element,
                       [&](const Address &rest, int64_t bits) { return rest.plus(flatId, bits); });

  // As a term of its own, a coordinate along a row shows that neighbours lie together.
  Builder b(element);
  Value last = element.getCoordinates().back();
  bool hasRows = hasUnitStride(element.getTensor(), element.getCoordinates().size() - 1);
  Value offset = offsetOf(b, element, b.getIntegerType(specialization.isSmall ? 32 : 64), !hasRows);
  Value low = b.resize(offset, b.getI32Type());
  Value high = specialization.isSmall ? Value() : b.resize(b.shr(offset, 32), b.getI32Type());
  // A span has at most 2^56 bits, so one of larger elements never has a high word.
  constexpr int64_t kMaxBitsWithHighWord = 1 << 24;
  replaceTerm(element, [&](Address address, int64_t bits) {
    address = address.plus(low, bits);
    if (high && bits <= kMaxBitsWithHighWord)
      address = address.plus(high, bits << 32);
    return hasRows ? address.plus(last, bits) : address;
  });
}

/// `word` is the low word of a stride.
unsigned dimensionOf(kc::ShapeOp word) { return (word.getPart() - ShapeWords::stride(0)) / 2; }

/// The stride that `word` reads, as a constant or from the sizes where the form allows.
Value TensorLowering::strideOf(Builder &b, kc::ShapeOp word) const {
  Value tensor = word.getTensor();
  if (hasUnitStride(tensor, dimensionOf(word)))
    return b.i32(1);
  ArrayRef<Dimension> inner = shapeOf(tensor).drop_front(dimensionOf(word) + 1);
  if (formOf(tensor) != TensorForm::Dense || (inner.size() > 1 && !specialization.isSmall))
    return word;
  Value product = b.i32(1);
  for (const Dimension &dimension : inner)
    product = b.mul(product, sizeOf(b, kernel, dimension));
  return product;
}

/// The front end starts at the matrix's first element, and gives the low words of both strides.
///
/// A step of 1 is dropped, which leaves the operation of a buffer. An index cannot be negative, so
/// where a stride may be, `start` moves to the start of a small tensor's span, and `origin` leads
/// back. In a large tensor it moves to the matrix's lowest element, and lower-tiles works out the
/// origin in 64 bits. For that it finds the high word of a stride beside the low one.
template <typename Op>
void TensorLowering::lowerTransfer(Op op) {
  if (!op.getStep())
    return;
  auto stride = op.getStride().template getDefiningOp<kc::ShapeOp>();
  auto step = op.getStep().template getDefiningOp<kc::ShapeOp>();
  Value tensor = step.getTensor();
  Builder b(op);
  if (formOf(tensor) != TensorForm::Any) {
    op.getStrideMutable().assign(strideOf(b, stride));
    op.getStepMutable().assign(strideOf(b, step));
    if (constantOf(op.getStep()) == 1)
      op->eraseOperands(op->getNumOperands() - 2, 2);
    return;
  }

  auto start = op.getStart().template getDefiningOp<kc::AddressOp>();
  auto first = start.getIndices().front().template getDefiningOp<kc::ElementOp>();
  Address address{tensor};
  if (specialization.isSmall) {
    op.getOriginMutable().assign(offsetOf(b, first, b.getI32Type(), /*withLast=*/true));
  } else {
    Values lowest = first.getCoordinates();
    auto moveAlong = [&](kc::ShapeOp word, Value size) {
      Value high = read(b, tensor, word.getPart() + 1, b.getI32Type());
      Value isNegative = b.compare(arith::CmpIPredicate::slt, high, b.i32(0));
      Value &coordinate = lowest[dimensionOf(word)];
      coordinate = b.add(coordinate, b.select(isNegative, b.sub(size, b.i32(1)), b.i32(0)));
    };
    moveAlong(stride, op.getRows());
    moveAlong(step, op.getColumns());
    address = address.plus(b.make<kc::ElementOp>(b.getI32Type(), tensor, lowest),
                           start.getStrides().front());
  }
  op.getStartMutable().assign(pointerTo(b, start.getPointee(), address));
}

/// A work-item's position is inside every tensor that shares the dimension.
void TensorLowering::dropChecksOfPositions() {
  ArrayRef<Dimension> shape = signature.parameters[*gridTensor].shape;
  for (kc::IdOp id : collect<kc::IdOp>(kernel))
    if (id.getKind() == IdKind::global_id && id.getDim() < shape.size() &&
        (id.getDim() < 2 || shape.size() == 3))
      replace(id, Builder(id)
                      .make<kc::PositionOp>(id.getType(), uint32_t(shape.size() - 1 - id.getDim()))
                      .getResult());
  for (kc::InBoundsOp check : collect<kc::InBoundsOp>(kernel)) {
    auto position = check.getIndex().getDefiningOp<kc::PositionOp>();
    if (!position || check.getIsSigned())
      continue;
    const Dimension &dimension = shape[position.getDimension()];
    auto size = check.getLength().getDefiningOp<kc::ShapeOp>();
    if (size ? size.getPart() < shapeOf(size.getTensor()).size() &&
                   shapeOf(size.getTensor())[size.getPart()] == dimension
             : dimension.name.empty() && constantOf(check.getLength()) >= dimension.size)
      replace(check, Builder(check).boolean(true));
  }
}

void TensorLowering::run() {
  if (gridTensor)
    dropChecksOfPositions();
  if (shouldFlatten()) {
    flatId = Builder::atStartOf(kernel.getBody()).id(IdKind::global_id);
    LayoutBuilder words(kernel);
    words.layout.isFlat = true;
    words.commit();
  }
  kernel.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<kc::TileLoadOp, kc::TileStoreOp>(
        [&](auto transfer) { lowerTransfer(transfer); });
  });
  for (kc::ElementOp element : collect<kc::ElementOp>(kernel))
    lower(element);
  if (gridTensor)
    lowerPositions();
}

} // namespace

LogicalResult lowerTensors(ModuleOp module) {
  if (hasTensors(signatureOf(kernelOf(module))))
    TensorLowering(module).run();
  return success();
}

} // namespace kernelc
