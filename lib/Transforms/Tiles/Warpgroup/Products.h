// What the operations around a product say about how it can run.

#pragma once

#include "Tiles/MatrixUnit.h"

namespace kernelc::tiles {

/// Of a sum of 8-bit floats, unless the mode is `fast`.
constexpr unsigned kMostTerms = 128;

/// Marks a product whose sums are all zero before it, so that it need not read them.
constexpr llvm::StringLiteral kFromZeroAttr = "kc.from_zero";

/// The map that has just set every sum of `product` to zero, if there is one.
kc::TileMapOp findClearing(kc::TileMmaOp product);

/// Whether a product is made in short parts, each of which is waited for and added to its sums. Any
/// other is left running once it has started, and Schedule.h says when it is waited for.
bool needsPartialSums(kc::TileMmaOp product);

/// Whether a product's left operand is made from the sums of an earlier product in its block.
bool followsProduct(kc::TileMmaOp product);

/// The accumulators that have just been made from the sums which `product` replaces.
Values findTakers(kc::TileMmaOp product);

} // namespace kernelc::tiles
