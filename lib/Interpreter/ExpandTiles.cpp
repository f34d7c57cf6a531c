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

  Address at(Value row, Value column) const {
    int64_t bits = laneBits(element);
    return Address{memory}.plus(row, columns * bits).plus(column, bits);
  }
};

class Expander {
public:
  explicit Expander(kc::KernelOp kernel) : b(kernel) {
    for (uint32_t side : signatureOf(kernel).group.value_or(std::array<uint32_t, 3>{1, 1, 1}))
      size *= side;
  }

  void declare(kc::MatrixOp op) {
    b = Builder(op);
    llvm::TypeSwitch<Type>(op.getType()).Case<kc::TileType, kc::AccumulatorType>([&](auto type) {
      uint64_t bytes = type.getRows() * type.getColumns() * laneBits(type.getElement()) / 8;
      arrays[op] = {b.alloc(kc::Space::shared, bytes, nameOf(op)), type.getElement(),
                    type.getRows(), type.getColumns()};
    });
  }

  void expand(Operation *op) {
    b = Builder(op);
    Array array = arrays.at(op->getOperand(0));
    unsigned count = array.rows * array.columns;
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
      b.ifThen(to.guard, [&] { b.store(b.load(array.element, own), to); });
    } else if (auto product = dyn_cast<kc::TileMmaOp>(op)) {
      b.store(addProducts(product, b.load(array.element, own), row, column), own);
    } else {
      inlineElement(b, cast<kc::TileMapOp>(op), row, column,
                    [&](Value accumulator) { return arrays.at(accumulator).at(row, column); });
    }
  }

  Value addProducts(kc::TileMmaOp op, Value first, Value row, Value column) {
    Type type = first.getType();
    auto factor = [&](Value tile, Value line, Value k) {
      const Array &array = arrays.at(tile);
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
    return b.forRange(b.i32(0), b.i32(op.getLeft().getType().getColumns()), first, step).front();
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
  kernel.walk([&](Operation *op) {
    if (isTileOperation(op))
      expander.expand(op);
  });
  kernel.walk([](Operation *op) {
    if (isa<kc::MatrixOp, kc::AddressOp>(op))
      op->erase();
  });
}

} // namespace kernelc::interpreter
