// The copy engine reads a matrix through a description that the host makes at launch. So the
// arithmetic that gives the matrix's place and shape is turned back into launch expressions.

#include "Common/LayoutBuilder.h"
#include "Producer.h"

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

} // namespace

std::optional<unsigned> addTensorMap(kc::KernelOp kernel, kc::TileLoadOp load, const Tile &tile) {
  Window window(load);
  if (window.element != tile.element || load.getStep())
    return std::nullopt;
  LayoutBuilder words(kernel);
  ExpressionReader reader(words);
  TensorMap map{.parameter = cast<BlockArgument>(window.start.memory).getArgNumber(),
                .elementBytes = laneBits(tile.element) / 8,
                .box = {tile.rows, tile.chunksPerPanel() * tile.perChunk()},
                .start = ExpressionReader::constant(int64_t(window.start.offset)),
                .rows = reader.read(window.rows),
                .columns = reader.read(window.columns),
                .stride = reader.read(window.stride)};
  for (auto [index, stride] : llvm::zip(window.start.indices, window.start.strides))
    map.start = {
        LaunchOp::Add,
        0,
        {map.start, {LaunchOp::Mul, 0, {reader.read(index), ExpressionReader::constant(stride)}}}};
  if (reader.isValid)
    words.layout.tensors.push_back(std::move(map));
  words.commit();
  return reader.isValid ? std::optional(words.layout.tensors.size() - 1) : std::nullopt;
}

} // namespace kernelc::tiles
