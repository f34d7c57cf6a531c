// Where tiles and accumulators live on a GPU.

#pragma once

#include "Groups/Groups.h"
#include "Layout.h"
#include "kernelc/Analysis/ValueFacts.h"

namespace kernelc::tiles {

/// Tiles move in pieces of this size.
constexpr unsigned kChunkBytes = 16;
constexpr unsigned kChunkBits = 8 * kChunkBytes;

/// A tile in shared memory, once for each stage of its pipeline.
///
/// Reading one chunk of eight neighbouring rows must not hit a bank twice. Either each row is
/// padded with a chunk, or the tile is cut into panels at most 128 bytes wide, in which bits 4 to 6
/// of an offset are xored with bits 7 to 9. A unit whose hardware reads or writes tiles
/// itself relies on exactly these layouts.
struct Tile {
  Tile(mlir::Type element, unsigned rows, unsigned columns)
      : declared(element), element(element), rows(rows), columns(columns) {}
  explicit Tile(kc::TileType type) : Tile(type.getElement(), type.getRows(), type.getColumns()) {}

  mlir::Type declared;
  /// As it is stored, which may be wider.
  mlir::Type element;
  unsigned rows, columns;
  bool isPadded = false;
  /// A unit may need panels narrower than 128 bytes.
  unsigned mostChunksPerPanel = 8;
  /// In bytes, of the tile's memory. Any memory is aligned to a chunk.
  unsigned alignment = kChunkBytes;
  unsigned stages = 1;
  mlir::Value memory;
  /// In bytes. It is 0 unless the unit has put several tiles in one memory.
  uint64_t offset = 0;
  /// The stage that the work-items read, if there are several.
  mlir::Value stage;

  unsigned perChunk() const { return kChunkBits / laneBits(element); }
  unsigned chunksPerRow() const { return columns / perChunk(); }
  unsigned chunksPerPanel() const {
    return isPadded ? chunksPerRow() : std::min(evenPartOf(chunksPerRow()), mostChunksPerPanel);
  }
  /// From one row to the next.
  unsigned pitchBytes() const { return (chunksPerPanel() + (isPadded ? 1 : 0)) * kChunkBytes; }
  unsigned panelBytes() const { return rows * pitchBytes(); }
  /// Of one stage.
  unsigned bytes() const { return chunksPerRow() / chunksPerPanel() * panelBytes(); }

  /// Of all the stages.
  uint64_t allocatedBytes() const { return llvm::alignTo(stages * bytes(), alignment); }

  Address at(Builder &b, mlir::Value inStage, mlir::Value row, mlir::Value chunk) const;
  /// `address`, moved down by a multiple of 8 rows.
  Address below(const Address &address, unsigned count) const {
    return address.plus(uint64_t(count) * pitchBytes() * 8);
  }
};

/// A tile, by its own name or as its transpose.
struct TileView {
  const Tile &tile;
  bool isTransposed;

  /// `count` elements of a row, of the declared type. `column` is a multiple of that power of two.
  Values read(Builder &b, mlir::Value row, mlir::Value column, unsigned count) const;
  void write(Builder &b, mlir::Value inStage, mlir::Value row, mlir::Value column,
             mlir::ValueRange elements) const;
  /// One element, or zero if `guard` is false.
  mlir::Value readOne(Builder &b, mlir::Value row, mlir::Value column, mlir::Value guard) const;
};

/// A work-item's share of an accumulator, in local memory that later becomes registers.
struct Accumulator {
  Accumulator(Builder &b, mlir::Type element, AccumulatorLayout layout, llvm::StringRef name = {});

  mlir::Type element;
  AccumulatorLayout layout;
  mlir::Value memory;

  Address at(unsigned index) const { return Address{memory}.plus(index * laneBits(element)); }
  /// The element in the work-item's row and column of those numbers. A vector ignores one of them.
  Address at(unsigned row, unsigned column) const {
    return at(layout.index(row % layout.rows.count(), column % layout.columns.count()));
  }
  Values read(Builder &b, unsigned first, unsigned length) const;
  Values read(Builder &b) const { return read(b, 0, layout.count()); }
  void write(Builder &b, unsigned first, mlir::ValueRange values) const;
};

/// A kernel whose tiles are being lowered.
struct Group {
  explicit Group(mlir::ModuleOp module);

  kc::KernelOp kernel;
  const Capabilities &capabilities;
  unsigned size;
  llvm::SmallVector<kc::TileMmaOp> products;
  /// Set with the matrix unit.
  std::unique_ptr<AccumulatorLayouts> layoutPlan;
  llvm::DenseMap<mlir::Value, Tile> tiles;
  /// What those and all else take, once their stages are settled.
  uint64_t sharedBytes = 0;
  llvm::DenseMap<mlir::Value, Accumulator> accumulators;
  /// Asked only about the operands of loads and stores, which outlive the lowering.
  ValueFacts facts;

  const AccumulatorLayouts &layouts() const { return *layoutPlan; }
  TileView view(mlir::Value tile) const {
    return {tiles.at(declarationOf(tile)), isTransposed(tile)};
  }
};

/// The declarations of the tiles that `op` writes.
Values writtenTilesOf(mlir::Operation *op);

/// A branch with two arms and no result.
void ifOrElse(Builder &b, mlir::Value condition, llvm::function_ref<void()> thenBody,
              llvm::function_ref<void()> elseBody);
/// A loop that carries nothing, and that no pass or driver should unroll.
void repeat(Builder &b, mlir::Value count, llvm::function_ref<void(mlir::Value)> body);

/// Shares out a grid of `rows` by `width` places among `threads`, neighbours to neighbours. `body`
/// gets the thread's turn, which is known only if the copy `unrolls`, the row and the place in it.
void forEachPlace(Builder &b, mlir::Value thread, unsigned threads, unsigned rows, unsigned width,
                  bool unrolls, llvm::function_ref<void(unsigned, mlir::Value, mlir::Value)> body);

inline mlir::Type chunkType(Builder &b) { return vectorOf(b.getI32Type(), kChunkBytes / 4); }
inline mlir::Value chunkPointer(Builder &b, const Address &address) {
  return pointerTo(b, chunkType(b), address);
}

} // namespace kernelc::tiles
