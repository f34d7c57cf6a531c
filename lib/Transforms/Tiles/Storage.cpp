#include "Storage.h"

#include "Common/Regions.h"
#include "kernelc/IR/Loops.h"

using namespace mlir;

namespace kernelc::tiles {

Address Tile::at(Builder &b, Value inStage, Value row, Value chunk) const {
  Address address = Address{memory}.plus(offset * 8).plus(row, pitchBytes() * 8);
  if (inStage)
    address = address.plus(inStage, bytes() * 8);
  if (isPadded)
    return address.plus(chunk, kChunkBits);
  unsigned width = chunksPerPanel();
  Value twist = b.rem(b.div(row, 8 / width), width);
  return address.plus(b.div(chunk, width), panelBytes() * 8)
      .plus(b.bitXor(b.rem(chunk, width), twist), kChunkBits);
}

static Address addressOf(Builder &b, const Tile &tile, Value inStage, Value row, Value column) {
  return tile.at(b, inStage, row, b.div(column, tile.perChunk()))
      .plus(b.rem(column, tile.perChunk()), laneBits(tile.element));
}

Value TileView::readOne(Builder &b, Value row, Value column, Value guard) const {
  Address address = isTransposed ? addressOf(b, tile, tile.stage, column, row)
                                 : addressOf(b, tile, tile.stage, row, column);
  address.guard = guard;
  return convertElement(b, b.load(tile.element, address), tile.declared);
}

Values TileView::read(Builder &b, Value row, Value column, unsigned count) const {
  unsigned piece = isTransposed ? 1 : std::min(count, tile.perChunk());
  Values elements;
  for (unsigned first = 0; first < count; first += piece) {
    Value place = b.add(column, b.i32(first));
    Value lanes = piece == 1 ? readOne(b, row, place, {})
                             : convertElement(b,
                                              b.load(vectorOf(tile.element, piece),
                                                     addressOf(b, tile, tile.stage, row, place)),
                                              tile.declared);
    for (unsigned lane = 0; lane < piece; ++lane)
      elements.push_back(b.extract(lanes, lane));
  }
  return elements;
}

void TileView::write(Builder &b, Value inStage, Value row, Value column,
                     ValueRange elements) const {
  unsigned piece = isTransposed ? 1 : std::min<unsigned>(elements.size(), tile.perChunk());
  for (unsigned first = 0; first < elements.size(); first += piece) {
    Value place = b.add(column, b.i32(first));
    Value lanes = convertElement(b, b.build(elements.slice(first, piece)), tile.element);
    b.store(lanes, isTransposed ? addressOf(b, tile, inStage, place, row)
                                : addressOf(b, tile, inStage, row, place));
  }
}

Accumulator::Accumulator(Builder &b, Type element, AccumulatorLayout layout, StringRef name)
    : element(element), layout(std::move(layout)),
      memory(b.alloc(kc::Space::local, this->layout.count() * laneBits(element) / 8, name)) {}

Values Accumulator::read(Builder &b, unsigned first, unsigned length) const {
  return llvm::map_to_vector<4>(llvm::seq(first, first + length),
                                [&](unsigned index) { return b.load(element, at(index)); });
}

void Accumulator::write(Builder &b, unsigned first, ValueRange values) const {
  for (Value value : values)
    b.store(value, at(first++));
}

Group::Group(ModuleOp module)
    : kernel(kernelOf(module)), capabilities(capabilitiesOf(module)), size(groupSizeOf(kernel)),
      products(collect<kc::TileMmaOp>(kernel)) {}

Values writtenTilesOf(Operation *op) {
  Values tiles;
  if (isa<kc::TileLoadOp, kc::TileMapOp>(op))
    for (Value operand : op->getOperands())
      if (isTile(operand) && writesMatrix(op, declarationOf(operand)))
        tiles.push_back(declarationOf(operand));
  return tiles;
}

void forEachPlace(Builder &b, Value thread, unsigned threads, unsigned rows, unsigned width,
                  bool unrolls, function_ref<void(unsigned, Value, Value)> body) {
  unsigned count = rows * width;
  auto visit = [&](Value turn) {
    Value first = b.mul(turn, b.i32(threads));
    Value index = b.add(first, thread);
    // Where the thread's part and the turn's cannot carry, each turn adds only constants.
    bool isEven = llvm::isPowerOf2_32(width);
    bool isWhole = count % threads == 0 || constantOf(turn).value_or(count) < count / threads;
    b.ifThen(isWhole ? Value() : b.ult(index, b.i32(count)), [&] {
      body(unsigned(constantOf(turn).value_or(0)),
           isEven ? b.add(b.div(thread, width), b.div(first, width)) : b.div(index, width),
           isEven ? b.add(b.rem(thread, width), b.rem(first, width)) : b.rem(index, width));
    });
  };
  unsigned turns = llvm::divideCeil(count, threads);
  if (!unrolls)
    return repeat(b, b.i32(turns), visit);
  for (unsigned turn = 0; turn < turns; ++turn)
    visit(b.i32(turn));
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
