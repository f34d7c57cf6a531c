// The meaning of the tile operations, as plainly as it can be written: every matrix is a row-major
// array in shared memory, and the work-items take its elements in turn between two barriers. It
// shares no layout or schedule with lib/Transforms/Tiles, and the checker sees every access.

#include "ExpandTiles.h"

#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Tiles.h"

using namespace mlir;

namespace kernelc::interpreter {
namespace {

struct Array {
  Value memory;
  Type element;
  unsigned rows = 0, columns = 0;
  /// The elements from one row to the next, and from one column to the next.
  unsigned stride = 0, step = 0;

  /// A vector's side of 1 serves every row or column.
  Address at(Value row, Value column) const {
    int64_t bits = laneBits(element);
    Address address = rows != 1 ? Address{memory}.plus(row, stride * bits) : Address{memory};
    return columns != 1 ? address.plus(column, step * bits) : address;
  }
  Array transposed() const { return {memory, element, columns, rows, step, stride}; }
};

class Expander {
public:
  explicit Expander(kc::KernelOp kernel) : b(kernel) {
    for (uint32_t side : signatureOf(kernel).group.value_or(std::array<uint32_t, 3>{1, 1, 1}))
      size *= side;
  }

  void declare(kc::MatrixOp op) {
    b = Builder(op);
    MatrixType type(op);
    uint64_t bytes = type.rows * type.columns * laneBits(type.element) / 8;
    arrays[op] = {b.alloc(kc::Space::shared, bytes, nameOf(op)),
                  type.element,
                  type.rows,
                  type.columns,
                  type.columns,
                  1};
  }

  void read(kc::TileElementOp op) {
    b = Builder(op);
    Array array = arrayOf(op.getTile());
    Address from = array.at(op.getRow(), op.getColumn());
    from.guard = isInsideTile(b, op);
    op.replaceAllUsesWith(b.load(array.element, from));
    op.erase();
  }

  void expand(Operation *op) {
    b = Builder(op);
    Array array = arrayOf(op->getOperand(0));
    unsigned count = array.rows * array.columns;
    // A product may add to its own left operand, which it must read as it was.
    if (auto product = dyn_cast<kc::TileMmaOp>(op);
        product && product.getLeft() == product.getSums())
      product.getLeftMutable().assign(copyOf(product.getLeft()));
    b.make<kc::BarrierOp>();
    b.forRange(b.i32(0), b.i32(llvm::divideCeil(count, size)), {}, [&](Value turn, ValueRange) {
      Value index = b.add(b.mul(turn, b.i32(size)), b.id(kc::IdKind::local_index));
      b.ifThen(b.ult(index, b.i32(count)), [&] {
        expandElement(op, array, b.div(index, array.columns), b.rem(index, array.columns));
      });
      return Values();
    });
    b.make<kc::BarrierOp>();
    op->erase();
  }

private:
  Array arrayOf(Value matrix) const {
    const Array &array = arrays.at(declarationOf(matrix));
    return isTransposed(matrix) ? array.transposed() : array;
  }

  Value copyOf(Value matrix) {
    Builder here = b;
    Value copy = declareMatrix(here, matrix.getType());
    kc::TileMapOp map = copyMatrix(here, matrix, copy);
    declare(copy.getDefiningOp<kc::MatrixOp>());
    expand(map);
    b = here;
    return copy;
  }

  /// As Window::at. An element of a tensor is named by its coordinates, as `x[r, c]` is.
  template <typename Op>
  Address inMemory(Op op, Value down, Value across) {
    Window window(op);
    if (!op.getStep())
      return window.at(b, down, across);
    Value tensor = window.start.memory;
    Values coordinates =
        window.start.indices.front().getDefiningOp<kc::ElementOp>().getCoordinates();
    auto moveAlong = [&](Value stride, Value distance) {
      unsigned part = stride.getDefiningOp<kc::ShapeOp>().getPart();
      Value &coordinate = coordinates[(part - ShapeWords::stride(0)) / 2];
      coordinate = b.add(coordinate, distance);
    };
    moveAlong(op.getStride(), b.add(window.row, down));
    moveAlong(op.getStep(), b.add(window.column, across));
    Address address = Address{tensor}.plus(
        b.make<kc::ElementOp>(b.getI32Type(), tensor, coordinates), laneBits(window.element));
    address.guard = b.both(b.ult(down, window.rowsLeft(b)), b.ult(across, window.columnsLeft(b)));
    return address;
  }

  void expandElement(Operation *op, const Array &array, Value row, Value column) {
    Address own = array.at(row, column);
    // The edges are branches, since the checker reports an access whose guard is false.
    if (auto load = dyn_cast<kc::TileLoadOp>(op)) {
      Address from = inMemory(load, row, column);
      b.store(b.zero(array.element), own);
      b.ifThen(from.guard, [&] {
        b.store(convertElement(b, b.load(Window(op).element, from), array.element), own);
      });
    } else if (auto store = dyn_cast<kc::TileStoreOp>(op)) {
      Address to = inMemory(store, row, column);
      b.ifThen(to.guard, [&] { putElement(b, b.load(array.element, own), to, store.getAdds()); });
    } else if (auto product = dyn_cast<kc::TileMmaOp>(op)) {
      b.store(addProducts(product, b.load(array.element, own), row, column), own);
    } else if (auto reduction = dyn_cast<kc::TileReduceOp>(op)) {
      b.store(reduce(reduction, b.load(array.element, own), b.add(row, column)), own);
    } else {
      inlineElement(b, cast<kc::TileMapOp>(op), row, column,
                    [&](Value matrix) { return arrayOf(matrix).at(row, column); });
    }
  }

  Value reduce(kc::TileReduceOp op, Value first, Value line) {
    Array source = arrayOf(op.getSource());
    if (op.getVector().getType().getRows() == 1)
      source = source.transposed();
    auto combine = [&](Value x, Value y) {
      return combineValues(b, op.getKind(), x, y, op.getMode());
    };
    unsigned block = 1U << llvm::countr_zero(source.columns);
    Values terms;
    for (unsigned column = 0; column < source.columns; ++column) {
      Value term = b.load(source.element, source.at(line, b.i32(column)));
      if (column < block)
        terms.push_back(term);
      else
        terms[column % block] = combine(terms[column % block], term);
    }
    for (unsigned half = block / 2; half > 0; half /= 2)
      for (unsigned index = 0; index < half; ++index)
        terms[index] = combine(terms[index], terms[index + half]);
    return combine(first, terms.front());
  }

  Value addProducts(kc::TileMmaOp op, Value first, Value row, Value column) {
    Type type = first.getType();
    auto factor = [&](Value tile, Value line, Value k) {
      Array array = arrayOf(tile);
      Value value = b.load(array.element, array.at(line, k));
      return type.isF32() ? convertElement(b, value, type)
                          : b.resize(value, type, /*isSigned=*/true);
    };
    auto step = [&](Value k, ValueRange sum) {
      Value x = factor(op.getLeft(), row, k);
      Value y = factor(op.getRight(), column, k);
      if (!type.isF32())
        return Values{b.add(sum.front(), b.mul(x, y))};
      Value product = b.math(kc::MathKind::mul, {x, y}, op.getMode());
      return Values{b.math(kc::MathKind::add, {product, sum.front()}, op.getMode())};
    };
    return b.forRange(b.i32(0), b.i32(op.getRight().getType().getColumns()), first, step).front();
  }

  Builder b;
  unsigned size = 1;
  DenseMap<Value, Array> arrays;
};

} // namespace

void expandTiles(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  auto matrices = llvm::to_vector(kernel.getBody()->getOps<kc::MatrixOp>());
  if (matrices.empty())
    return;
  Expander expander(kernel);
  for (kc::MatrixOp matrix : matrices)
    expander.declare(matrix);
  kernel.walk([&](kc::TileElementOp op) { expander.read(op); });
  kernel.walk([&](Operation *op) {
    if (isTileOperation(op))
      expander.expand(op);
  });
  kernel.walk([](kc::TileTransposeOp op) { op.erase(); });
  kernel.walk([](Operation *op) {
    if (isa<kc::MatrixOp, kc::AddressOp>(op))
      op->erase();
  });
}

} // namespace kernelc::interpreter
