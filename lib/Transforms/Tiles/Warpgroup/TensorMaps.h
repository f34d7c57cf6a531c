// The descriptions through which the copy engine (TMA) reaches matrices. The host makes them
// at launch.

#pragma once

#include "Tiles/Transfer.h"
#include "Warpgroups.h"

namespace kernelc::tiles {

/// Where a copy starts in a map.
struct MapPosition {
  /// Whether the launch has made the map, and the copy suits it.
  mlir::Value isValid;
  /// `shift` is null unless the map is movable.
  mlir::Value row, column, shift;
};

/// If the launch can tell where a matrix is, the map describes that matrix. Otherwise it is a
/// movable one with as many rows as the tile. Each copy moves it so that it ends where the matrix
/// does, or where the tile does if that is sooner. So it is with the columns, if their number is
/// not known.
struct MappedTransfer {
  /// Adds a map to the layout, if the launch can tell at least the matrix's stride.
  static std::optional<MappedTransfer> add(kc::KernelOp kernel, const Transfer &window,
                                           const Tile &tile);

  MapPosition locate(Builder &b, ValueFacts &facts, const Transfer &window, const Tile &tile) const;

  /// Among the layout's tensors.
  unsigned number = 0;
  bool movesRows = false, movesColumns = false;
};

} // namespace kernelc::tiles
