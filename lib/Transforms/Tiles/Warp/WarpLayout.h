// The registers of mma.sync, which wgmma lays out alike in each of its subgroups.

#pragma once

#include "Tiles/Storage.h"

namespace kernelc::tiles {

/// The layout of NVIDIA's products, whose teams are `warps` subgroups with 16 rows each.
Grain warpGrain(unsigned warps);
/// The numbers of the sums in `count` of a team's columns from `first` on, and in its `block`-th
/// block of rows, in the order of those instructions' registers.
llvm::SmallVector<unsigned> registersOf(const AccumulatorLayout &layout, unsigned block,
                                        unsigned first, unsigned count);
/// The four words of a left operand, for that block and the 16 columns from `first` on.
Values leftRegistersOf(Builder &b, const Accumulator &left, unsigned block, unsigned first);

} // namespace kernelc::tiles
