// `for i in local_id(0)..n step GROUP`, in which a group or a subgroup takes turns over a range.

#pragma once

#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Analysis/Uniformity.h"

namespace kernelc {

/// `for i in origin + rank..origin + count step size`, as the front end counts its iterations:
///   origin + rank < end ? (count - rank - 1) / size + 1 : 0
struct StridedLoop {
  mlir::scf::ForOp loop;
  mlir::Value rank;
  uint32_t size = 0;
  /// The work-items that take turns.
  Agreement party = Agreement::Group;
  LinearForm origin, count;
  /// The counter's only use, and the sums that are that one's only uses.
  mlir::arith::MulIOp offset;
  llvm::SmallVector<std::pair<mlir::Operation *, LinearForm>> positions;
};

/// Needs simplified IR.
std::optional<StridedLoop> matchStridedLoop(mlir::scf::ForOp loop,
                                            const std::array<uint32_t, 3> &group);

/// The values from outside that the range and the body depend on, other than through the counter.
llvm::SetVector<mlir::Value> inputsOf(const StridedLoop &strided);

/// Whether a carried value only gathers terms for the party to reduce, in an order that is free.
bool isOnlyReduced(const StridedLoop &strided, mlir::OpResult result);

} // namespace kernelc
