// Tiles on a processor, laid out as a BLAS packs its operands. A tile is converted to words as it
// is loaded, and transposed into panels: for each column, two SIMD registers' worth of rows side by
// side. A product then holds a block of sums in registers, and at each step adds a few broadcast
// words times two vectors. Accumulators are row-major.
//
// A word is an f32, or two i8 widened to 16 bits, which SIMD units multiply and add in one step.
// The first work-item does all the work, except that maps are shared out, so that they are widened.

#include "SimdTiles.h"

#include "Tiles/Transfer.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

struct Panels {
  Value memory;
  Type element;
  unsigned rows = 0;
  /// In words.
  unsigned depth = 0;
  /// The rows of one panel.
  unsigned width = 0;

  unsigned perWord() const { return element.isInteger() ? 2 : 1; }
  Address at(Builder &b, Value row, Value k) const {
    return Address{memory}
        .plus(b.div(row, width), depth * width * 32)
        .plus(k, width * 32)
        .plus(b.rem(row, width), 32);
  }
};

struct Sums {
  Value memory;
  Type element;
  unsigned rows = 0, columns = 0;

  Address at(Value row, Value column) const {
    return Address{memory}.plus(row, columns * laneBits(element)).plus(column, laneBits(element));
  }
};

/// Swaps ever larger blocks across the diagonal.
void transpose(Builder &b, MutableArrayRef<Value> rows) {
  int32_t count = int32_t(rows.size());
  for (int32_t block = 1; block < count; block *= 2) {
    SmallVector<int32_t> upper, lower;
    for (int32_t lane = 0; lane < count; ++lane) {
      upper.push_back((lane & block) != 0 ? count + lane - block : lane);
      lower.push_back(upper.back() + block);
    }
    for (int32_t row = 0; row < count; ++row)
      if ((row & block) == 0)
        std::tie(rows[row], rows[row + block]) =
            std::pair(b.shuffle(rows[row], rows[row + block], upper),
                      b.shuffle(rows[row], rows[row + block], lower));
  }
}

class SimdLowering {
public:
  explicit SimdLowering(const Group &group)
      : b(group.kernel), size(group.size),
        lanes(std::max(group.capabilities.limits.simdBytes / 4, 2U)) {}

  void declare(kc::MatrixOp op) {
    b = Builder(op);
    if (auto type = dyn_cast<kc::TileType>(op.getType())) {
      Panels &tile = tiles[op] = {.element = type.getElement(), .rows = type.getRows()};
      tile.depth = type.getColumns() / tile.perWord();
      tile.width = std::min(2 * lanes, tile.rows);
      tile.memory = b.alloc(kc::Space::shared, tile.rows * tile.depth * 4, nameOf(op));
      return;
    }
    auto type = cast<kc::AccumulatorType>(op.getType());
    unsigned bytes = type.getRows() * type.getColumns() * laneBits(type.getElement()) / 8;
    accumulators[op] = {b.alloc(kc::Space::shared, bytes, nameOf(op)), type.getElement(),
                        type.getRows(), type.getColumns()};
  }

  void lower(Operation *op) {
    b = Builder(op);
    b.make<kc::BarrierOp>();
    if (auto each = dyn_cast<kc::TileMapOp>(op)) {
      map(each);
    } else {
      b.ifThen(b.eq(b.id(kc::IdKind::local_index), b.i32(0)), [&] {
        if (auto product = dyn_cast<kc::TileMmaOp>(op))
          multiply(product);
        else if (isa<kc::TileLoadOp>(op))
          load(tiles.at(op->getOperand(0)), Transfer(b, op));
        else
          store(accumulators.at(op->getOperand(0)), Transfer(b, op));
      });
      b.make<kc::BarrierOp>();
    }
    op->erase();
  }

private:
  /// Calls `body` with each multiple of `step` below `end`.
  void forEach(unsigned end, unsigned step, function_ref<void(Value)> body) {
    repeat(b, b.i32(end / step), [&](Value index) { body(b.mul(index, b.i32(step))); });
  }

  /// Elements from memory as the words of `tile`.
  Value toWords(const Panels &tile, Value elements) {
    if (!tile.element.isInteger())
      return convertElement(b, convertElement(b, elements, tile.element), b.getF32Type());
    return b.bitcast(b.resize(elements, b.getI16Type(), /*isSigned=*/true),
                     vectorOf(b.getI32Type(), laneCount(elements.getType()) / 2));
  }

  /// `side` by `side` words of a tile, from (`row`, `k`) on. The first element is in `column`.
  struct Square {
    Value row, k, column;
    unsigned side;
  };

  /// The square's columns, from a matrix that has all of it and whose rows lie together.
  Values readRows(const Panels &tile, const Transfer &window, const Square &at) {
    Values rows;
    for (unsigned down = 0; down < at.side; ++down) {
      Address from = window.at(b, b.add(at.row, b.i32(down)), at.column);
      from.guard = {};
      rows.push_back(
          toWords(tile, b.load(vectorOf(window.element, at.side * tile.perWord()), from)));
    }
    transpose(b, rows);
    return rows;
  }

  /// The same from a matrix whose columns lie together, as a panel's do.
  Values readColumns(const Panels &tile, const Transfer &window, const Square &at) {
    auto read = [&](unsigned across) {
      Address from = window.at(b, at.row, b.add(at.column, b.i32(across)));
      from.guard = {};
      return b.load(vectorOf(window.element, at.side), from);
    };
    SmallVector<int32_t> pairs;
    for (int32_t lane = 0; lane < int32_t(at.side); ++lane)
      pairs.append({lane, lane + int32_t(at.side)});
    Values columns;
    for (unsigned word = 0; word < at.side; ++word) {
      Value elements = read(word * tile.perWord());
      if (tile.perWord() == 2)
        elements = b.shuffle(elements, read(2 * word + 1), pairs);
      columns.push_back(toWords(tile, elements));
    }
    return columns;
  }

  void loadSquare(const Panels &tile, const Transfer &window, Value row, Value k, unsigned side) {
    Square square{row, k, b.mul(k, b.i32(tile.perWord())), side};
    auto whole = [&] {
      Values columns =
          window.step ? readColumns(tile, window, square) : readRows(tile, window, square);
      for (auto [index, words] : llvm::enumerate(columns))
        b.store(words, tile.at(b, row, k).plus(index * tile.width * 32));
    };
    auto byElements = [&] {
      forEach(side * side, 1, [&](Value index) {
        Value down = b.add(row, b.rem(index, side));
        Value step = b.add(k, b.div(index, side));
        Values elements;
        for (unsigned part = 0; part < tile.perWord(); ++part)
          elements.push_back(
              b.load(window.element,
                     window.at(b, down, b.add(b.mul(step, b.i32(tile.perWord())), b.i32(part)))));
        b.store(toWords(tile, b.build(elements)), tile.at(b, down, step));
      });
    };
    if (window.step && !window.isTransposed())
      return byElements();
    Address last = window.at(b, b.add(row, b.i32(side - 1)),
                             b.add(square.column, b.i32(side * tile.perWord() - 1)));
    ifOrElse(b, last.guard, whole, byElements);
  }

  /// The inner loop goes the way that memory does.
  void load(const Panels &tile, const Transfer &window) {
    unsigned side = std::min({lanes, 8U, tile.depth});
    if (window.isTransposed())
      return forEach(tile.depth, side, [&](Value k) {
        forEach(tile.rows, side, [&](Value row) { loadSquare(tile, window, row, k, side); });
      });
    forEach(tile.rows, side, [&](Value row) {
      forEach(tile.depth, side, [&](Value k) { loadSquare(tile, window, row, k, side); });
    });
  }

  void multiply(kc::TileMmaOp op) {
    constexpr unsigned kStepsPerTrip = 4;
    const Panels &left = tiles.at(op.getLeft());
    const Panels &right = tiles.at(op.getRight());
    const Sums &sums = accumulators.at(op.getSums());
    // Eight chains hide the latency of two multiply-add units. Wide registers come in larger sets.
    unsigned blockRows = lanes >= 16 ? 8 : 4;
    unsigned width = std::min(lanes, right.width);
    unsigned vectors = right.width / width;
    Type type = vectorOf(sums.element, width);

    auto addStep = [&](Values &totals, const Address &words, const Address &panel) {
      for (auto [index, total] : llvm::enumerate(totals)) {
        Value x = b.splat(b.load(sums.element, words.plus(index / vectors * 32)), width);
        Value y = b.load(type, panel.plus(index % vectors * width * 32));
        total = sums.element.isF32() ? b.math(kc::MathKind::mul_add, {x, y, total}, op.getMode())
                                     : b.add(total, b.math(kc::MathKind::dot2_s, {x, y}));
      }
    };
    forEach(right.rows, right.width, [&](Value column) {
      forEach(left.rows, blockRows, [&](Value row) {
        SmallVector<Address> places;
        for (unsigned index = 0; index < blockRows * vectors; ++index)
          places.push_back(
              sums.at(row, column)
                  .plus((index / vectors * sums.columns + index % vectors * width) * 32));
        Values totals = llvm::map_to_vector<4>(places, [&](auto &at) { return b.load(type, at); });
        totals = b.forRange(b.i32(0), b.i32(left.depth / kStepsPerTrip), totals,
                            [&](Value trip, ValueRange carried) {
                              Values next = carried;
                              Value k = b.mul(trip, b.i32(kStepsPerTrip));
                              for (unsigned step = 0; step < kStepsPerTrip; ++step)
                                addStep(next, left.at(b, row, k).plus(step * left.width * 32),
                                        right.at(b, column, k).plus(step * right.width * 32));
                              return next;
                            });
        for (auto [total, at] : llvm::zip(totals, places))
          b.store(total, at);
      });
    });
  }

  void store(const Sums &sums, const Transfer &window) {
    auto atMost = [&](Value count, unsigned limit) {
      return b.math(kc::MathKind::min_u, {count, b.i32(limit)});
    };
    Value columns = atMost(window.columnsLeft(b), sums.columns);
    repeat(b, atMost(window.rowsLeft(b), sums.rows), [&](Value row) {
      auto move = [&](Value column, unsigned count) {
        Address to = window.at(b, row, column);
        to.guard = {};
        b.store(b.load(vectorOf(sums.element, count), sums.at(row, column)), to);
      };
      if (window.step)
        return repeat(b, columns, [&](Value column) { move(column, 1); });
      repeat(b, b.div(columns, kMinTileSide),
             [&](Value index) { move(b.mul(index, b.i32(kMinTileSide)), kMinTileSide); });
      Value rest = b.rem(columns, kMinTileSide);
      repeat(b, rest, [&](Value index) { move(b.add(b.sub(columns, rest), index), 1); });
    });
  }

  /// The barrier keeps the loop over work-items innermost, so that memory is walked in order.
  void map(kc::TileMapOp op) {
    const Sums &shape = accumulators.at(op.getOperand(0));
    forEach(shape.rows * shape.columns, size, [&](Value first) {
      Value item = b.id(kc::IdKind::local_index);
      Value row = b.add(b.div(first, shape.columns), b.div(item, shape.columns));
      Value column = b.add(b.rem(first, shape.columns), b.rem(item, shape.columns));
      inlineElement(b, op, row, column, [&](Value accumulator) {
        const Sums &sums = accumulators.at(accumulator);
        return sums.at(b.i32(0), first).plus(item, laneBits(sums.element));
      });
      b.make<kc::BarrierOp>();
    });
  }

  Builder b;
  unsigned size;
  /// Words in a SIMD register.
  unsigned lanes;
  DenseMap<Value, Panels> tiles;
  DenseMap<Value, Sums> accumulators;
};

} // namespace

void lowerTilesToSimd(const Group &group) {
  SimdLowering lowering(group);
  kc::KernelOp kernel = group.kernel;
  for (kc::MatrixOp matrix : llvm::to_vector(kernel.getBody()->getOps<kc::MatrixOp>()))
    lowering.declare(matrix);
  kernel.walk([&](Operation *op) {
    op->removeAttr(kStagesAttr);
    if (isTileOperation(op))
      lowering.lower(op);
  });
}

} // namespace kernelc::tiles
