// Unrolls an inner loop on a GPU so that several iterations' loads from buffers are in flight at
// once. What is left over goes in batches too, in which an iteration past the end loads the last
// one's values again and then does nothing: a short row then waits for memory only once.
// Needs: loops versioned.  Leaves: the arithmetic in the order that it had.

#include "Batch.h"
#include "Common/Cost.h"
#include "Common/Knob.h"
#include "FastPath.h"
#include "InnerLoops.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

/// A power of two. The limits keep a thread's registers few enough for all threads to be resident.
static unsigned chooseBatchSize(scf::ForOp loop, const Batch &batch) {
  const uint64_t kMaxIterations = knob("KC_U", 8), kMaxRegisters = knob("KC_REGS", 16),
                 kMaxBits = knob("KC_BITS", 512), kMaxCost = knob("KC_COST", 400);
  // Neighbours in memory become one load, and share registers.
  SmallVector<std::pair<kc::LoadOp, uint64_t>> streams;
  for (kc::LoadOp load : batch.loads()) {
    if (!isa<BlockArgument>(load.getMemory()))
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
  uint64_t registers = 0, bits = 0;
  for (uint64_t size : llvm::make_second_range(streams)) {
    registers += llvm::divideCeil(size, 32);
    bits += size;
  }
  if (bits == 0)
    return 1;
  uint64_t count =
      std::min({kMaxIterations, kMaxRegisters / registers, kMaxBits / bits,
                kMaxCost / totalCostOf(loop), ValueFacts().of(loop.getUpperBound()).max});
  return llvm::bit_floor(std::max<uint64_t>(count, 1));
}

static Values writeRest(Builder &b, const Batch &batch, Value first, Value count, unsigned size,
                        ValueRange carried) {
  Value left = b.sub(count, first);
  Value batches = b.div(b.add(left, b.i32(size - 1)), size);
  scf::ForOp loop;
  Values results = b.forRange(b.i32(0), batches, carried, [&](Value number, ValueRange in) {
    loop = scf::getForInductionVarOwner(number);
    Value start = b.add(first, b.mul(number, b.i32(size)));
    Value last = b.sub(b.sub(count, b.i32(1)), start);
    SmallVector<Iteration> iterations = {{.terms = {{start, 1}}}};
    for (unsigned index = 1; index < size; ++index)
      iterations.push_back(
          {.terms = {{start, 1}, {b.math(kc::MathKind::min_u, {last, b.i32(index)}), 1}},
           .runs = b.ule(b.i32(index), last)});
    return batch.write(b, iterations, in);
  });
  loop->setAttr(kTailAttr, b.getUnitAttr());
  return results;
}

static void batchLoop(scf::ForOp original) {
  constexpr unsigned kRestSize = 4;
  unsigned size = chooseBatchSize(original, Batch(original));
  if (size == 1)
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
  // An iteration that does nothing still computes, which only a cheap one can afford.
  replace(original, writeRest(b, batch, b.mul(batches, b.i32(size)), count,
                              size >= kRestSize ? kRestSize : 1, carried));
  loop.erase();
}

LogicalResult batchLoads(ModuleOp module) {
  for (scf::ForOp loop : hotLoopsOf(module))
    batchLoop(loop);
  return success();
}

} // namespace kernelc
