#include "Storage.h"

#include "Common/Regions.h"
#include "kernelc/IR/Loops.h"

using namespace mlir;

namespace kernelc::tiles {

Address Tile::at(Builder &b, Value inStage, Value row, Value chunk) const {
  Address address = Address{memory}.plus(row, pitchBytes() * 8);
  if (inStage)
    address = address.plus(inStage, bytes() * 8);
  if (isPadded)
    return address.plus(chunk, kChunkBits);
  unsigned width = chunksPerPanel();
  Value twist = b.rem(b.div(row, 8 / width), width);
  return address.plus(b.div(chunk, width), rows * pitchBytes() * 8)
      .plus(b.bitXor(b.rem(chunk, width), twist), kChunkBits);
}

Values Accumulator::read(Builder &b, unsigned first, unsigned length) const {
  return llvm::map_to_vector<4>(llvm::seq(first, first + length),
                                [&](unsigned index) { return b.load(element, at(index)); });
}

void Accumulator::write(Builder &b, unsigned first, ValueRange values) const {
  for (Value value : values)
    b.store(value, at(first++));
}

Spread Spread::inQuads(Builder &b, Value row, Value column, unsigned blocks, unsigned pitch,
                       unsigned columns) {
  Value lane = b.id(kc::IdKind::lane_id);
  Spread spread{.row = b.add(row, b.div(lane, 4)),
                .column = b.add(column, b.mul(b.rem(lane, 4), b.i32(2))),
                .run = 2,
                .isInQuads = true};
  for (unsigned block = 0; block < blocks; ++block)
    for (unsigned across = 0; across < columns; across += 8)
      for (unsigned index = 0; index < 4; ++index)
        spread.offsets.push_back({block * pitch + index / 2 * 8, across + index % 2});
  return spread;
}

std::optional<Share> Share::of(kc::AccumulatorType type, unsigned teams, unsigned leastRows,
                               unsigned leastColumns) {
  Share share{type.getRows(), type.getColumns()};
  for (; teams > 1; teams /= 2)
    if (share.rows > leastRows && (share.rows >= share.columns || share.columns <= leastColumns)) {
      share.rows /= 2;
    } else {
      share.columns /= 2;
      share.across *= 2;
    }
  if (share.rows < leastRows || share.columns < leastColumns)
    return std::nullopt;
  return share;
}

Group::Group(ModuleOp module)
    : kernel(kernelOf(module)), capabilities(capabilitiesOf(module)), size(groupSizeOf(kernel)),
      products(collect<kc::TileMmaOp>(kernel)) {
  for (kc::MatrixOp matrix : kernel.getBody()->getOps<kc::MatrixOp>())
    if (auto type = dyn_cast<kc::AccumulatorType>(matrix.getType()))
      accumulatorTypes.push_back(type);
}

void ifOrElse(Builder &b, Value condition, function_ref<void()> thenBody,
              function_ref<void()> elseBody) {
  b.ifElse(condition, [&] { return thenBody(), Values(); }, [&] { return elseBody(), Values(); });
}

void repeat(Builder &b, Value count, function_ref<void(Value)> body) {
  b.forRange(b.i32(0), count, {}, [&](Value index, ValueRange) {
    b.getInsertionBlock()->getParentOp()->setAttr(kTailAttr, b.getUnitAttr());
    body(index);
    return Values();
  });
}

} // namespace kernelc::tiles
