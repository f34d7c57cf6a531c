#include "Registers.h"

#include "Common/Regions.h"

using namespace mlir;

namespace kernelc::tiles {

namespace {

/// Where in the kernel an accumulator holds something, by the numbers of its operations in order.
class Lifetimes {
public:
  explicit Lifetimes(kc::KernelOp kernel) {
    unsigned next = 0;
    kernel->walk([&](Operation *op, const WalkStage &stage) {
      if (stage.isBeforeAllRegions())
        spans[op].first = next;
      // A map is one step, in which accumulators that end make room for those that begin.
      spans[op].second = isa<kc::TileMapOp>(op) ? spans[op].first : ++next;
      ++next;
    });
  }

  /// From its first use to its last. A loop that has only some of the uses counts as one.
  std::pair<unsigned, unsigned> of(Value accumulator) const {
    std::pair<unsigned, unsigned> life = {UINT_MAX, 0};
    for (Operation *user : accumulator.getUsers()) {
      Operation *extent = user;
      for (Operation *outer = user->getParentOp(); !llvm::all_of(
               accumulator.getUsers(), [&](Operation *op) { return outer->isAncestor(op); });
           outer = outer->getParentOp())
        if (isa<scf::ForOp, scf::WhileOp>(outer))
          extent = outer;
      auto [first, last] = spans.at(extent);
      life = {std::min(life.first, first), std::max(life.second, last)};
    }
    return life;
  }

  bool spansOver(Value accumulator, Operation *op) const {
    auto [first, last] = of(accumulator);
    return first < spans.at(op).first && spans.at(op).second < last;
  }

private:
  DenseMap<Operation *, std::pair<unsigned, unsigned>> spans;
};

} // namespace

unsigned partialColumnsOf(const AccumulatorLayout &layout) {
  constexpr unsigned kMostColumns = 128;
  unsigned columns = std::min(layout.teamColumns, kMostColumns);
  while (layout.teamColumns % columns != 0)
    columns -= kMinTileSide;
  return columns;
}

unsigned registersForProducts(const Group &group) {
  constexpr unsigned kForAddresses = 32;
  llvm::SetVector<Value> held;
  unsigned partial = 0;
  for (kc::TileMmaOp op : group.products) {
    held.insert(op.getSums());
    if (!isTile(op.getLeft()))
      held.insert(op.getLeft());
    if (needsPartialSums(op))
      partial = std::max(partial, partialColumnsOf(group.layouts().of(op.getSums())) / 2);
  }
  Lifetimes lifetimes(group.kernel);
  // Vectors are few enough to count among the addresses.
  for (kc::MatrixOp matrix : collect<kc::MatrixOp>(group.kernel))
    if (!isTile(matrix) && std::min(MatrixType(matrix).rows, MatrixType(matrix).columns) > 1 &&
        llvm::any_of(group.products,
                     [&](Operation *op) { return lifetimes.spansOver(matrix, op); }))
      held.insert(matrix);
  std::map<unsigned, int> changes;
  for (Value accumulator : held) {
    int count = int(group.layouts().of(accumulator).count() *
                    laneBits(MatrixType(accumulator).element) / 32);
    auto [first, last] = lifetimes.of(accumulator);
    changes[first] += count;
    changes[last] -= count;
  }
  int live = 0, most = 0;
  for (int change : llvm::make_second_range(changes))
    most = std::max(most, live += change);
  return unsigned(most) + partial + kForAddresses;
}

std::optional<RegisterSplit> RegisterSplit::of(const Group &group, bool computes) {
  // With fewer than the usual number, the producer spills where its threads copy a tile.
  constexpr unsigned kUsual = 56, kFewest = 24;
  unsigned threads = group.size + kWarpgroupSize;
  unsigned atEntry = registersPerThread(threads);
  unsigned needed = registersForProducts(group);
  // A kernel that has enough as it is may share its multiprocessor instead.
  RegisterSplit even{atEntry, atEntry, atEntry};
  if (needed + kSpareRegisters <= atEntry)
    return even;

  auto leaving = [&](unsigned producer) {
    return std::min<unsigned>(
        llvm::alignDown((atEntry * threads - producer * kWarpgroupSize) / group.size, 8),
        registersPerThread(group.size));
  };
  unsigned producer = kUsual;
  while (computes && producer + 8 < atEntry && leaving(producer + 8) >= needed + kSpareRegisters)
    producer += 8;
  // Work between two products needs registers of its own, and matters more than the producer's.
  bool chainsProducts =
      llvm::any_of(group.products, [](kc::TileMmaOp op) { return !isTile(op.getLeft()); });
  while (!computes && producer > kFewest &&
         leaving(producer) < needed + (chainsProducts ? kSpareRegisters / 2 : 0))
    producer -= 8;
  if (producer < atEntry && leaving(producer) > atEntry && leaving(producer) >= needed)
    return RegisterSplit{atEntry, producer, leaving(producer)};
  return needed <= atEntry ? std::optional(even) : std::nullopt;
}

} // namespace kernelc::tiles
