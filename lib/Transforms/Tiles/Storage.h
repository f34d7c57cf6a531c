// Where tiles and accumulators live on a GPU.

#pragma once

#include "Groups/Groups.h"
#include "kernelc/Analysis/ValueFacts.h"
#include "kernelc/IR/Tiles.h"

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
  explicit Tile(kc::TileType type)
      : declared(type.getElement()), element(declared), rows(type.getRows()),
        columns(type.getColumns()) {}

  mlir::Type declared;
  /// As it is stored, which may be wider.
  mlir::Type element;
  unsigned rows, columns;
  bool isPadded = false;
  /// In bytes, of the tile's memory. Any memory is aligned to a chunk.
  unsigned alignment = kChunkBytes;
  unsigned stages = 1;
  mlir::Value memory;
  /// The stage that products read, if there are several.
  mlir::Value stage;

  unsigned perChunk() const { return kChunkBits / laneBits(element); }
  unsigned chunksPerRow() const { return columns / perChunk(); }
  unsigned chunksPerPanel() const {
    return isPadded ? chunksPerRow() : std::min(chunksPerRow(), 8U);
  }
  /// From one row to the next.
  unsigned pitchBytes() const { return (chunksPerPanel() + (isPadded ? 1 : 0)) * kChunkBytes; }
  /// Of one stage.
  unsigned bytes() const { return chunksPerRow() / chunksPerPanel() * rows * pitchBytes(); }

  /// Of all the stages.
  uint64_t allocatedBytes() const { return llvm::alignTo(stages * bytes(), alignment); }

  Address at(Builder &b, mlir::Value inStage, mlir::Value row, mlir::Value chunk) const;
  /// `address`, moved down by a multiple of 8 rows.
  Address below(const Address &address, unsigned count) const {
    return address.plus(uint64_t(count) * pitchBytes() * 8);
  }
};

/// A work-item's share of an accumulator, in local memory that later becomes registers.
struct Accumulator {
  mlir::Type element;
  unsigned count = 0;
  mlir::Value memory;

  Address at(unsigned index) const { return Address{memory}.plus(index * laneBits(element)); }
  Values read(Builder &b, unsigned first, unsigned length) const;
  void write(Builder &b, unsigned first, mlir::ValueRange values) const;
};

/// Which elements of an accumulator a work-item holds.
struct Spread {
  struct Offset {
    unsigned down = 0, across = 0;
  };

  /// Differ between work-items.
  mlir::Value row, column;
  /// From there, for each of the work-item's elements.
  llvm::SmallVector<Offset> offsets;
  /// Elements come in aligned runs of this many columns.
  unsigned run = 1;
  /// Whether each four neighbouring lanes of a subgroup hold neighbouring runs.
  bool isInQuads = false;

  /// The layout of NVIDIA's products. A subgroup holds `blocks` blocks of 16 rows, `pitch` rows
  /// apart, from (`row`, `column`) on.
  static Spread inQuads(Builder &b, mlir::Value row, mlir::Value column, unsigned blocks,
                        unsigned pitch, unsigned columns);
};

/// The part of an accumulator that each of several teams of work-items holds.
struct Share {
  unsigned rows = 0, columns = 0;
  /// Teams side by side.
  unsigned across = 1;

  /// Halves the longer side until each team has a part, none smaller than `leastRows` by
  /// `leastColumns`. A part that is nearly square needs the fewest loads.
  static std::optional<Share> of(kc::AccumulatorType type, unsigned teams, unsigned leastRows,
                                 unsigned leastColumns);
  mlir::Value rowOf(Builder &b, mlir::Value team) const {
    return b.mul(b.div(team, across), b.i32(rows));
  }
  mlir::Value columnOf(Builder &b, mlir::Value team) const {
    return b.mul(b.rem(team, across), b.i32(columns));
  }
};

/// A kernel whose tiles are being lowered.
struct Group {
  explicit Group(mlir::ModuleOp module);

  kc::KernelOp kernel;
  const Capabilities &capabilities;
  unsigned size;
  llvm::SmallVector<kc::TileMmaOp> products;
  llvm::SmallVector<kc::AccumulatorType> accumulatorTypes;
  llvm::DenseMap<mlir::Value, Tile> tiles;
  llvm::DenseMap<mlir::Value, Accumulator> accumulators;
  /// Asked only about the operands of loads and stores, which outlive the lowering.
  ValueFacts facts;
};

/// A branch with two arms and no result.
void ifOrElse(Builder &b, mlir::Value condition, llvm::function_ref<void()> thenBody,
              llvm::function_ref<void()> elseBody);
/// A loop that carries nothing, and that no pass or driver should unroll.
void repeat(Builder &b, mlir::Value count, llvm::function_ref<void(mlir::Value)> body);

inline mlir::Type chunkType(Builder &b) { return vectorOf(b.getI32Type(), kChunkBytes / 4); }
inline mlir::Value chunkPointer(Builder &b, const Address &address) {
  return pointerTo(b, chunkType(b), address);
}

} // namespace kernelc::tiles
