// Takes a kernel's own vectors apart where SIMD across work-items would do more at once, as with
// the f32x4 of a particle or the u8x4 of a pixel. Code that keeps its vectors is not widened.
// Needs: simplified IR.  Leaves, in such a kernel and with `simd`: no vector.

#include "Common/Bits.h"
#include "Common/Cost.h"
#include "Common/Regions.h"
#include "Common/Words.h"
#include "Groups/Groups.h"
#include "Widen.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"
#include "kernelc/Transforms/Numerics.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc {
namespace {

/// Guesses at the instructions for one register's worth of work-items, either way.
class Estimate {
public:
  Estimate(kc::KernelOp kernel, unsigned registerBits);

  uint64_t kept = 0, split = 0;
  bool hasVectors = false;

private:
  void add(Operation *op, uint64_t frequency);
  uint64_t splitCostOf(kc::AccessOpInterface access) const;

  unsigned registerBits, items;
  ValueFacts facts;
  LaneShapes shapes;
};

DenseMap<Value, Shape> shapesOfIds(kc::KernelOp kernel) {
  DenseMap<Value, Shape> given;
  kernel.walk([&](kc::IdOp id) {
    using enum kc::IdKind;
    if (id.getDim() == 0 &&
        llvm::is_contained({global_id, local_id, local_index, lane_id}, id.getKind()))
      given[id] = Shape::linear(1, llvm::Log2_32(kMaxLanes));
  });
  return given;
}

DenseMap<Value, Shape> shapesOfInputs(kc::KernelOp kernel) {
  DenseMap<Value, Shape> given = shapesOfIds(kernel);
  for (Value parameter : kernel.getBody()->getArguments())
    given[parameter] = Shape::linear(0, 0);
  return given;
}

Estimate::Estimate(kc::KernelOp kernel, unsigned registerBits)
    : registerBits(registerBits), items(registerBits / 32),
      shapes(*kernel.getBody(), items, shapesOfInputs(kernel), facts, LaneShapes::Edges::Ignored) {
  constexpr uint64_t kTripsOfALoop = 8, kMaxFrequency = uint64_t(1) << 30;
  kernel.walk([&](Operation *op) {
    uint64_t frequency = 1;
    for (Operation *outer = op; outer && frequency < kMaxFrequency; outer = outer->getParentOp())
      if (isa<scf::ForOp, scf::WhileOp>(outer))
        frequency *= kTripsOfALoop;
    add(op, frequency);
  });
}

uint64_t Estimate::splitCostOf(kc::AccessOpInterface access) const {
  constexpr uint64_t kCostOfInterleaving = 3;
  uint64_t words = llvm::divideCeil(bitWidth(access.getAccessType()), 32);
  std::optional<int64_t> stride = shapes.strideOf(Address::of(access));
  if (!stride || *stride > kMaxInterleavedBits)
    return words * items;
  return *stride == 0 || *stride <= 32 ? words : words * kCostOfInterleaving;
}

void Estimate::add(Operation *op, uint64_t frequency) {
  auto access = dyn_cast<kc::AccessOpInterface>(op);
  if (!access &&
      (op->getNumResults() != 1 || op->getNumOperands() == 0 || op->getNumRegions() != 0))
    return;
  Type type = access ? access.getAccessType() : op->getResult(0).getType();
  if (!access && bitWidth(op->getOperand(0).getType()) > bitWidth(type) && !isa<kc::ExtractOp>(op))
    type = op->getOperand(0).getType();
  uint64_t lanes = laneCount(type);
  hasVectors |= lanes > 1;
  // Scalar integer arithmetic is mostly for addresses.
  if (!access && (!shapes.of(op->getResult(0)).isVarying() ||
                  (lanes == 1 && !isa<kc::MathOp, kc::ConvertOp, kc::ExtractOp>(op))))
    return;
  kept += frequency * costOf(op) * items * llvm::divideCeil(bitWidth(type), registerBits);

  bool picksLane = isa<kc::ExtractOp, kc::InsertOp>(op);
  if (access)
    split += frequency * splitCostOf(access);
  else if (isa<kc::SwizzleOp>(op) || (picksLane && !constantOf(op->getOperands().back())))
    split +=
        frequency * 2 * lanes * laneCount(op->getOperand(isa<kc::InsertOp>(op) ? 1 : 0).getType());
  else if (!picksLane && !isa<kc::BuildOp, kc::SplatOp, kc::ShuffleOp>(op))
    split += frequency * costOf(op) * lanes * llvm::divideCeil(laneBits(type), 32);
}

/// Narrow lanes travel in whole words, so that neighbouring pixels stay one plain vector.
void splitAccess(kc::AccessOpInterface access) {
  Type type = access.getAccessType();
  if (laneBits(type) < 32 && bitWidth(type) >= 8) {
    Builder b(access);
    unsigned bits = std::min(bitWidth(type), 32U);
    Type words = vectorOf(b.getIntegerType(bits), bitWidth(type) / bits);
    Operation *old = access;
    if (auto store = dyn_cast<kc::StoreOp>(old)) {
      store.getValueMutable().assign(b.bitcast(store.getValue(), words));
    } else {
      Value loaded = b.load(words, Address::of(access));
      replace(old, b.bitcast(loaded, type));
      access = loaded.getDefiningOp<kc::LoadOp>();
    }
  }
  if (laneCount(access.getAccessType()) > 1)
    splitIntoLanes(access);
}

} // namespace

LogicalResult splitShortVectors(ModuleOp module) {
  constexpr uint32_t kMinGroupWidth = 4;
  const Capabilities &capabilities = capabilitiesOf(module);
  kc::KernelOp kernel = kernelOf(module);
  auto group = signatureOf(kernel).group;
  auto stopAtVector = [](Operation *op) {
    return llvm::any_of(op->getResultTypes(), llvm::IsaPred<VectorType>) ? WalkResult::interrupt()
                                                                         : WalkResult::advance();
  };
  if (!capabilities.has(Feature::Simd) || kernel->hasAttr(kFullVectorsAttr) ||
      (group && (*group)[0] < kMinGroupWidth) || !kernel.walk(stopAtVector).wasInterrupted() ||
      shapesOfIds(kernel).empty())
    return success();
  // A near tie goes to the code as it was written.
  if (Estimate estimate(kernel, capabilities.limits.simdBytes * 8);
      !estimate.hasVectors || 5 * estimate.split >= 4 * estimate.kept)
    return success();

  for (kc::AccessOpInterface access : collect<kc::AccessOpInterface>(module))
    if (laneCount(access.getAccessType()) > 1)
      splitAccess(access);
  splitAllVectors(module);
  return simplify(module);
}

} // namespace kernelc
