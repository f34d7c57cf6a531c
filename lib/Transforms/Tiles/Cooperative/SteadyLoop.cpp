// A group takes the steady loop if its first trip needs no checks. Each trip then loads without
// any: the next trip's tiles if it can, and otherwise the first one's again. Only in that case does
// a checked copy follow, at the end of the trip.
//
// The two loops stand side by side. Where one follows the other, NVIDIA's driver copies all the
// sums to other registers in every trip.

#include "SteadyLoop.h"

#include "Common/Regions.h"
#include "Tiles/TileCopy.h"
#include "kernelc/IR/Loops.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// The loads of a pipeline, in any trip that exists.
class Copies {
public:
  Copies(Builder &b, Group &group, const Pipeline &pipeline)
      : b(b), group(group), pipeline(pipeline) {}

  /// `visit` also gets the load's number.
  void forEach(Value counter, function_ref<void(TileCopy &, size_t)> visit) const {
    for (auto [index, load] : llvm::enumerate(pipeline.fills)) {
      TileCopy copy(b, group.facts, Transfer(b, load, pipeline.valuesAt(b, load, counter)),
                    group.tiles.at(tileOf(load)), b.id(kc::IdKind::local_index), group.size);
      visit(copy, index);
    }
  }

  Value needNoChecks(Value counter) const {
    Value all;
    forEach(counter, [&](TileCopy &copy, size_t) { all = b.both(all, copy.needsNoChecks()); });
    return all;
  }

private:
  Builder &b;
  Group &group;
  const Pipeline &pipeline;
};

/// The loop has a trip, and the first one needs no checks.
void feedSteadily(Group &group, const Pipeline &pipeline) {
  scf::ForOp loop = pipeline.loop;
  loop->setAttr(kTailAttr, UnitAttr::get(loop.getContext()));
  Builder b(loop);
  Copies copies(b, group, pipeline);
  Values registers = llvm::map_to_vector<4>(pipeline.fills, [&](Operation *load) {
    return b.alloc(kc::Space::local, Fill::bytesAhead(group, load, group.size), "ahead");
  });
  auto fetch = [&](TileCopy &copy, size_t index) { copy.fetchUnchecked(registers[index]); };
  auto finish = [&](TileCopy &copy, size_t index) { copy.finishUnchecked(registers[index], {}); };
  auto barrier = [&] { b.make<kc::BarrierOp>(/*shared_only=*/true); };

  Value first = loop.getLowerBound();
  Value last = b.sub(loop.getUpperBound(), b.i32(1));
  auto after = [&](Value counter) {
    return b.math(kc::MathKind::min_u, {b.add(counter, b.i32(1)), last});
  };
  // The counter of the tiles that a trip fetches. It is chosen a trip early, so that no load waits
  // for the test.
  Address chosen{b.alloc(kc::Space::local, 4, "fetched")};
  auto choose = [&](Value counter) {
    b.store(b.select(copies.needNoChecks(counter), counter, first), chosen);
  };

  copies.forEach(first, fetch);
  choose(after(first));
  barrier();
  copies.forEach(first, finish);
  barrier();

  b.setInsertionPointToStart(loop.getBody());
  Value fetched = b.load(b.getI32Type(), chosen);
  copies.forEach(fetched, fetch);
  Value next = after(loop.getInductionVar());
  choose(after(next));

  b.setInsertionPoint(loop.getBody()->getTerminator());
  barrier();
  copies.forEach(fetched, finish);
  barrier();
  b.ifThen(b.both(b.ne(fetched, next), b.ne(loop.getInductionVar(), last)), [&] {
    copies.forEach(next, [](TileCopy &copy, size_t) { copy.run({}, /*mayBeAsync=*/false); });
    barrier();
  });
  for (Operation *load : pipeline.fills)
    load->erase();
}

/// A trip that decodes a tile, or has more products than attention's two, is too long to gain.
bool gainsBySteadyLoop(const Group &group, const Pipeline &pipeline) {
  SmallVector<kc::TileMmaOp> products = collect<kc::TileMmaOp>(pipeline.loop);
  return products.size() <= 2 &&
         llvm::all_of(pipeline.fills,
                      [&](Operation *fill) {
                        return isa<kc::TileLoadOp>(fill) &&
                               Fill::bytesAhead(group, fill, group.size) != 0;
                      }) &&
         !containsIf(pipeline.loop, [&](Operation *op) {
           return op != pipeline.loop && isa<scf::ForOp, scf::WhileOp>(op) &&
                  containsIf(op, isTileOperation);
         });
}

} // namespace

void addSteadyLoop(Group &group, const Pipeline &pipeline) {
  if (!gainsBySteadyLoop(group, pipeline))
    return;
  scf::ForOp loop = pipeline.loop;
  Builder b(loop);
  Value first = loop.getLowerBound();
  Value isSteady = b.ifElse(
                        b.ult(first, loop.getUpperBound()),
                        [&] { return Values{Copies(b, group, pipeline).needNoChecks(first)}; },
                        [&] { return Values{b.boolean(false)}; })
                       .front();
  auto branch = b.make<scf::IfOp>(loop.getResultTypes(), isSteady, /*addThenBlock=*/true,
                                  /*addElseBlock=*/true);
  loop->replaceAllUsesWith(branch.getResults());

  b.setInsertionPointToEnd(branch.elseBlock());
  loop->moveBefore(b.make<scf::YieldOp>(loop.getResults()));

  b.setInsertionPointToEnd(branch.thenBlock());
  IRMapping mapping;
  Pipeline steady{.loop = cast<scf::ForOp>(b.clone(*loop, mapping))};
  b.make<scf::YieldOp>(steady.loop.getResults());
  for (Operation *load : pipeline.fills)
    steady.fills.push_back(mapping.lookup(load));
  feedSteadily(group, steady);
}

} // namespace kernelc::tiles
