// Loads each element once where the vectors of a stencil overlap, in pieces that are likely to be
// aligned. A processor with SIMD loads at any address as quickly, and is left alone.
//   x[i - 1 .. i + 3], x[i .. i + 4], x[i + 1 .. i + 5]   =>   x[i - 1], x[i .. i + 4], x[i + 4]
// Needs: simplified IR, so that constants are in the offsets.  Leaves: fewer loads.

#include "Common/Regions.h"
#include "Common/Words.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

using Loads = SmallVector<kc::LoadOp>;

static uint64_t endOf(kc::LoadOp load) { return load.getOffset() + bitWidth(load.getType()); }

/// `run` is in address order and has no gaps, up to `end`.
static void merge(ArrayRef<kc::LoadOp> run, uint64_t end) {
  constexpr uint64_t kWideBits = 128;
  kc::LoadOp lowest = run.front();
  Builder b(
      *llvm::min_element(run, [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); }));
  Type lane = getElementTypeOrSelf(lowest.getType());
  Address address = Address::of(lowest);
  uint64_t begin = address.offset;
  // As if everything but the constant part of the address were aligned.
  auto phase = uint64_t(LinearForm::of(address).constant);
  if (phase % laneBits(lane) != 0)
    return;
  Values lanes;
  for (uint64_t done = 0, bits = 0; begin + done < end; done += bits) {
    bits = std::min(llvm::MinAlign(phase + done, kWideBits), llvm::bit_floor(end - begin - done));
    Value piece = b.load(vectorOf(lane, bits / laneBits(lane)), address.plus(done));
    piece.getDefiningOp()->setAttr(kLikelyAlignedAttr, b.getUnitAttr());
    for (unsigned index = 0; index < laneCount(piece.getType()); ++index)
      lanes.push_back(b.extract(piece, index));
  }
  Values results = llvm::map_to_vector<4>(run, [&](kc::LoadOp load) {
    return b.build(ArrayRef(lanes).slice((load.getOffset() - begin) / laneBits(lane),
                                         laneCount(load.getType())));
  });
  for (auto [load, result] : llvm::zip(run, results))
    replace(load, result);
}

static void mergeRuns(Loads &loads) {
  llvm::sort(loads, [](kc::LoadOp x, kc::LoadOp y) { return x.getOffset() < y.getOffset(); });
  for (size_t first = 0, last = 0; first < loads.size(); first = last) {
    uint64_t end = endOf(loads[first]);
    for (last = first + 1; last < loads.size() && loads[last].getOffset() < end; ++last)
      end = std::max(end, endOf(loads[last]));
    if (last - first > 1)
      merge(ArrayRef(loads).slice(first, last - first), end);
  }
}

static void visit(Block &block) {
  constexpr size_t kMaxGroups = 64;
  SmallVector<Loads> groups;
  for (kc::LoadOp load : block.getOps<kc::LoadOp>()) {
    if (load.getMemory().getType().getSpace() != kc::Space::input || load.getGuard() ||
        laneCount(load.getType()) == 1 || isLaneWise(Address::of(load)) ||
        load.getOffset() % laneBits(load.getType()) != 0)
      continue;
    auto *group = llvm::find_if(groups, [&](Loads &others) {
      kc::LoadOp other = others.front();
      return other.getMemory() == load.getMemory() && other.getType() == load.getType() &&
             other.getStrides() == load.getStrides() &&
             llvm::equal(other.getIndices(), load.getIndices());
    });
    if (group != groups.end())
      group->push_back(load);
    else if (groups.size() < kMaxGroups)
      groups.push_back({load});
  }
  for (Loads &group : groups)
    mergeRuns(group);
}

LogicalResult mergeOverlappingLoads(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::Serial))
    kernelOf(module).walk([](Block *block) { visit(*block); });
  return success();
}

} // namespace kernelc
