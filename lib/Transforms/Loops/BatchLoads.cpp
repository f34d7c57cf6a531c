// Unrolls an inner loop on a GPU so that several iterations' loads are in flight at
// once. What is left over goes in batches too, with a guard on each load, so that a short row waits
// for memory only once.
// Needs: loops versioned.  Leaves: the arithmetic in the order that it had.

#include "Batch.h"
#include "Common/Cost.h"
#include "FastPath.h"
#include "InnerLoops.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

/// A power of two. The limits keep a thread's registers few enough for all threads to be resident.
static unsigned chooseBatchSize(scf::ForOp loop, const Batch &batch) {
  constexpr uint64_t kMaxIterations = 16, kMaxRegisters = 32, kMaxCost = 400;
  // Neighbours in memory become one load, and share registers.
  SmallVector<std::pair<kc::LoadOp, uint64_t>> streams;
  for (kc::LoadOp load : batch.loads()) {
    if (load.getMemory().getType().getSpace() == kc::Space::table)
      continue;
    if (streams.size() > kMaxRegisters)
      return 1;
    auto *stream = llvm::find_if(streams, [&](auto &other) {
      return other.first.getMemory() == load.getMemory() &&
             llvm::equal(other.first.getIndices(), load.getIndices());
    });
    if (stream == streams.end())
      stream = &streams.emplace_back(load, 0);
    stream->second += bitWidth(load.getType());
  }
  uint64_t registers = 0;
  for (uint64_t bits : llvm::make_second_range(streams))
    registers += llvm::divideCeil(bits, 32);
  if (registers == 0)
    return 1;
  uint64_t count =
      std::min({kMaxIterations, kMaxRegisters / registers, kMaxCost / totalCostOf(loop),
                ValueFacts().of(loop.getUpperBound()).max});
  return llvm::bit_floor(std::max<uint64_t>(count, 1));
}

/// Runs the `left` iterations from `first` on, which are fewer than `size`.
static Values writeRest(Builder &b, const Batch &batch, Value first, Value left, unsigned size,
                        Values carried) {
  // An iteration that does not run still takes its instructions.
  constexpr unsigned kMaxSize = 4;
  for (unsigned start = 0; start + 1 < size; start += kMaxSize) {
    auto run = [&] {
      SmallVector<Iteration> iterations = {{{{first, 1}}, start}};
      for (unsigned index = start + 1; index < std::min(start + kMaxSize, size - 1); ++index)
        iterations.push_back({{{first, 1}}, index, b.ult(b.i32(index), left)});
      return batch.write(b, iterations, carried);
    };
    carried = b.ifElse(b.ult(b.i32(start), left), run, [&] { return carried; });
  }
  return carried;
}

static void batchLoop(scf::ForOp original, const Capabilities &capabilities) {
  unsigned size = chooseBatchSize(original, Batch(original));
  // A driver that is unsafe with barriers in branches gets no more of them.
  bool hasCooperation = cooperates(original);
  if (size == 1 || (hasCooperation && capabilities.has(Feature::StraightBarriers)))
    return;
  Builder b(original);
  Value count = countOf(b, original);
  scf::ForOp loop = copyFromZero(b, original, original.getLowerBound(), count);
  Batch batch(loop);
  Value batches = b.div(count, size);
  Values carried =
      b.forRange(b.i32(0), batches, loop.getInitArgs(), [&](Value number, ValueRange in) {
        SmallVector<Iteration> iterations;
        for (unsigned index = 0; index < size; ++index)
          iterations.push_back({{{number, size}}, index});
        return batch.write(b, iterations, in);
      });
  b.getInsertionPoint()->getPrevNode()->setAttr(kUnrolledAttr, b.getUnitAttr());
  Value done = b.mul(batches, b.i32(size));
  if (!hasCooperation) {
    replace(original, writeRest(b, batch, done, b.rem(count, size), size, carried));
    loop.erase();
    return;
  }
  // Such an iteration is long, so the loop itself does the rest.
  loop->moveBefore(original);
  loop.setLowerBound(done);
  loop.getInitArgsMutable().assign(carried);
  loop->setAttr(kTailAttr, b.getUnitAttr());
  replace(original, loop.getResults());
}

LogicalResult batchLoads(ModuleOp module) {
  for (scf::ForOp loop : hotLoopsOf(module))
    batchLoop(loop, capabilitiesOf(module));
  return success();
}

} // namespace kernelc
