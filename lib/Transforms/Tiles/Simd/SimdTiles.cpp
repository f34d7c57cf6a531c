// Tiles on a processor, laid out as a BLAS packs its operands. A tile is converted to words as it
// is loaded, and transposed into panels: for each column, two SIMD registers' worth of rows side by
// side. A product then holds a block of sums in registers, and at each step adds a few broadcast
// words times two vectors. Accumulators are row-major.
//
// A tile has panels for each name by which a product reads it, and a row-major copy if a map
// reaches it. An accumulator is packed into panels just before a product reads it.
//
// A word is an f32, or two i8 widened to 16 bits, which SIMD units multiply and add in one step.
// The first work-item does all the work, except that maps are shared out, so that they are widened.

#include "SimdTiles.h"

#include "Common/Regions.h"
#include "Groups/Combiner.h"
#include "Tiles/Exchange.h"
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

/// A row-major matrix, or its transpose.
struct Array {
  Value memory;
  MatrixType type;
  bool isTransposed = false;

  /// A vector's side of 1 serves every row or column.
  Address at(Value row, Value column) const {
    if (isTransposed)
      std::swap(row, column);
    unsigned bits = laneBits(type.element);
    Address address =
        type.rows != 1 ? Address{memory}.plus(row, type.columns * bits) : Address{memory};
    return type.columns != 1 ? address.plus(column, bits) : address;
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
    MatrixType type(op);
    SmallVector<Operation *> users = usersOfMatrix(op);
    if (!isTile(op) || llvm::any_of(users, llvm::IsaPred<kc::TileMapOp, kc::TileElementOp>)) {
      unsigned bytes = type.rows * type.columns * laneBits(type.element) / 8;
      arrays.try_emplace(op, Array{b.alloc(kc::Space::shared, bytes, nameOf(op)), type});
    }
    for (Operation *user : users)
      if (isa<kc::TileMmaOp>(user))
        for (Value name : user->getOperands().drop_front())
          if (declarationOf(name) == op && !tiles.contains(name))
            declarePanels(name);
  }

  void read(kc::TileElementOp op) {
    b = Builder(op);
    Address from = arrayOf(op.getTile()).at(op.getRow(), op.getColumn());
    from.guard = isInsideTile(b, op);
    replace(op, b.load(op.getType(), from));
  }

  void lower(Operation *op) {
    b = Builder(op);
    b.make<kc::BarrierOp>();
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](kc::TileMapOp each) { map(each); })
        .Case([&](kc::TileLoadOp transfer) { load(transfer); })
        .Case([&](kc::TileMmaOp product) { once([&] { multiply(product); }); })
        .Case([&](kc::TileReduceOp reduction) { once([&] { reduce(reduction); }); })
        .Case([&](kc::TileStoreOp transfer) { once([&] { store(transfer); }); });
    op->erase();
  }

private:
  void declarePanels(Value name) {
    MatrixType type(name);
    Panels &tile = tiles[name] = {.element = type.element, .rows = type.rows};
    tile.depth = type.columns / tile.perWord();
    // A product takes only a few words of a left operand at each step. In a narrow panel, those of
    // its next steps follow closely.
    bool isRight = llvm::any_of(name.getUses(), [](OpOperand &use) {
      auto product = dyn_cast<kc::TileMmaOp>(use.getOwner());
      return product && &use == &product.getRightMutable();
    });
    tile.width = std::min(isRight ? 2 * lanes : std::max(lanes, 4U), evenPartOf(tile.rows));
    tile.memory =
        b.alloc(kc::Space::shared, tile.rows * tile.depth * 4, nameOf(declarationOf(name)));
  }

  Array arrayOf(Value matrix) const {
    Array array = arrays.at(declarationOf(matrix));
    array.isTransposed = isTransposed(matrix);
    return array;
  }

  void once(function_ref<void()> body) {
    b.ifThen(b.eq(b.id(kc::IdKind::local_index), b.i32(0)), body);
    b.make<kc::BarrierOp>();
  }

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
    // A tile may have many more rows than the matrix, and those are only cleared.
    auto byElements = [&] {
      Type word = tile.element.isInteger() ? Type(b.getI32Type()) : b.getF32Type();
      forEach(side, 1, [&](Value step) {
        b.store(b.zero(vectorOf(word, side)), tile.at(b, row, b.add(k, step)));
      });
      Value end = b.math(kc::MathKind::min_u, {window.rowsLeft(b), b.add(row, b.i32(side))});
      Value rows = b.sub(b.math(kc::MathKind::max_u, {end, row}), row);
      repeat(b, b.mul(rows, b.i32(side)), [&](Value index) {
        Value down = b.add(row, b.div(index, side));
        Value step = b.add(k, b.rem(index, side));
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

  /// Packing waits for memory. So the inner loop goes the way that memory does, and squares are as
  /// large as registers allow, which has the most cache lines on their way at once.
  void pack(const Panels &tile, const Transfer &window) {
    unsigned side = std::min(lanes, evenPartOf(tile.depth));
    if (window.isTransposed())
      return forEach(tile.depth, side, [&](Value k) {
        forEach(tile.rows, side, [&](Value row) { loadSquare(tile, window, row, k, side); });
      });
    forEach(tile.rows, side, [&](Value row) {
      forEach(tile.depth, side, [&](Value k) { loadSquare(tile, window, row, k, side); });
    });
  }

  /// Fills the panels that `matrix` has, by either name, from `window`.
  void packAll(Value matrix, const Transfer &window) {
    for (auto &[name, panels] : tiles)
      if (declarationOf(name) == declarationOf(matrix))
        pack(panels, name == matrix ? window : window.transposed(b));
  }

  void packFromArray(Value declared) {
    const Array &array = arrays.at(declared);
    packAll(declared, Transfer(Window(b, array.memory, array.type)));
  }

  void load(kc::TileLoadOp op) {
    Value tile = op.getMatrix();
    if (arrays.contains(declarationOf(tile)))
      forEachElement(MatrixType(tile), [&](Value row, Value column) {
        Transfer window(b, op);
        Value element = b.load(window.element, window.at(b, row, column));
        b.store(convertElement(b, element, MatrixType(tile).element),
                arrayOf(tile).at(row, column));
      });
    once([&] { packAll(tile, Transfer(b, op)); });
  }

  void multiply(kc::TileMmaOp op) {
    constexpr unsigned kStepsPerTrip = 4;
    if (!isTile(op.getLeft()))
      packFromArray(op.getLeft());
    const Panels &left = tiles.at(op.getLeft());
    const Panels &right = tiles.at(op.getRight());
    const Array &sums = arrays.at(op.getSums());
    Type element = sums.type.element;
    // Eight chains hide the latency of two multiply-add units. Wide registers come in larger sets.
    unsigned blockRows = lanes >= 16 ? 8 : 4;
    unsigned width = std::min(lanes, right.width);
    unsigned vectors = right.width / width;
    Type type = vectorOf(element, width);

    // Where the order is free, a block starts from zero, and so need not wait for its earlier sums.
    bool isInOrder = element.isF32() && op.getMode() == kc::Mode::exact;
    auto add = [&](Value x, Value y) {
      return element.isF32() ? b.math(kc::MathKind::add, {x, y}, op.getMode()) : b.add(x, y);
    };
    auto addStep = [&](Values &totals, const Address &words, const Address &panel) {
      for (auto [index, total] : llvm::enumerate(totals)) {
        Value x = b.splat(b.load(element, words.plus(index / vectors * 32)), width);
        Value y = b.load(type, panel.plus(index % vectors * width * 32));
        total = element.isF32() ? b.math(kc::MathKind::mul_add, {x, y, total}, op.getMode())
                                : b.add(total, b.math(kc::MathKind::dot2_s, {x, y}));
      }
    };
    forEach(right.rows, right.width, [&](Value column) {
      forEach(left.rows, blockRows, [&](Value row) {
        SmallVector<Address> places;
        for (unsigned index = 0; index < blockRows * vectors; ++index)
          places.push_back(
              sums.at(row, column)
                  .plus((index / vectors * sums.type.columns + index % vectors * width) * 32));
        Values totals = llvm::map_to_vector<4>(
            places, [&](auto &at) { return isInOrder ? b.load(type, at) : b.zero(type); });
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
          b.store(isInOrder ? total : add(b.load(type, at), total), at);
      });
    });
  }

  /// Vectors run along the rows, so a row ends with folds within one.
  void reduce(kc::TileReduceOp op) {
    const Array &source = arrays.at(op.getSource());
    const Array &vector = arrays.at(op.getVector());
    bool isByRows = vector.type.columns == 1;
    unsigned width = std::min(lanes, kMinTileSide);
    Combiner combiner{op.getKind(), op.getMode()};
    forEach(isByRows ? vector.type.rows : vector.type.columns, isByRows ? 1 : width,
            [&](Value line) {
              Values terms;
              for (unsigned place = 0; place < (isByRows ? source.type.columns : source.type.rows);
                   place += isByRows ? width : 1)
                terms.push_back(b.load(vectorOf(source.type.element, width),
                                       isByRows ? source.at(line, b.i32(place))
                                                : source.at(b.i32(place), line)));
              Value total = foldLine(b, op, terms);
              if (isByRows)
                total = b.extract(combiner.reduceRuns(b, total, width), 0);
              Address own = vector.at(line, line);
              b.store(combiner.apply(b, b.load(total.getType(), own), total), own);
            });
  }

  void store(kc::TileStoreOp op) {
    const Array &sums = arrays.at(op.getMatrix());
    Transfer window(b, op);
    auto atMost = [&](Value count, unsigned limit) {
      return b.math(kc::MathKind::min_u, {count, b.i32(limit)});
    };
    Value columns = atMost(window.columnsLeft(b), sums.type.columns);
    repeat(b, atMost(window.rowsLeft(b), sums.type.rows), [&](Value row) {
      auto move = [&](Value column, unsigned count) {
        Address to = window.at(b, row, column);
        to.guard = {};
        putElement(b, b.load(vectorOf(sums.type.element, count), sums.at(row, column)), to,
                   op.getAdds());
      };
      if (window.step || op.getAdds() || sums.type.columns == 1)
        return repeat(b, columns, [&](Value column) { move(column, 1); });
      repeat(b, b.div(columns, kMinTileSide),
             [&](Value index) { move(b.mul(index, b.i32(kMinTileSide)), kMinTileSide); });
      Value rest = b.rem(columns, kMinTileSide);
      repeat(b, rest, [&](Value index) { move(b.add(b.sub(columns, rest), index), 1); });
    });
  }

  /// The work-items take a block of elements at a time. The barrier keeps the loop over them
  /// innermost, so that memory is walked in order.
  void forEachElement(const MatrixType &shape, function_ref<void(Value, Value)> body) {
    unsigned width = std::min(size, evenPartOf(shape.columns));
    unsigned height = size / width;
    unsigned across = shape.columns / width;
    repeat(b, b.i32(llvm::divideCeil(shape.rows, height) * across), [&](Value block) {
      Value item = b.id(kc::IdKind::local_index);
      Value row = b.add(b.mul(b.div(block, across), b.i32(height)), b.div(item, width));
      Value column = b.add(b.mul(b.rem(block, across), b.i32(width)), b.rem(item, width));
      b.ifThen(shape.rows % height != 0 ? b.ult(row, b.i32(shape.rows)) : Value(),
               [&] { body(row, column); });
      b.make<kc::BarrierOp>();
    });
  }

  void map(kc::TileMapOp op) {
    forEachElement(MatrixType(op.getOperand(0)), [&](Value row, Value column) {
      inlineElement(b, op, row, column,
                    [&](Value matrix) { return arrayOf(matrix).at(row, column); });
    });
    for (Value tile : writtenTilesOf(op))
      once([&] { packFromArray(tile); });
  }

  Builder b;
  unsigned size;
  /// Words in a SIMD register.
  unsigned lanes;
  llvm::MapVector<Value, Panels> tiles;
  DenseMap<Value, Array> arrays;
};

} // namespace

void lowerTilesToSimd(const Group &group) {
  SimdLowering lowering(group);
  kc::KernelOp kernel = group.kernel;
  kernel->setAttr(kFullVectorsAttr, UnitAttr::get(kernel.getContext()));
  for (kc::MatrixOp matrix : llvm::to_vector(kernel.getBody()->getOps<kc::MatrixOp>()))
    lowering.declare(matrix);
  kernel.walk([&](kc::TileElementOp op) { lowering.read(op); });
  kernel.walk([&](Operation *op) {
    op->removeAttr(kStagesAttr);
    if (isTileOperation(op))
      lowering.lower(op);
  });
}

} // namespace kernelc::tiles
