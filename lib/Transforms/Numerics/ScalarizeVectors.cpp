// Turns each vector operation into one scalar operation per lane, on targets whose threads are the
// lanes already.
//   arith.addi %a, %b : vector<4xi8>            =>   four arith.addi : i8
//   kc.bitcast %w : i32 to vector<2xbf16>       =>   shifts and truncations
// Needs: memory lowered.
// Leaves: vectors only beside accesses, and beside bitcasts to and from 64 bits.

#include "ValueRewriter.h"
#include "kernelc/IR/Constants.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"

using namespace mlir;

namespace kernelc {
namespace {

class Scalarizer : public ValueRewriter {
public:
  using ValueRewriter::ValueRewriter;

private:
  Shape shapeOf(Type type) const override { return {getElementTypeOrSelf(type), laneCount(type)}; }

  Values split(Value whole) override {
    return llvm::map_to_vector<4>(llvm::seq(laneCount(whole.getType())),
                                  [&](unsigned lane) { return builder.extract(whole, lane); });
  }

  Value join(ValueRange lanes, Type) override { return builder.build(lanes); }

  std::optional<Values> rewrite(Operation *op) override {
    return llvm::TypeSwitch<Operation *, std::optional<Values>>(op)
        .Case<arith::ConstantOp, kc::SplatOp, kc::BuildOp, kc::ExtractOp, kc::InsertOp,
              kc::ShuffleOp, kc::SwizzleOp, kc::MaskOp, kc::BitcastOp>(
            [&](auto known) { return lower(known); })
        .Case([](kc::AccessOpInterface) { return std::nullopt; })
        .Default([&](Operation *) { return partByPart(op); });
  }

  Values lower(arith::ConstantOp op) {
    Type type = getElementTypeOrSelf(op.getType());
    return llvm::map_to_vector<4>(lanesOf(op.getValue()), [&](const APInt &bits) {
      return builder.constant(type, bits.getZExtValue());
    });
  }

  Values lower(kc::SplatOp op) { return Values(laneCount(op.getType()), op.getInput()); }
  Values lower(kc::BuildOp op) { return op.getLanes(); }

  /// `lanes[index]`, or `otherwise` if there is no such lane.
  Value choose(ValueRange lanes, Value index, Value otherwise) {
    for (auto [position, lane] : llvm::enumerate(lanes))
      if (llvm::isUIntN(laneBits(index.getType()), position))
        otherwise =
            builder.select(builder.eq(index, builder.like(index, position)), lane, otherwise);
    return otherwise;
  }

  Values lower(kc::ExtractOp op) {
    Values lanes = partsOf(op.getVector());
    Value index = builder.rem(op.getIndex(), lanes.size());
    if (std::optional<uint64_t> known = constantOf(index))
      return {lanes[*known]};
    return {choose(ValueRange(lanes).drop_back(), index, lanes.back())};
  }

  Values lower(kc::InsertOp op) {
    Values lanes = partsOf(op.getVector());
    Value index = builder.rem(op.getIndex(), lanes.size());
    for (auto [position, lane] : llvm::enumerate(lanes))
      lane = builder.select(builder.eq(index, builder.i32(position)), op.getValue(), lane);
    return lanes;
  }

  Values lower(kc::ShuffleOp op) {
    Values lanes = partsOf(op.getFirst());
    lanes.append(partsOf(op.getSecond()));
    return llvm::map_to_vector<4>(op.getLanes(), [&](int32_t lane) { return lanes[lane]; });
  }

  Values lower(kc::SwizzleOp op) {
    Values lanes = partsOf(op.getVector());
    Value zero = builder.zero(lanes.front().getType());
    return llvm::map_to_vector<4>(partsOf(op.getIndices()),
                                  [&](Value index) { return choose(lanes, index, zero); });
  }

  Values lower(kc::MaskOp op) {
    bool all = op.getKind() == kc::MaskKind::all;
    Value result = builder.constant(op.getType(), all ? 1 : 0);
    Values lanes = partsOf(op.getInput());
    for (auto [position, lane] : llvm::enumerate(lanes)) {
      if (op.getKind() == kc::MaskKind::bits)
        lane = builder.select(lane, builder.i32(uint64_t(1) << position), builder.i32(0));
      result = all ? builder.bitAnd(result, lane) : builder.bitOr(result, lane);
    }
    return {result};
  }

  /// Lanes of 64 bits go through a pair of words, which needs no 64-bit arithmetic.
  Values lower(kc::BitcastOp op) {
    Values lanes = partsOf(op.getInput());
    Type type = getElementTypeOrSelf(op.getType());
    unsigned from = laneBits(op.getInput().getType());
    unsigned to = laneBits(type);
    if (from != to) {
      Values pieces;
      for (Value lane : lanes)
        pieces.append(from == 64 ? split(builder.bitcast(lane, vectorOf(builder.getI32Type(), 2)))
                                 : Values{builder.bitcast(lane, bitsType(lane.getType()))});
      lanes = regroup(pieces, builder.getIntegerType(std::min(to, 32U)));
    }
    size_t step = from != to && to == 64 ? 2 : 1;
    Values result;
    for (size_t first = 0; first < lanes.size(); first += step)
      result.push_back(builder.bitcast(builder.build(ArrayRef(lanes).slice(first, step)), type));
    return result;
  }

  /// The same bits as `pieces`, in integers of `type`.
  Values regroup(ArrayRef<Value> pieces, Type type) {
    unsigned from = laneBits(pieces.front().getType());
    unsigned to = laneBits(type);
    Values result;
    if (from < to) {
      for (size_t first = 0; first < pieces.size(); first += to / from)
        result.push_back(pack(pieces.slice(first, to / from), type));
      return result;
    }
    for (Value piece : pieces)
      for (unsigned position = 0; position < from; position += to)
        result.push_back(builder.resize(builder.shr(piece, position), type));
    return result;
  }

  Value pack(ArrayRef<Value> pieces, Type type) {
    unsigned width = laneBits(pieces.front().getType());
    // Pieces that were cut from one word, in order, are that word again.
    auto [word, start] = originOf(pieces.front());
    bool adjacent = laneBits(word.getType()) >= laneBits(type);
    for (auto [index, piece] : llvm::enumerate(pieces))
      adjacent = adjacent && originOf(piece) == std::pair(word, unsigned(start + index * width));
    if (adjacent)
      return builder.resize(builder.shr(word, start), type);

    Value result = builder.zero(type);
    for (auto [index, piece] : llvm::enumerate(pieces))
      result = builder.bitOr(result, builder.shl(builder.resize(piece, type), index * width));
    return result;
  }

  /// The integer that `piece` was cut from, and the position of its lowest bit there.
  static std::pair<Value, unsigned> originOf(Value piece) {
    auto truncation = piece.getDefiningOp<arith::TruncIOp>();
    if (!truncation)
      return {piece, 0};
    auto shift = truncation.getIn().getDefiningOp<kc::MathOp>();
    if (shift && shift.getKind() == kc::MathKind::shr_u && shift.getRaw())
      if (std::optional<uint64_t> count = constantOf(shift.getInputs()[1]))
        return {shift.getInputs()[0], *count};
    return {truncation.getIn(), 0};
  }
};

} // namespace

void splitAllVectors(ModuleOp module) { Scalarizer(module).run(); }

LogicalResult scalarizeVectors(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::Serial))
    splitAllVectors(module);
  return success();
}

} // namespace kernelc
