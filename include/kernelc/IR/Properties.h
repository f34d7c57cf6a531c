// What the cases of the dialect's smaller enumerations are like. MathKinds.h covers kc.math.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::kc {

/// Whether a tile can be loaded from that memory: a buffer, or shared memory.
inline bool canHoldMatrix(Space space) {
  return llvm::is_contained({Space::input, Space::global, Space::shared}, space);
}

/// Whether lowering brings the id in, rather than the language.
inline bool isOfHardware(IdKind kind) {
  using enum IdKind;
  return llvm::is_contained({hw_group, hw_thread, hw_lane, hw_subgroup}, kind);
}

inline bool isVote(CollectiveKind kind) {
  using enum CollectiveKind;
  return llvm::is_contained({any, all, ballot}, kind);
}

/// Whether the lane operand is the source itself, rather than a distance to it.
inline bool namesSourceLane(CollectiveKind kind) {
  return kind == CollectiveKind::broadcast || kind == CollectiveKind::shuffle;
}

inline bool takesLane(CollectiveKind kind) {
  using enum CollectiveKind;
  return namesSourceLane(kind) || llvm::is_contained({shuffle_xor, shuffle_up, shuffle_down}, kind);
}

struct AtomicInfo {
  enum class Operands : uint8_t { Any, Integers, Floats };

  /// What follows `atomic_` in the name of the language's function.
  llvm::StringRef name;
  unsigned arity = 1;
  Operands operands = Operands::Integers;
  bool isBitwise = false;

  bool onFloats() const { return operands == Operands::Floats; }
};

inline AtomicInfo infoOf(AtomicKind kind) {
  using enum AtomicInfo::Operands;
  // clang-format off
  switch (kind) {
  case AtomicKind::load:     return {"load", 0, Any};
  case AtomicKind::store:    return {"store", 1, Any};
  case AtomicKind::exchange: return {"exchange", 1, Any};
  case AtomicKind::cas:      return {"cas", 2, Any};
  case AtomicKind::add:      return {"add"};
  case AtomicKind::sub:      return {"sub"};
  case AtomicKind::min_s:
  case AtomicKind::min_u:    return {"min"};
  case AtomicKind::max_s:
  case AtomicKind::max_u:    return {"max"};
  case AtomicKind::bit_and:  return {.name = "and", .isBitwise = true};
  case AtomicKind::bit_or:   return {.name = "or", .isBitwise = true};
  case AtomicKind::bit_xor:  return {.name = "xor", .isBitwise = true};
  case AtomicKind::addf:     return {"add", 1, Floats};
  case AtomicKind::min:      return {"min", 1, Floats};
  case AtomicKind::max:      return {"max", 1, Floats};
  }
  // clang-format on
  llvm_unreachable("not an atomic operation");
}

} // namespace kernelc::kc
