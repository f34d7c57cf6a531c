// What the front end, the interpreter and the passes all know about tiles. See Tiles.td.

#pragma once

#include "kernelc/ABI/Tiles.h"
#include "kernelc/IR/Builder.h"

namespace kernelc {

/// On an scf.for: how many trips' tiles may be in memory at once.
constexpr llvm::StringLiteral kStagesAttr = "kc.stages";

/// On a kc.alloc that lowered tiles need aligned to more than 16 bytes. Its size is a multiple too.
constexpr llvm::StringLiteral kAlignAttr = "kc.align";

/// Why a group of that size cannot hold a tile or accumulator, or "".
std::string whyInvalidInGroup(mlir::Type matrix, unsigned groupSize);

inline bool isTileOperation(mlir::Operation *op) {
  return llvm::isa<kc::TileLoadOp, kc::TileStoreOp, kc::TileMmaOp, kc::TileReduceOp, kc::TileMapOp>(
      op);
}

/// What a tile's type and an accumulator's have in common.
struct MatrixType {
  explicit MatrixType(mlir::Type matrix);
  explicit MatrixType(mlir::Value matrix) : MatrixType(matrix.getType()) {}

  mlir::Type element;
  unsigned rows = 0, columns = 0;
};

inline bool isTile(mlir::Value matrix) { return llvm::isa<kc::TileType>(matrix.getType()); }
inline bool isTransposed(mlir::Value matrix) {
  return matrix.getDefiningOp<kc::TileTransposeOp>() != nullptr;
}
/// The result of the kc.matrix that `matrix` is, or is the transpose of.
mlir::Value declarationOf(mlir::Value matrix);
/// The other name of a tile.
mlir::Value transposeOf(mlir::Value tile);
/// The operations that use a declared matrix by either name.
llvm::SmallVector<mlir::Operation *> usersOfMatrix(mlir::Value declared);

/// What stands for an element of `matrix` in the body, or null if that is no operand.
mlir::Value cellOf(kc::TileMapOp map, mlir::Value matrix);
/// The same, after making it one if need be.
mlir::Value addCell(kc::TileMapOp map, mlir::Value matrix);
/// A kc.tile_map over `matrix`. `body` writes the body, in which it may add cells.
void makeMap(Builder &b, mlir::Value matrix, llvm::function_ref<void(kc::TileMapOp)> body);
/// A kc.tile_map that sets each element of `target` to that of `source`.
kc::TileMapOp copyMatrix(Builder &b, mlir::Value source, mlir::Value target);
/// The guard of the load that `element` becomes.
mlir::Value isInsideTile(Builder &b, kc::TileElementOp element);
/// Whether a load or map may change the declared matrix.
bool writesMatrix(mlir::Operation *op, mlir::Value declared);
/// Whether a map sets each element of `matrix`, and reads none.
bool overwritesMatrix(mlir::Operation *op, mlir::Value matrix);
/// A tile that `map` writes while it also reaches other elements of it, or null.
mlir::Value findConflictingTile(kc::TileMapOp map);

/// The instructions of Hardware.td come in sets, which a device has whole or not at all.
enum class HardwareFamily : uint8_t { Overlap, AsyncCopy, Warp, Warpgroup, Cooperative };
/// Nothing if `op` is not one of those instructions.
std::optional<HardwareFamily> hardwareFamilyOf(mlir::Operation *op);

mlir::Value pointerTo(Builder &b, mlir::Type pointee, const Address &address);
/// A kc.matrix at the top of the enclosing kernel.
mlir::Value declareMatrix(Builder &b, mlir::Type type, llvm::StringRef name = {});
/// `T(value)` between floats; an integer stays as it is.
mlir::Value convertElement(Builder &b, mlir::Value value, mlir::Type element);

/// Stores an element, or with the `adds` of a kc.tile_store, adds it.
void putElement(Builder &b, mlir::Value value, const Address &address,
                std::optional<kc::Mode> adds);
/// One step of a reduction. A vote's step is that of a reduction of integers.
mlir::Value combineValues(Builder &b, kc::CollectiveKind kind, mlir::Value x, mlir::Value y,
                          kc::Mode mode);

/// The memory that a kc.tile_load or kc.tile_store reaches.
struct Window {
  /// With `values` in place of the operation's operands, if given.
  explicit Window(mlir::Operation *transfer, mlir::ValueRange values = {});
  /// All of a row-major array.
  Window(Builder &b, mlir::Value memory, const MatrixType &type);

  /// How many rows and columns of the matrix there are from the window's corner on.
  mlir::Value rowsLeft(Builder &b) const;
  mlir::Value columnsLeft(Builder &b) const;
  /// The element `down` rows and `across` columns from the corner, guarded by whether it exists.
  Address at(Builder &b, mlir::Value down, mlir::Value across) const;

  Address start;
  mlir::Type element;
  mlir::Value rows, columns, stride, row, column;
};

/// Copies the body of `map` here, for one position. `elementOf` gives the place of a matrix's
/// element.
void inlineElement(Builder &b, kc::TileMapOp map, mlir::Value row, mlir::Value column,
                   llvm::function_ref<Address(mlir::Value)> elementOf);

} // namespace kernelc
