// Reaching a value through the aligned 32-bit word that holds it.

#pragma once

#include "kernelc/ABI/Capabilities.h"
#include "kernelc/Analysis/ValueFacts.h"

namespace kernelc {

/// Whether the target reads and writes any number of bytes at any alignment, with masks or indices.
inline bool accessesAnyBytes(const Capabilities &capabilities) {
  return capabilities.has(Feature::Serial) && capabilities.has(Feature::Int8) &&
         capabilities.has(Feature::Int16);
}

/// Whether the guard or an index is a vector.
bool isLaneWise(const Address &address);

/// Marks an access whose alignment is unknown, but worth testing when the kernel runs. On a scalar
/// access, it speaks of the run of neighbours that may start there.
constexpr llvm::StringLiteral kLikelyAlignedAttr = "kc.likely_aligned";

/// Marks a load that is one of many in flight. It joins no other whose guard differs, since that
/// takes a branch, and each branch would wait for its own loads.
constexpr llvm::StringLiteral kInFlightAttr = "kc.in_flight";

/// The index of the element of a buffer parameter that an access of `bits` lies in, or null.
mlir::Value elementIndexOf(const Address &address, uint64_t bits);

/// Replaces a load or store of a vector with one for each lane.
void splitIntoLanes(kc::AccessOpInterface access);

/// Moves an access with a scalar guard into a branch; a result is zero otherwise.
void branchOnGuard(kc::AccessOpInterface access);

struct UnitAddress {
  /// Every stride and the offset are whole units.
  Address unit;
  /// An i32: the bits from the start of that unit.
  mlir::Value shift;
};

/// Rounds an address down to a multiple of `unitBits`, with no sum that could wrap.
UnitAddress roundDown(Builder &b, const Address &address, unsigned unitBits, ValueFacts &facts);

mlir::Value extractField(Builder &b, mlir::Value word, mlir::Value shift, mlir::Type type);
mlir::Value insertField(Builder &b, mlir::Value word, mlir::Value shift, mlir::Value field);

/// Atomically replaces the integer at `address` with `update` of it, and returns the old value.
mlir::Value updateAtomically(Builder &b, mlir::Type type, const Address &address,
                             llvm::function_ref<mlir::Value(mlir::Value)> update);

} // namespace kernelc
