// The instructions that tiles are lowered to. See Hardware.td.

#pragma once

#include "kernelc/ABI/Capability.h"
#include "kernelc/IR/Tiles.h"

namespace kernelc::kc {

/// How many inputs a kc.pair_math of that kind takes, or 0 if there is none.
inline size_t inputsOfPairMath(MathKind kind) {
  if (kind == MathKind::mul_add)
    return 3;
  return kind == MathKind::add || kind == MathKind::sub || kind == MathKind::mul ? 2 : 0;
}

template <HardwareFamily Family>
struct InFamily {
  template <typename Op>
  class Impl : public mlir::OpTrait::TraitBase<Op, Impl> {};
};

struct InFlightResource : mlir::SideEffects::Resource::Base<InFlightResource> {
  llvm::StringRef getName() final { return "in flight"; }
};

struct ThreadStateResource : mlir::SideEffects::Resource::Base<ThreadStateResource> {
  llvm::StringRef getName() final { return "thread state"; }
};

} // namespace kernelc::kc

#define GET_OP_CLASSES
#include "kernelc/IR/Hardware.h.inc"

namespace kernelc {

CooperativeShape shapeOfProduct(kc::FragmentMmaOp op);

} // namespace kernelc
