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
  return llvm::isa<kc::TileLoadOp, kc::TileStoreOp, kc::TileMmaOp, kc::TileMapOp>(op);
}

/// The instructions of Hardware.td come in sets, which a device has whole or not at all.
enum class HardwareFamily : uint8_t { AsyncCopy, Warp, Warpgroup, Cooperative };
/// Nothing if `op` is not one of those instructions.
std::optional<HardwareFamily> hardwareFamilyOf(mlir::Operation *op);

mlir::Value pointerTo(Builder &b, mlir::Type pointee, const Address &address);
/// A kc.matrix at the top of the enclosing kernel.
mlir::Value declareMatrix(Builder &b, mlir::Type type, llvm::StringRef name = {});
/// `T(value)` between floats; an integer stays as it is.
mlir::Value convertElement(Builder &b, mlir::Value value, mlir::Type element);

/// The memory that a kc.tile_load or kc.tile_store reaches.
struct Window {
  /// With `values` in place of the operation's operands, if given.
  explicit Window(mlir::Operation *transfer, mlir::ValueRange values = {});

  /// How many rows and columns of the matrix there are from the window's corner on.
  mlir::Value rowsLeft(Builder &b) const;
  mlir::Value columnsLeft(Builder &b) const;
  /// The element `down` rows and `across` columns from the corner, guarded by whether it exists.
  Address at(Builder &b, mlir::Value down, mlir::Value across) const;

  Address start;
  mlir::Type element;
  mlir::Value rows, columns, stride, row, column;
};

/// Copies the body of `map` here, for one position. `elementOf` gives the place of an accumulator's
/// element.
void inlineElement(Builder &b, kc::TileMapOp map, mlir::Value row, mlir::Value column,
                   llvm::function_ref<Address(mlir::Value)> elementOf);

} // namespace kernelc
