// Decides how many work-items run as one.

#include "Regions.h"
#include "Widen.h"

using namespace mlir;

namespace kernelc {

/// With SIMD: enough lanes to fill a register with the narrowest element, and at least two
/// registers of 32-bit values, whose work overlaps. More only while the values stay in registers.
static unsigned lanesForSimd(scf::ForOp loop, const LaneShapes &shapes, unsigned registerBits) {
  unsigned narrowest = 32;
  unsigned carried = 0;
  unsigned scattered = 0;
  bool hasLoop = false;
  bool hasDivergentLoop = false;
  loop.getBody()->walk([&](Operation *op) {
    if (auto access = dyn_cast<kc::AccessOpInterface>(op)) {
      std::optional<int64_t> stride = shapes.strideOf(Address::of(access));
      if (stride == bitWidth(access.getAccessType()))
        narrowest = std::min(narrowest, bitWidth(access.getAccessType()));
      else if (stride != 0 || isa<kc::AtomicOp>(op))
        ++scattered;
    }
    if (isa<scf::ForOp, scf::WhileOp>(op)) {
      hasLoop = true;
      hasDivergentLoop |= isa<scf::WhileOp>(op) && shapes.diverges(op);
      carried = std::max(carried, op->getNumResults());
    }
  });
  // A scattered access is an instruction for each lane, so many of them are all code and no gain.
  if (scattered > 24)
    return 1;
  unsigned registers = 2;
  if (carried > 6 || scattered > 4)
    registers = 1;
  else if (hasLoop ? !hasDivergentLoop && carried <= 2 : narrowest <= 8)
    registers = 4;
  return registers * registerBits / 32;
}

/// Without: enough for 16-byte accesses in code that only streams, and for whole words where the
/// target cannot store less. Anything else runs best with a thread for each work-item.
static unsigned lanesForMemory(scf::ForOp loop, const LaneShapes &shapes,
                               const Capabilities &capabilities) {
  unsigned forWords = 1;
  unsigned stores = 0;
  uint64_t narrowest = 128;
  uint64_t widest = 1;
  bool onlyStreams = !capabilities.has("serial");
  loop.getBody()->walk([&](Operation *op) {
    onlyStreams &= !isa<scf::ForOp, scf::WhileOp, kc::AtomicOp, kc::CallOp>(op);
    auto access = dyn_cast<kc::AccessOpInterface>(op);
    if (!access)
      return;
    Address address = Address::of(access);
    onlyStreams &= address.space() != kc::Space::local;
    uint64_t stride = shapes.strideOf(address).value_or(0);
    if (stride == 0 || address.space() == kc::Space::local)
      return;
    stores += isa<kc::StoreOp>(op) ? 1 : 0;
    unsigned bits = laneBits(access.getAccessType());
    bool canStore = bits >= 32 || (bits >= 8 && capabilities.has(bits == 8 ? "int8" : "int16"));
    if (isa<kc::StoreOp>(op) && !canStore)
      forWords = std::max<unsigned>(forWords, 32 / llvm::MinAlign(stride, 32));
    narrowest = std::min(narrowest, llvm::PowerOf2Ceil(stride));
    widest = std::max(widest, llvm::PowerOf2Ceil(stride));
  });
  // With many stores a thread has enough in flight, and a copy of each per lane only slows drivers.
  onlyStreams &= stores <= 8;
  // Past 32 bytes for each thread, one access of neighbouring threads spans too many cache lines.
  uint64_t forStreams = onlyStreams ? std::min(128 / narrowest, 256 / widest) : 1;
  return std::max<unsigned>(forWords, forStreams);
}

unsigned chooseLanes(scf::ForOp loop, const Capabilities &capabilities, unsigned limit) {
  LaneShapes shapes = shapesOf(loop, limit);
  unsigned registerBits = capabilities.has("simd") ? capabilities.limits.simdBytes * 8 : 0;
  unsigned lanes = lanesForMemory(loop, shapes, capabilities);
  if (registerBits != 0)
    lanes = std::max(lanes, lanesForSimd(loop, shapes, registerBits));
  lanes = std::min(lanes, limit);
  if (lanes == 1 || shapesOf(loop, lanes).canWiden())
    return lanes;
  if (registerBits != 0)
    emitRemark(loop.getLoc(), "work-items run one at a time here, each with its own vectors");
  return 1;
}

} // namespace kernelc
