// Decides how many work-items run as one.

#include "Common/Cost.h"
#include "Common/Regions.h"
#include "Loops/FastPath.h"
#include "Loops/InnerLoops.h"
#include "Widen.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelc {

/// With SIMD: enough lanes to fill a register with the narrowest element, and at least two
/// registers of 32-bit values, whose work overlaps. More only while the values stay in registers.
static unsigned lanesForSimd(scf::ForOp loop, const LaneShapes &shapes, unsigned registerBits) {
  unsigned narrowest = 32;
  unsigned carried = 0;
  unsigned scattered = 0;
  bool isInterleaved = false;
  bool hasLoop = false;
  bool hasDivergentLoop = false;
  loop.getBody()->walk([&](Operation *op) {
    if (auto access = dyn_cast<kc::AccessOpInterface>(op)) {
      std::optional<int64_t> stride = shapes.strideOf(Address::of(access));
      if (stride == bitWidth(access.getAccessType()))
        narrowest = std::min(narrowest, bitWidth(access.getAccessType()));
      else if (isa<kc::AtomicOp>(op) || !stride || *stride > kMaxInterleavedBits)
        ++scattered;
      else
        isInterleaved |= stride != 0;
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
  if (carried > 6 || scattered > 4 || isInterleaved)
    registers = 1;
  else if (hasLoop ? !hasDivergentLoop && carried <= 2 : narrowest <= 8)
    registers = 4;
  return registers * registerBits / 32;
}

namespace {

/// The bits from one work-item's access to the next one's, in code that moves through memory.
struct Traffic {
  uint64_t narrowest = 128, widestLoad = 1, widestStore = 1, loaded = 0;
  unsigned scattered = 0;
  /// The lanes that make whole words of stores which the target cannot do.
  unsigned lanesForWords = 1;
  /// The lanes that make 16-byte stores of elements such as three floats.
  unsigned lanesForOddSizes = 1;
  /// Whether memory is what the code waits for.
  bool onlyStreams = true;
};

} // namespace

/// Such arithmetic takes far longer than memory does, and a copy for each lane only slows drivers.
static bool becomesSoftware(Operation *op, const Capabilities &capabilities) {
  auto math = dyn_cast<kc::MathOp>(op);
  if (!math || !isa<FloatType>(getElementTypeOrSelf(math.getType())))
    return false;
  bool isExact = math.getMode() == kc::Mode::exact;
  if (laneBits(math.getType()) == 64)
    return !capabilities.has(Feature::F64) || (isExact && capabilities.has(Feature::LooseFloats));
  return isExact && capabilities.has(Feature::LooseRoundingF32);
}

/// One lane that fails a check sends them all down the slow path.
static bool hasFewChecks(scf::ForOp loop, const Capabilities &capabilities) {
  constexpr uint64_t kMaxCostly = 4, kMaxCopies = 18;
  return sharesSlowPaths(capabilities)
             ? checkedOperationsIn(loop, capabilities, /*leastCost=*/2) <= kMaxCostly
             : checkedOperationsIn(loop, capabilities) <= kMaxCopies;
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
    std::optional<int64_t> known = access && !isLocal ? shapes.strideOf(Address::of(access)) : 0;
    traffic.scattered += known ? 0 : 1;
    uint64_t stride = known.value_or(0);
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
    if (!llvm::isPowerOf2_64(stride) && stride % 32 == 0 && stride <= kMaxInterleavedBits)
      traffic.lanesForOddSizes =
          std::max<unsigned>(traffic.lanesForOddSizes, 128 / llvm::MinAlign(stride, 128));
    unsigned bits = laneBits(access.getAccessType());
    if (bits < 8 || (bits < 32 && !capabilities.has(bits == 8 ? Feature::Int8 : Feature::Int16)))
      traffic.lanesForWords =
          std::max<unsigned>(traffic.lanesForWords, 32 / llvm::MinAlign(stride, 32));
  });
  traffic.onlyStreams &= stores <= kMaxStores && operations <= kMaxOperations &&
                         hasFewChecks(loop, capabilities) && !capabilities.has(Feature::Serial);
  return traffic;
}

/// Without SIMD: enough for 16-byte accesses in code that only streams, and for whole words where
/// the target cannot store less. Anything else runs best with a thread for each work-item.
static unsigned lanesForMemory(const Traffic &traffic) {
  if (!traffic.onlyStreams)
    return traffic.lanesForWords;
  // A second 16-byte load finds its line in the cache, but a second store would leave the first
  // one's sectors half written.
  unsigned lanes =
      std::min({128 / traffic.narrowest, 256 / traffic.widestLoad, 128 / traffic.widestStore});
  return std::max({lanes, traffic.lanesForWords, traffic.lanesForOddSizes});
}

/// How many vectors of `lanes` one thread should run, to have 16 bytes of loads in flight.
static unsigned chooseSteps(scf::ForOp loop, unsigned lanes, const Capabilities &capabilities) {
  constexpr unsigned kMaxItems = 16;
  ValueFacts facts;
  Traffic traffic = trafficOf(loop, shapesOf(loop, lanes, facts), capabilities);
  if (!traffic.onlyStreams || traffic.loaded == 0)
    return 1;
  return llvm::bit_floor(
      std::max<unsigned>(1, std::min<unsigned>(128 / traffic.loaded, kMaxItems) / lanes));
}

/// How many work-items one thread should run in turn, to share the work that is the same for all.
static unsigned chooseTurns(scf::ForOp loop) {
  constexpr uint64_t kMinSharedCost = 16, kMaxRatio = 12, kMaxTurns = 8;
  uint64_t shared = 0;
  for (Operation &op : *loop->getBlock())
    shared += isa<kc::MathOp, kc::ConvertOp>(op) ? costOf(&op) : 0;
  // Half of a division is the divisor's reciprocal.
  loop.walk([&](kc::MathOp op) {
    if (costOf(op) > 1 && op.getInputs().size() == 2 && op.getKind() != kc::MathKind::pow &&
        !matchPattern(op.getInputs().back(), m_Constant()) &&
        loop.isDefinedOutsideOfLoop(op.getInputs().back()))
      shared += costOf(op) / 2;
  });
  if (shared < kMinSharedCost || hasInnerLoop(loop))
    return 1;
  // Enough for the shared work to become a small part. More would leave a small grid few threads.
  return llvm::bit_floor(
      std::clamp<uint64_t>(kMaxRatio * shared / totalCostOf(loop), 1, kMaxTurns));
}

static unsigned chooseLanes(scf::ForOp loop, const Capabilities &capabilities, unsigned limit) {
  ValueFacts facts;
  LaneShapes shapes = shapesOf(loop, limit, facts);
  unsigned registerBits = capabilities.has(Feature::Simd) ? capabilities.limits.simdBytes * 8 : 0;
  unsigned lanes = lanesForMemory(trafficOf(loop, shapes, capabilities));
  if (registerBits != 0)
    lanes = std::max(lanes, lanesForSimd(loop, shapes, registerBits));
  lanes = std::min(lanes, limit);
  return lanes == 1 || shapesOf(loop, lanes, facts).canWiden() ? lanes : 1;
}

/// Most loops are too simple to gain from a fast path, and are spared the trial.
static bool mayGainFromFastPath(scf::ForOp loop, bool isSerial) {
  constexpr uint64_t kMaxSize = 2048;
  constexpr unsigned kMinChecks = 5;
  // On a GPU, inner loops get versions of their own.
  if (sizeOf(loop) > kMaxSize || (!isSerial && hasInnerLoop(loop)))
    return false;
  unsigned checks = 0;
  bool hasEdges = false;
  loop.walk([&](Operation *op) {
    using enum kc::MathKind;
    if (auto access = dyn_cast<kc::AccessOpInterface>(op); access && access.getGuard())
      ++checks;
    if (auto math = dyn_cast<kc::MathOp>(op))
      hasEdges |= kc::infoOf(math.getKind()).isDivision ||
                  llvm::is_contained({min_s, min_u, max_s, max_u}, math.getKind());
  });
  return hasEdges || checks >= (hasInnerLoop(loop) ? 1 : kMinChecks);
}

static unsigned wordLanesOf(scf::ForOp loop, const Capabilities &capabilities, unsigned limit) {
  ValueFacts facts;
  return trafficOf(loop, shapesOf(loop, limit, facts), capabilities).lanesForWords;
}

static void remarkOnScattered(scf::ForOp loop, unsigned lanes, const Capabilities &capabilities) {
  if (lanes == 1 || !capabilities.has(Feature::Simd))
    return;
  ValueFacts facts;
  LaneShapes shapes = shapesOf(loop, lanes, facts);
  DenseSet<Location> remarked;
  loop.walk([&](kc::AccessOpInterface access) {
    std::optional<int64_t> stride = shapes.strideOf(Address::of(access));
    if (isa<BlockArgument>(access.getMemory()) && !isa<kc::AtomicOp>(*access) &&
        (!stride || *stride > kMaxInterleavedBits) && remarked.insert(access.getLoc()).second)
      emitRemark(access.getLoc(), "this access to '")
          << nameOf(access.getMemory())
          << "' goes lane by lane: neighbouring work-items do not use neighbouring elements";
  });
}

static bool isWorthItsTest(const FastPath &path, unsigned lanes) {
  constexpr unsigned kMinChecksSaved = 3;
  return path.checksInLoops > 0 || path.checks >= path.tests + kMinChecksSaved ||
         (lanes > 1 && (path.edges > 0 || path.checksInBranches >= kMinChecksSaved));
}

static void tryFastPath(LanePlan &plan, scf::ForOp loop, const Capabilities &capabilities,
                        unsigned limit) {
  // A GPU's thread has as many registers as its greediest path needs.
  constexpr uint64_t kMaxCost = 768, kMaxScattered = 16;
  Builder b(loop);
  FastPath trial = makeFastPath(b, loop, loop.getLowerBound(), limit);
  unsigned lanes = chooseLanes(trial.loop, capabilities, limit);
  bool widensGeneralPath = plan.lanes > 1;
  if (!capabilities.has(Feature::Serial)) {
    ValueFacts facts;
    Traffic traffic = trafficOf(loop, shapesOf(loop, limit, facts), capabilities);
    uint64_t affordable =
        llvm::bit_floor(std::max<uint64_t>(kMaxCost / totalCostOf(trial.loop), 1));
    lanes = std::min<uint64_t>(
        lanes, std::max<uint64_t>(affordable, wordLanesOf(trial.loop, capabilities, limit)));
    widensGeneralPath &= traffic.scattered * lanes <= kMaxScattered;
  }
  if (isWorthItsTest(trial, lanes) && (lanes > 1 || plan.lanes == 1)) {
    remarkOnScattered(trial.loop, lanes, capabilities);
    plan = {lanes, lanes > 1 ? chooseSteps(trial.loop, lanes, capabilities) : 1,
            /*hasFastPath=*/true, widensGeneralPath};
  }
  trial.loop.erase();
}

LanePlan planLanes(scf::ForOp loop, const Capabilities &capabilities, unsigned limit) {
  // Each of a vertex's writes runs all of it again.
  if (capabilities.has(Feature::Raster))
    return {};
  bool isSerial = capabilities.has(Feature::Serial);
  LanePlan plan{chooseLanes(loop, capabilities, limit)};
  plan.count = plan.lanes > 1 ? chooseSteps(loop, plan.lanes, capabilities) : 1;
  if (mayGainFromFastPath(loop, isSerial))
    tryFastPath(plan, loop, capabilities, limit);
  if (!plan.hasFastPath)
    remarkOnScattered(loop, plan.lanes, capabilities);
  if (plan.lanes == 1 && !isSerial)
    plan.count = chooseTurns(loop);
  if (plan.lanes == 1 && limit > 1 && capabilities.has(Feature::Simd)) {
    ValueFacts facts;
    emitRemark(loop.getLoc(), "work-items run one at a time here, ")
        << (shapesOf(loop, limit, facts).canWiden()
                ? "since most of their accesses are scattered"
                : "since their own vectors already fill as much of a register");
  }
  return plan;
}

} // namespace kernelc
