// Decides how many work-items run as one.

#include "Common/Regions.h"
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

namespace {

/// The bits from one work-item's access to the next one's, in code that moves through memory.
struct Traffic {
  uint64_t narrowest = 128, widestLoad = 1, widestStore = 1, loaded = 0;
  /// The lanes that make whole words of stores which the target cannot do.
  unsigned lanesForWords = 1;
  /// Whether memory is what the code waits for.
  bool onlyStreams = true;
};

} // namespace

/// Such arithmetic takes far longer than memory does, and a copy for each lane only slows drivers.
static bool becomesSoftware(Operation *op, const Capabilities &capabilities) {
  auto math = dyn_cast<kc::MathOp>(op);
  if (!math || !isa<FloatType>(getElementTypeOrSelf(math.getType())))
    return false;
  return (laneBits(math.getType()) == 64 && !capabilities.has(Feature::F64)) ||
         (math.getMode() == kc::Mode::exact && capabilities.has(Feature::LooseFloats));
}

static Traffic trafficOf(scf::ForOp loop, const LaneShapes &shapes,
                         const Capabilities &capabilities) {
  // With more, a thread has enough in flight as it is.
  constexpr unsigned kMaxStores = 8;
  // With more, arithmetic is what it waits for, and the copies would only take time to compile.
  constexpr unsigned kMaxOperations = 256;
  Traffic traffic;
  unsigned stores = 0;
  unsigned operations = 0;
  loop.getBody()->walk([&](Operation *op) {
    ++operations;
    auto access = dyn_cast<kc::AccessOpInterface>(op);
    bool isLocal = access && access.getMemory().getType().getSpace() == kc::Space::local;
    if (isLocal || isa<scf::ForOp, scf::WhileOp, kc::AtomicOp, kc::CallOp>(op) ||
        becomesSoftware(op, capabilities))
      traffic.onlyStreams = false;
    uint64_t stride = access && !isLocal ? shapes.strideOf(Address::of(access)).value_or(0) : 0;
    if (stride == 0)
      return;
    traffic.narrowest = std::min(traffic.narrowest, llvm::PowerOf2Ceil(stride));
    uint64_t &widest = isa<kc::LoadOp>(op) ? traffic.widestLoad : traffic.widestStore;
    widest = std::max(widest, llvm::PowerOf2Ceil(stride));
    if (isa<kc::LoadOp>(op)) {
      traffic.loaded += bitWidth(access.getAccessType());
      return;
    }
    ++stores;
    unsigned bits = laneBits(access.getAccessType());
    if (bits < 8 || (bits < 32 && !capabilities.has(bits == 8 ? Feature::Int8 : Feature::Int16)))
      traffic.lanesForWords =
          std::max<unsigned>(traffic.lanesForWords, 32 / llvm::MinAlign(stride, 32));
  });
  traffic.onlyStreams &=
      stores <= kMaxStores && operations <= kMaxOperations && !capabilities.has(Feature::Serial);
  return traffic;
}

/// Without SIMD: enough for 16-byte accesses in code that only streams, and for whole words where
/// the target cannot store less. Anything else runs best with a thread for each work-item.
static unsigned lanesForMemory(const Traffic &traffic) {
  if (!traffic.onlyStreams)
    return traffic.lanesForWords;
  // A second 16-byte load finds its line in the cache, but a second store would leave the first
  // one's sectors half written.
  return std::max<unsigned>(
      traffic.lanesForWords,
      std::min({128 / traffic.narrowest, 256 / traffic.widestLoad, 128 / traffic.widestStore}));
}

unsigned chooseSteps(scf::ForOp loop, unsigned lanes, const Capabilities &capabilities) {
  constexpr unsigned kMaxItems = 16;
  ValueFacts facts;
  Traffic traffic = trafficOf(loop, shapesOf(loop, lanes, facts), capabilities);
  if (!traffic.onlyStreams || traffic.loaded == 0)
    return 1;
  return llvm::bit_floor(
      std::max<unsigned>(1, std::min<unsigned>(128 / traffic.loaded, kMaxItems) / lanes));
}

unsigned chooseLanes(scf::ForOp loop, const Capabilities &capabilities, unsigned limit) {
  // Each of a vertex's writes runs all of it again.
  if (capabilities.has(Feature::Raster))
    return 1;
  ValueFacts facts;
  LaneShapes shapes = shapesOf(loop, limit, facts);
  unsigned registerBits = capabilities.has(Feature::Simd) ? capabilities.limits.simdBytes * 8 : 0;
  unsigned lanes = lanesForMemory(trafficOf(loop, shapes, capabilities));
  if (registerBits != 0)
    lanes = std::max(lanes, lanesForSimd(loop, shapes, registerBits));
  lanes = std::min(lanes, limit);
  if (lanes == 1 || shapesOf(loop, lanes, facts).canWiden())
    return lanes;
  if (registerBits != 0)
    emitRemark(loop.getLoc(), "work-items run one at a time here, each with its own vectors");
  return 1;
}

} // namespace kernelc
