#include "TileCopy.h"

#include "Common/Words.h"
#include "kernelc/IR/Hardware.h"

using namespace mlir;

namespace kernelc::tiles {

Pieces::Pieces(Builder &b, ValueFacts &facts, const Transfer &window, unsigned perPiece)
    : b(b), window(window), perPiece(perPiece),
      perUnit(std::min(perPiece, kChunkBits / laneBits(window.element))) {
  if (window.step) {
    isAligned = b.boolean(false);
    return;
  }
  auto [unit, shift] = roundDown(b, window.start, perUnit * laneBits(window.element), facts);
  firstUnit = unit;
  isAligned = b.eq(b.bitOr(shift, b.rem(b.bitOr(window.stride, window.column), perUnit)), b.i32(0));
}

Value Pieces::areWhole(unsigned columns) const {
  // Of the two ways to say the first, the compiler can often prove this one.
  Value endsEvenly = b.eq(b.rem(b.bitOr(window.columns, window.column), perPiece), b.i32(0));
  return b.both(isAligned, b.bitOr(endsEvenly, b.ule(b.i32(columns), window.columnsLeft(b))));
}

Address Pieces::at(Value down, Value across) const {
  Value inRow = b.add(b.div(window.column, perUnit), b.div(across, perUnit));
  Value row = window.asOffset(b, b.add(window.row, down));
  Value index = b.add(b.mul(row, b.div(window.fullStride, perUnit)), window.asOffset(b, inRow));
  Address address = window.advance(b, firstUnit, index, perUnit * laneBits(window.element));
  address.guard = b.both(b.ult(down, window.rowsLeft(b)), b.ult(across, window.columnsLeft(b)));
  return address;
}

TileCopy::TileCopy(Builder &b, ValueFacts &facts, Transfer source, const Tile &tile, Value thread,
                   unsigned threads)
    : b(b), facts(facts), window(std::move(source)), tile(tile), thread(thread), threads(threads),
      pieces(b, facts, window, tile.perChunk()) {}

static unsigned turnsOf(const Tile &tile, unsigned threads) {
  return llvm::divideCeil(tile.rows * tile.chunksPerRow(), threads);
}

Value TileCopy::isInside() {
  return window.at(b, b.i32(tile.rows - 1), b.i32(tile.columns - 1)).guard;
}

/// Eight threads store at once. If they take `width` chunks each of several padded rows, they meet
/// in no bank only where those rows are `width` apart. This renumbers the threads so.
static Value spreadOverBanks(Builder &b, Value thread, unsigned width) {
  Value line =
      b.add(b.mul(b.div(b.rem(thread, 8), width), b.i32(width)), b.rem(b.div(thread, 8), width));
  return b.add(b.add(b.bitAnd(thread, b.i32(-8 * width)), b.mul(line, b.i32(width))),
               b.rem(thread, width));
}

/// A chunk's `turn` is known only if it `unrolls`.
void TileCopy::forEachChunk(bool unrolls, function_ref<void(const Chunk &)> body) {
  unsigned width = tile.chunksPerRow();
  bool spreads = tile.isPadded && (width == 2 || width == 4);
  forEachPlace(b, spreads ? spreadOverBanks(b, thread, width) : thread, threads, tile.rows, width,
               unrolls && turnsOf(tile, threads) <= kMaxUnrolledTurns,
               [&](unsigned turn, Value row, Value number) {
                 body({turn, row, number, b.mul(number, b.i32(tile.perChunk()))});
               });
}

/// Visits the top chunk of each block of `height` rows. Neighbouring threads take `abreast` blocks
/// side by side, and then go down the tile.
void TileCopy::forEachBlock(unsigned height, unsigned abreast,
                            function_ref<void(const Chunk &)> body) {
  unsigned down = tile.rows / height;
  forEachPlace(b, thread, threads, down * tile.chunksPerRow() / abreast, abreast, /*unrolls=*/false,
               [&](unsigned, Value line, Value place) {
                 Value number = b.add(b.mul(b.div(line, down), b.i32(abreast)), place);
                 body({0, b.mul(b.rem(line, down), b.i32(height)), number,
                       b.mul(number, b.i32(tile.perChunk()))});
               });
}

void TileCopy::put(Value elements, const Chunk &chunk, Value stage) {
  Value rounded = convertElement(b, elements, tile.declared);
  b.store(b.bitcast(convertElement(b, rounded, tile.element), chunkType(b)),
          tile.at(b, stage, chunk.row, chunk.number));
}

void TileCopy::copyElements(Value stage) {
  auto copyChunk = [&](const Chunk &chunk) {
    Values elements;
    for (unsigned index = 0; index < tile.perChunk(); ++index)
      elements.push_back(
          b.load(window.element, window.at(b, chunk.row, b.add(chunk.column, b.i32(index)))));
    put(b.build(elements), chunk, stage);
  };
  if (window.isTransposed())
    forEachBlock(/*height=*/1, /*abreast=*/1, copyChunk);
  else
    forEachChunk(/*unrolls=*/false, copyChunk);
}

/// A thread loads a piece of each of a chunk's columns, and transposes them in its registers.
void TileCopy::copyTransposed(Value stage) {
  // 16 registers hold such a block. With four side by side, eight neighbouring threads store to
  // different banks.
  constexpr unsigned kHeight = 4;
  constexpr unsigned kAbreast = 4;
  Transfer source = window.transposed(b);
  Pieces columns(b, facts, source, kHeight);
  auto copyBlock = [&](Chunk chunk) {
    Values loaded;
    for (unsigned index = 0; index < tile.perChunk(); ++index)
      loaded.push_back(b.load(vectorOf(window.element, kHeight),
                              columns.at(b.add(chunk.column, b.i32(index)), chunk.row)));
    Value top = chunk.row;
    for (unsigned down = 0; down < kHeight; ++down) {
      chunk.row = b.add(top, b.i32(down));
      put(b.build(llvm::map_to_vector(loaded, [&](Value piece) { return b.extract(piece, down); })),
          chunk, stage);
    }
  };
  ifOrElse(
      b, columns.areWhole(tile.rows),
      [&] {
        forEachBlock(kHeight, std::min(kAbreast, evenPartOf(tile.chunksPerRow())), copyBlock);
      },
      [&] { copyElements(stage); });
}

void TileCopy::copy(Value stage, bool mayBeAsync, bool unrolls) {
  if (window.step)
    return window.isTransposed() ? copyTransposed(stage) : copyElements(stage);
  bool isAsync = mayBeAsync && window.element == tile.element && tile.declared == tile.element &&
                 window.start.space() == kc::Space::input;
  auto copyChunk = [&](const Chunk &chunk) {
    Address from = pieces.at(chunk.row, chunk.column);
    if (!isAsync)
      return put(b.load(sourceType(), from), chunk, stage);
    // Even a copy of no bytes should name an address in the buffer.
    for (Value &index : from.indices)
      index = b.select(from.guard, index, b.i32(0));
    Value destination = chunkPointer(b, tile.at(b, stage, chunk.row, chunk.number));
    Value source = chunkPointer(b, from);
    b.make<kc::AsyncCopyOp>(destination, source,
                            b.select(from.guard, b.i32(kChunkBytes), b.i32(0)));
  };
  ifOrElse(
      b, pieces.areWhole(tile.columns), [&] { forEachChunk(unrolls, copyChunk); },
      [&] { copyElements(stage); });
}

unsigned TileCopy::bytesAhead(const Tile &tile, kc::TileLoadOp load, unsigned threads) {
  unsigned turns = turnsOf(tile, threads);
  if (load.getStep() || turns > kMaxUnrolledTurns)
    return 0;
  return turns * tile.perChunk() * laneBits(Window(load).element) / 8;
}

void TileCopy::fetchChunks(Value registers, bool isGuarded) {
  unsigned bits = bitWidth(sourceType());
  Type words = vectorOf(b.getI32Type(), bits / 32);
  forEachChunk(/*unrolls=*/true, [&](const Chunk &chunk) {
    Address from = pieces.at(chunk.row, chunk.column);
    from.guard = isGuarded ? from.guard : Value();
    b.store(b.load(words, from), Address{registers}.plus(chunk.turn * bits));
  });
}

void TileCopy::fetch(Value registers) {
  // Most tiles lie wholly inside, and guards would cost more than the loads themselves.
  Value needsNoGuards = isInside();
  b.ifThen(pieces.areWhole(tile.columns), [&] {
    ifOrElse(
        b, needsNoGuards, [&] { fetchUnchecked(registers); },
        [&] { fetchChunks(registers, /*isGuarded=*/true); });
  });
}

void TileCopy::finishUnchecked(Value registers, Value stage) {
  unsigned bits = bitWidth(sourceType());
  forEachChunk(/*unrolls=*/true, [&](const Chunk &chunk) {
    Value words =
        b.load(vectorOf(b.getI32Type(), bits / 32), Address{registers}.plus(chunk.turn * bits));
    put(b.bitcast(words, sourceType()), chunk, stage);
  });
}

void TileCopy::finish(Value registers, Value stage) {
  ifOrElse(
      b, pieces.areWhole(tile.columns), [&] { finishUnchecked(registers, stage); },
      [&] { copyElements(stage); });
}

} // namespace kernelc::tiles
