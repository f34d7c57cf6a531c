#include "Schedule.h"

#include "Common/Regions.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// A running product, or a release that must wait for those before it.
struct Pending {
  kc::TileMmaOp product;
  const Release *release = nullptr;
  /// Whether it is from the trip before.
  bool isCarried = false;
};

class BlockSchedule {
public:
  /// Unless it `emits`, the schedule only finds what is pending at the end.
  BlockSchedule(const Group &group, ArrayRef<Release> releases, Block &block, bool emits)
      : group(group), releases(releases), block(block), b(Builder::atStartOf(&block)),
        emits(emits) {}

  void visitOperations() {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      b.setInsertionPoint(op);
      finishThrough(
          [&](const Pending &entry) { return entry.product && mustFinish(entry.product, op); });
      if (auto product = dyn_cast<kc::TileMmaOp>(op); product && !needsPartialSums(product))
        queue.push_back({product});
      b.setInsertionPointAfter(op);
      for (const Release &release : releases)
        if (release.after == op)
          queue.push_back({.release = &release});
      finishFirst(0);
    }
    b.setInsertionPoint(&block, block.mightHaveTerminator() ? block.getTerminator()->getIterator()
                                                            : block.end());
  }

  void carry(ArrayRef<Pending> entries, scf::ForOp around) {
    loop = around;
    queue.assign(entries.begin(), entries.end());
    for (Pending &entry : queue)
      entry.isCarried = true;
  }

  void finishCarried() { finishThrough(std::mem_fn(&Pending::isCarried)); }
  void finishAll() { finishFirst(queue.size()); }
  /// What the last trip leaves is finished after the loop.
  void finishAfterLoop() {
    b.setInsertionPointAfter(loop);
    carry(SmallVector<Pending>(queue), loop);
    isAfterLoop = true;
    finishAll();
  }

  SmallVector<Pending> queue;

private:
  bool mustFinish(kc::TileMmaOp running, Operation *op) const {
    Value sums = running.getSums();
    if (auto next = dyn_cast<kc::TileMmaOp>(op); next && !needsPartialSums(next))
      // On its next trip, a product would put its new left operand in the same registers.
      return next.getLeft() == sums || (next == running && !isTile(next.getLeft())) ||
             (next.getSums() == sums && next->hasAttr(kFromZeroAttr));
    return containsIf(op, [&](Operation *inner) {
      return isa<kc::TileMmaOp>(inner) || llvm::is_contained(inner->getOperands(), sums) ||
             !writtenTilesOf(inner).empty();
    });
  }

  void finishThrough(function_ref<bool(const Pending &)> isDue) {
    finishFirst(queue.rend() - llvm::find_if(llvm::reverse(queue), isDue));
  }

  /// Finishes that many entries, and the releases that then wait for nothing.
  void finishFirst(size_t count) {
    while (count < queue.size() && queue[count].release)
      ++count;
    if (emits) {
      await(ArrayRef(queue).take_front(count), ArrayRef(queue).drop_front(count));
      for (const Pending &entry : ArrayRef(queue).take_front(count))
        if (entry.release)
          entry.release->emit(b, entry.isCarried ? hasEarlierTrip() : Value(), entry.isCarried);
    }
    queue.erase(queue.begin(), queue.begin() + std::ptrdiff_t(count));
  }

  Value hasEarlierTrip() {
    return isAfterLoop ? b.ult(loop.getLowerBound(), loop.getUpperBound())
                       : b.ne(loop.getInductionVar(), loop.getLowerBound());
  }

  /// Sums that no running product adds to pass through the wait, so that no use moves above it.
  void await(ArrayRef<Pending> done, ArrayRef<Pending> rest) {
    llvm::SetVector<Value> finished;
    for (Pending entry : done)
      if (entry.product)
        finished.insert(entry.product.getSums());
    if (finished.empty())
      return;
    unsigned running = 0;
    for (Pending entry : rest)
      if (entry.product) {
        finished.remove(entry.product.getSums());
        ++running;
      }
    Values sums;
    for (Value accumulator : finished)
      sums.append(group.accumulators.at(accumulator).read(b));
    ValueRange handed =
        b.make<kc::WarpgroupWaitOp>(ValueRange(sums).getTypes(), sums, running).getResults();
    for (Value accumulator : finished) {
      const Accumulator &own = group.accumulators.at(accumulator);
      own.write(b, 0, handed.take_front(own.layout.count()));
      handed = handed.drop_front(own.layout.count());
    }
  }

  const Group &group;
  ArrayRef<Release> releases;
  Block &block;
  Builder b;
  bool emits;
  scf::ForOp loop;
  bool isAfterLoop = false;
};

void schedule(const Group &group, ArrayRef<Release> releases, Block &block,
              unsigned spareRegisters) {
  BlockSchedule real(group, releases, block, /*emits=*/true);
  const Release *own = llvm::find_if(
      releases, [&](Release release) { return release.loop && release.loop.getBody() == &block; });
  // What a trip leaves running does not depend on what it began with, which is all older.
  BlockSchedule trial(group, releases, block, /*emits=*/false);
  trial.visitOperations();
  unsigned kept = 0;
  bool canCarry = own != releases.end();
  for (Pending entry : trial.queue)
    if (entry.product && !isTile(entry.product.getLeft())) {
      kept += group.accumulators.at(entry.product.getLeft()).layout.count() / 2;
      // The next trip's left operand goes in the same registers, and the driver's compiler takes
      // them for free unless that is computed after a wait.
      canCarry &= followsProduct(entry.product);
    }
  if (!canCarry || kept > spareRegisters) {
    real.visitOperations();
    return real.finishAll();
  }
  real.carry(trial.queue, own->loop);
  real.visitOperations();
  real.finishCarried();
  real.finishAfterLoop();
}

} // namespace

void scheduleProducts(const Group &group, ArrayRef<Release> releases, unsigned spareRegisters) {
  DenseSet<Block *> blocks;
  for (kc::TileMmaOp product : group.products)
    blocks.insert(product->getBlock());
  for (const Release &release : releases)
    blocks.insert(release.after->getBlock());
  // Outer blocks first, so that nothing comes between a loop and the wait that ends it.
  group.kernel->walk<WalkOrder::PreOrder>([&](Block *block) {
    if (blocks.contains(block))
      schedule(group, releases, *block, spareRegisters);
  });
}

} // namespace kernelc::tiles
