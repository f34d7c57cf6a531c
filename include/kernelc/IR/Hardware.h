// The instructions that tiles are lowered to. See Hardware.td.

#pragma once

#include "kernelc/ABI/Capability.h"
#include "kernelc/IR/Tiles.h"

namespace kernelc::kc {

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
