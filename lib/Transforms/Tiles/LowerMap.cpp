// An epilogue usually ends by rounding to a narrow float. Hardware does that for two values in one
// instruction, but the result is ours only for finite values, and mending the rest takes five more
// instructions each. So the roundings are put off, and done a batch at a time:
//   if isfinite(x0 + x1 + …) { the bare instructions } else { the whole conversions }

#include "LowerMap.h"

#include "Common/Bits.h"
#include "MatrixUnit.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

constexpr unsigned kBatch = 32;

/// A conversion whose result is all that an element gets, whatever it held.
struct Rounding {
  const Accumulator *target;
  Type type;
  bool saturates;
  /// Stands in for the element while the body runs.
  Value cell;
  Values pending;
};

/// The hardware saturates to 8 bits, and overflows to 16.
bool suitsHardware(kc::ConvertOp op, const Capabilities &capabilities) {
  Type type = op.getType();
  return op.getInput().getType().isF32() && isa<FloatType>(type) && !op.getRaw() &&
         op.getSaturate() == isEightBitFloat(type) && laneBits(type) < 32 &&
         capabilities.has(Conversion{Scalar::F32, factorTypeOf(type), Conversion::Form::Raw});
}

/// If the body's last word on `cell` is such a conversion, makes it store the f32 instead.
kc::ConvertOp putOffRounding(kc::TileMapOp map, Value cell, const Capabilities &capabilities) {
  auto store = cell.hasOneUse() ? dyn_cast<kc::StoreOp>(*cell.user_begin()) : nullptr;
  auto convert = store ? store.getValue().getDefiningOp<kc::ConvertOp>() : nullptr;
  if (!convert || store.getGuard() || store->getParentOp() != map ||
      !suitsHardware(convert, capabilities))
    return {};
  store.getValueMutable().assign(convert.getInput());
  return convert;
}

Value areFinite(Builder &b, Values terms) {
  for (size_t count = terms.size(); count > 1; count /= 2)
    for (size_t index = 0; index < count / 2; ++index)
      terms[index] = b.raw(kc::MathKind::add, {terms[index], terms[index + count / 2]});
  constexpr uint32_t kExponent = 0x7f800000;
  return b.ne(b.bitAnd(b.bitcast(terms.front(), b.getI32Type()), b.i32(kExponent)),
              b.i32(kExponent));
}

void finish(Builder &b, Rounding &rounding, unsigned first) {
  Value inputs = b.build(rounding.pending);
  Type type = withLaneType(inputs.getType(), rounding.type);
  // As words, the results stay packed through the branch.
  auto convert = [&](bool isRaw) {
    return splitBits(b,
                     b.make<kc::ConvertOp>(type, inputs, /*from_signed=*/false, /*to_signed=*/false,
                                           rounding.saturates && !isRaw, isRaw),
                     32);
  };
  Values words = b.ifElse(
      areFinite(b, rounding.pending), [&] { return convert(true); },
      [&] { return convert(false); });
  unsigned perWord = 32 / laneBits(type);
  for (Value word : words) {
    Value lanes = b.bitcast(word, vectorOf(rounding.type, perWord));
    for (unsigned lane = 0; lane < perWord; ++lane)
      rounding.target->write(b, first++, b.extract(lanes, lane));
  }
  rounding.pending.clear();
}

} // namespace

void lowerMap(Builder &b, const Group &group, kc::TileMapOp map, const Spread &spread) {
  unsigned batch = std::min<unsigned>(kBatch, spread.offsets.size());
  llvm::SmallMapVector<Value, Rounding, 2> roundings;
  if (batch >= 8)
    for (auto [accumulator, cell] :
         llvm::zip(map.getMatrices(), map.getBody()->getArguments().drop_front(2)))
      if (kc::ConvertOp convert = putOffRounding(map, cell, group.capabilities))
        roundings[accumulator] = {&group.accumulators.at(accumulator), convert.getType(),
                                  convert.getSaturate(), b.alloc(kc::Space::local, 4)};

  for (auto [index, offset] : llvm::enumerate(spread.offsets)) {
    inlineElement(b, map, b.add(spread.row, b.i32(offset.down)),
                  b.add(spread.column, b.i32(offset.across)), [&](Value accumulator) {
                    auto *rounding = roundings.find(accumulator);
                    return rounding != roundings.end()
                               ? Address{rounding->second.cell}
                               : group.accumulators.at(accumulator).at(index);
                  });
    for (Rounding &rounding : roundings.values()) {
      rounding.pending.push_back(b.load(b.getF32Type(), {rounding.cell}));
      if (rounding.pending.size() == batch)
        finish(b, rounding, index + 1 - batch);
    }
  }
}

} // namespace kernelc::tiles
