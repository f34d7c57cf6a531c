// Where the elements of a kc.tile_load or kc.tile_store are, at any strides.

#pragma once

#include "kernelc/IR/Tiles.h"

namespace kernelc::tiles {

/// A window of a buffer or of a tensor. In a tensor, the elements of a row need not lie together,
/// and offsets may need 64 bits. `lowerTransfer` of LowerTensors.cpp says what the operands are.
struct Transfer : Window {
  /// With what `mapping` has in place of the operation's operands.
  Transfer(Builder &b, mlir::Operation *op, const mlir::IRMapping &mapping = {});
  /// Of memory whose offsets fit in 32 bits.
  explicit Transfer(const Window &window) : Window(window), fullStride(stride) {}

  bool isWide() const { return laneBits(fullStride.getType()) == 64; }
  /// Whether the elements of a column lie together, and those of a row do not.
  bool isTransposed() const { return step && constantOf(stride) == 1; }
  /// The same elements, with rows and columns exchanged.
  Transfer transposed(Builder &b) const;

  /// The element `down` rows and `across` columns from the corner, guarded by whether it exists.
  Address at(Builder &b, mlir::Value down, mlir::Value across) const;
  /// An i32, as the type of offsets.
  mlir::Value asOffset(Builder &b, mlir::Value index) const {
    return b.resize(index, fullStride.getType());
  }
  /// `address`, moved on by `offset` times `bits`.
  Address advance(Builder &b, const Address &address, mlir::Value offset, int64_t bits) const;

  /// `stride` is its low word.
  mlir::Value fullStride;
  /// Of the same type. Both are null if the elements of a row lie together.
  mlir::Value step, origin;

private:
  Transfer(Builder &b, mlir::Operation *op, const Values &values);
};

} // namespace kernelc::tiles
