// Pairs the fields of NumPy's records with those of a struct.

#pragma once

#include "Array.h"

namespace kernelc::cli {

/// For each of leavesOf(type), the leaf of `stored` that belongs there. Fields are paired by name,
/// or by position where no name says otherwise. Fails if they cannot be, and compares no types.
std::vector<StoredLeaf> pairLeaves(const StoredArray &stored, const kc_type *type);

} // namespace kernelc::cli
