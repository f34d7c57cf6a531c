// Memory: indexing, slicing, loads, stores, and copies of aggregates. Every access has a scalar or
// vector type, so that a later pass can turn local memory back into values.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// An aggregate with more scalars and vectors than this is copied or zeroed by a loop.
constexpr std::uint64_t kMaxUnrolledLeaves = 64;

Operand allocate(Emitter &e, Type type, kc::Space space, StringRef name);
/// Reads a Variable, or a Place of a scalar, a vector or an enum; leaves anything else alone.
Operand read(Emitter &e, const Operand &operand);
/// `target` is a Place or a Variable, and `value` has its type.
void store(Emitter &e, const Operand &target, const Operand &value);
void storeZero(Emitter &e, const Operand &target);

/// An aggregate that later assignments cannot change.
Operand hold(Emitter &e, const Operand &aggregate, StringRef name = {});
/// An aggregate as a List of Numbers and Lists.
Operand explode(Emitter &e, const Operand &operand);
/// `memory`, which nothing writes from here on.
Operand frozen(Emitter &e, const Operand &memory);
Operand select(Emitter &e, const Operand &condition, const Operand &ifTrue, const Operand &ifFalse);

Operand part(Emitter &e, const Operand &aggregate, size_t index);
/// Adds to `guard` that `index` is below `length`. Gives it as a `u32`, or null if it cannot be.
Value checkIndex(Emitter &e, const Operand &index, Value length, Value &guard);
/// The first and the last of a slice, as far as they exist. A bound that is left out is Nothing.
std::pair<Value, Value> clampBounds(Emitter &e, ArrayRef<Operand> bounds, Value length);
Operand indexInto(Emitter &e, const Operand &base, const Operand &index);

/// `type` is that of the view, here and below.
Operand asView(Emitter &e, const Operand &array, Type type);
Operand reinterpret(Emitter &e, const Operand &whole, Type type);
Operand slice(Emitter &e, const Operand &whole, ArrayRef<Operand> bounds);

} // namespace kernelc::irgen
