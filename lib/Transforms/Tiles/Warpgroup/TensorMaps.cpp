// The copy engine reaches a matrix through a description that the host makes at launch. So the
// arithmetic that gives the matrix's place and shape is turned back into launch expressions.

#include "TensorMaps.h"

#include "Common/LayoutBuilder.h"
#include "Tiles/TileCopy.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

class ExpressionReader {
public:
  explicit ExpressionReader(LayoutBuilder &words) : words(words) {}

  /// Gives 0, and clears `isValid`, for what no launch expression can say.
  LaunchExpr read(Value value) {
    // Values that are used twice are written out twice.
    constexpr unsigned kMaxOperations = 1000;
    constexpr unsigned kMaxDepth = 64;
    llvm::SaveAndRestore nested(depth, depth + 1);
    Operation *op = value.getDefiningOp();
    if (!op || !(value.getType().isInteger(32) || value.getType().isInteger(1)) ||
        ++operations > kMaxOperations || depth > kMaxDepth)
      return giveUp();
    auto apply = [&](LaunchOp kind) { return applied(kind, op); };
    return llvm::TypeSwitch<Operation *, LaunchExpr>(op)
        .Case([&](arith::ConstantOp) { return constant(int64_t(constantOf(value).value_or(0))); })
        .Case([&](kc::WordOp word) { return LaunchExpr{LaunchOp::Param, word.getIndex()}; })
        .Case([&](kc::LengthOp length) {
          Builder b(op);
          uint32_t parameter = cast<BlockArgument>(length.getBuffer()).getArgNumber();
          return read(words.read(b, {Word::Source::Length, parameter}));
        })
        .Case([&](arith::AddIOp) { return wrapped(apply(LaunchOp::Add)); })
        .Case([&](arith::SubIOp) { return wrapped(apply(LaunchOp::Sub)); })
        .Case([&](arith::MulIOp) { return wrapped(apply(LaunchOp::Mul)); })
        .Case([&](arith::AndIOp) { return apply(LaunchOp::BitAnd); })
        .Case([&](arith::OrIOp) { return apply(LaunchOp::BitOr); })
        .Case([&](arith::XOrIOp) { return apply(LaunchOp::BitXor); })
        .Case([&](arith::SelectOp) { return apply(LaunchOp::Select); })
        .Case([&](arith::ExtUIOp extension) { return read(extension.getIn()); })
        .Case([&](arith::CmpIOp compare) { return readComparison(compare); })
        .Case([&](kc::MathOp math) { return readMath(math); })
        .Default([&](Operation *) { return giveUp(); });
  }

  static LaunchExpr constant(int64_t value) { return {LaunchOp::Const, value}; }

  bool isValid = true;

private:
  LaunchExpr giveUp() {
    isValid = false;
    return constant(0);
  }

  static LaunchExpr wrapped(LaunchExpr exact) {
    return {LaunchOp::BitAnd, 0, {std::move(exact), constant(UINT32_MAX)}};
  }

  LaunchExpr applied(LaunchOp kind, Operation *op) {
    LaunchExpr result{kind};
    for (Value operand : op->getOperands())
      result.operands.push_back(read(operand));
    return result;
  }

  LaunchExpr readComparison(arith::CmpIOp op) {
    // In the order of arith's enumeration. Words are unsigned.
    using enum LaunchOp;
    static constexpr LaunchOp kKinds[] = {Eq,      Ne, Missing, Missing, Missing,
                                          Missing, Lt, Le,      Gt,      Ge};
    LaunchOp kind = kKinds[size_t(op.getPredicate())];
    return kind != Missing ? applied(kind, op) : giveUp();
  }

  LaunchExpr readMath(kc::MathOp op) {
    bool hasSmallCount = constantOf(op.getInputs().back()).value_or(32) < 32;
    switch (op.getKind()) {
    case kc::MathKind::min_u:
      return applied(LaunchOp::Min, op);
    case kc::MathKind::max_u:
      return applied(LaunchOp::Max, op);
    case kc::MathKind::div_u:
      return applied(LaunchOp::Div, op);
    case kc::MathKind::rem_u:
      return applied(LaunchOp::Rem, op);
    case kc::MathKind::shl:
      return hasSmallCount ? wrapped(applied(LaunchOp::Shl, op)) : giveUp();
    case kc::MathKind::shr_u:
      return hasSmallCount ? applied(LaunchOp::Shr, op) : giveUp();
    default:
      return giveUp();
    }
  }

  LayoutBuilder &words;
  unsigned operations = 0;
  unsigned depth = 0;
};

/// The copy engine's coordinates are signed.
constexpr uint32_t kMaxTensorSide = 1 << 30;

/// A movable map starts a tile's height before its buffer, which must still be an address.
uint32_t mostStrideToMove(const Tile &tile) {
  constexpr uint32_t kMaxLeadBytes = 1 << 29;
  return kMaxLeadBytes / tile.rows / (laneBits(tile.element) / 8);
}

} // namespace

std::optional<MappedTransfer> MappedTransfer::add(kc::KernelOp kernel, const Transfer &window,
                                                  const Tile &tile) {
  if (window.element != tile.element || window.step)
    return std::nullopt;
  LayoutBuilder words(kernel);
  auto read = [&](Value value) {
    ExpressionReader reader(words);
    LaunchExpr expression = reader.read(value);
    return reader.isValid ? std::optional(std::move(expression)) : std::nullopt;
  };
  auto constant = ExpressionReader::constant;
  auto sumOfProduct = [&](const LaunchExpr &sum, const LaunchExpr &value, int64_t factor) {
    return LaunchExpr{LaunchOp::Add, 0, {sum, {LaunchOp::Mul, 0, {value, constant(factor)}}}};
  };
  std::optional<LaunchExpr> start = constant(int64_t(window.start.offset));
  for (auto [index, stride] : llvm::zip(window.start.indices, window.start.strides)) {
    std::optional<LaunchExpr> term = read(index);
    start = start && term ? std::optional(sumOfProduct(*start, *term, stride)) : std::nullopt;
  }
  std::optional<LaunchExpr> rows = read(window.rows);
  std::optional<LaunchExpr> columns = read(window.columns);
  std::optional<LaunchExpr> stride = read(window.stride);
  if (!stride) {
    words.commit();
    return std::nullopt;
  }

  MappedTransfer mapped{unsigned(words.layout.tensors.size()), !start || !rows || !columns,
                        !columns};
  int64_t bits = laneBits(tile.element);
  LaunchExpr lead =
      sumOfProduct(constant(columns ? 0 : -bits * tile.columns), *stride, -bits * tile.rows);
  LaunchExpr canMove{LaunchOp::Le, 0, {*stride, constant(mostStrideToMove(tile))}};
  LaunchExpr ownRows{LaunchOp::Select, 0, {canMove, constant(tile.rows), constant(0)}};
  words.layout.tensors.push_back(
      {.parameter = cast<BlockArgument>(window.start.memory).getArgNumber(),
       .elementBytes = uint32_t(bits / 8),
       .box = {tile.rows, tile.chunksPerPanel() * tile.perChunk()},
       .start = mapped.movesRows ? lead : start.value_or(lead),
       .rows = mapped.movesRows ? ownRows : rows.value_or(ownRows),
       .columns = columns.value_or(constant(tile.columns)),
       .stride = *stride,
       .isMovable = mapped.movesRows});
  words.commit();
  return mapped;
}

/// docs/internals/abi.md has the rule by which the launch makes a map.
MapPosition MappedTransfer::locate(Builder &b, ValueFacts &facts, const Transfer &window,
                                   const Tile &tile) const {
  auto atMost = [&](Value count, uint32_t limit) {
    return b.math(kc::MathKind::min_u, {count, b.i32(limit)});
  };
  auto isInRange = [&](Value side) { return b.ult(b.sub(side, b.i32(1)), b.i32(kMaxTensorSide)); };
  Value columns = movesColumns ? b.i32(tile.columns) : window.columns;
  MapPosition at{b.both(b.both(isInRange(columns), b.ule(columns, window.stride)),
                        Pieces(b, facts, window, tile.perChunk()).areAligned()),
                 atMost(window.row, kMaxTensorSide), atMost(window.column, kMaxTensorSide)};
  // The map has only the low word of the stride.
  if (movesRows || window.isWide())
    at.isValid =
        b.both(at.isValid,
               b.ule(window.fullStride,
                     b.like(window.fullStride, movesRows ? mostStrideToMove(tile) : UINT32_MAX)));
  if (!movesRows) {
    at.isValid = b.both(at.isValid, isInRange(window.rows));
    return at;
  }

  auto wide = [&](Value value) { return b.resize(value, b.getI64Type()); };
  auto times = [&](Value value, uint64_t factor) {
    return b.mul(value, b.constant(b.getI64Type(), factor));
  };
  // The map starts a whole tile before the buffer, so it moves as far as its end is from there.
  Value height = atMost(window.rowsLeft(b), tile.rows);
  at.row = b.sub(b.i32(tile.rows), height);
  Value elements = b.mul(wide(b.add(window.row, height)), wide(window.stride));
  if (movesColumns) {
    Value width = atMost(window.columnsLeft(b), tile.columns);
    at.column = b.sub(b.i32(tile.columns), width);
    at.isValid = b.both(at.isValid, b.eq(b.rem(width, tile.perChunk()), b.i32(0)));
    elements = b.add(elements, wide(b.add(window.column, width)));
  }
  Value bits = b.add(times(elements, laneBits(tile.element)),
                     b.constant(b.getI64Type(), window.start.offset));
  for (auto [index, stride] : llvm::zip(window.start.indices, window.start.strides))
    bits = b.add(bits, times(wide(index), stride));
  Value chunks = b.div(bits, kChunkBits);
  at.shift = b.resize(chunks, b.getI32Type());
  at.isValid = b.both(at.isValid, b.ule(chunks, b.like(chunks, INT32_MAX)));
  return at;
}

} // namespace kernelc::tiles
