// Moves matrices between memory and a group, in wide pieces where their alignment allows.

#pragma once

#include "Fill.h"
#include "Transfer.h"

namespace kernelc::tiles {

/// A window that is accessed in pieces of several elements.
class Pieces {
public:
  Pieces(Builder &b, ValueFacts &facts, const Transfer &window, unsigned perPiece);

  /// Whether every piece lies together, and is aligned.
  mlir::Value areAligned() const { return isAligned; }
  /// Whether, too, none of those in the first `columns` columns straddles the matrix's edge.
  mlir::Value areWhole(unsigned columns) const;
  /// Only where they are whole: the piece that starts at that element, guarded as in Transfer::at.
  Address at(mlir::Value down, mlir::Value across) const;

private:
  Builder &b;
  const Transfer &window;
  unsigned perPiece;
  /// Alignment is counted in units of the piece, or of 16 bytes if that is less.
  unsigned perUnit;
  Address firstUnit;
  mlir::Value isAligned;
};

/// One kc.tile_load, shared out among some threads a chunk at a time.
class TileCopy final : public Fill {
public:
  /// `thread` is below `threads`.
  TileCopy(Builder &b, ValueFacts &facts, Transfer window, const Tile &tile, mlir::Value thread,
           unsigned threads);

  void run(mlir::Value stage, bool mayBeAsync) override {
    copy(stage, mayBeAsync, /*unrolls=*/true);
  }
  void runInLoop(mlir::Value stage) override {
    copy(stage, /*mayBeAsync=*/true, /*unrolls=*/false);
  }

  /// 0 if the elements of a row do not lie together.
  static unsigned bytesAhead(const Tile &tile, kc::TileLoadOp load, unsigned threads);
  void fetch(mlir::Value registers) override;
  void finish(mlir::Value registers, mlir::Value stage) override;

  /// Whether the tile is aligned and lies wholly inside the matrix.
  mlir::Value needsNoChecks() { return b.both(pieces.areAligned(), isInside()); }
  /// The two halves, only where that holds.
  void fetchUnchecked(mlir::Value registers) { fetchChunks(registers, /*isGuarded=*/false); }
  void finishUnchecked(mlir::Value registers, mlir::Value stage);

private:
  struct Chunk {
    unsigned turn;
    mlir::Value row, number;
    /// Of its first element.
    mlir::Value column;
  };

  mlir::Value isInside();
  void fetchChunks(mlir::Value registers, bool isGuarded);
  void forEachChunk(bool unrolls, llvm::function_ref<void(const Chunk &)> body);
  void forEachBlock(unsigned height, unsigned abreast,
                    llvm::function_ref<void(const Chunk &)> body);
  mlir::Type sourceType() const { return vectorOf(window.element, tile.perChunk()); }
  void put(mlir::Value elements, const Chunk &chunk, mlir::Value stage);
  void copy(mlir::Value stage, bool mayBeAsync, bool unrolls);
  void copyElements(mlir::Value stage);
  void copyTransposed(mlir::Value stage);

  Builder &b;
  ValueFacts &facts;
  Transfer window;
  const Tile &tile;
  mlir::Value thread;
  unsigned threads;
  Pieces pieces;
};

void storeAccumulator(Builder &b, Group &group, kc::TileStoreOp op, const Thread &thread);

} // namespace kernelc::tiles
