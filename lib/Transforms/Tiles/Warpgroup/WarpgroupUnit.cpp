// Products by instructions that four subgroups start together: 64 rows by any columns by two
// chunks. They read tiles straight from shared memory, and run while the threads go on.

#include "Common/Regions.h"
#include "Outbox.h"
#include "Producer.h"
#include "Registers.h"
#include "Schedule.h"
#include "Tiles/Warp/WarpLayout.h"

#include <numeric>

using namespace mlir;

namespace kernelc::tiles {
namespace {

constexpr llvm::StringLiteral kInSlicesAttr = "kc.in_slices";

Values handToProducts(Builder &b, ValueRange registers) {
  return b.make<kc::WarpgroupFenceOp>(registers.getTypes(), registers).getResults();
}

class WarpgroupUnit final : public MatrixUnit {
public:
  using MatrixUnit::MatrixUnit;

  bool readsTransposed(Type element) const override { return laneBits(element) == 16; }

  /// An instruction that reads across a tile's rows takes whole panels.
  void layOut(Value matrix, Tile &tile) const override {
    tile.alignment = kSwizzleAlignment;
    for (kc::TileMmaOp op : group.products)
      if (isTransposed(op.getRight()) && declarationOf(op.getRight()) == matrix)
        tile.mostChunksPerPanel =
            std::gcd(tile.mostChunksPerPanel,
                     group.layouts().of(op.getSums()).teamColumns / tile.perChunk());
  }

  /// A load outside a pipeline may get a stage of its own.
  unsigned scratchBytes() const override {
    return kSignalBytesPerStage * collect<kc::TileLoadOp>(group.kernel).size();
  }
  unsigned bytesPerStage() const override { return kSignalBytesPerStage; }

  void prepare() override {
    // An operand's address must be in a uniform register.
    Builder b = Builder::atStartOf(group.kernel.getBody());
    team = provenUniform(b, b.div(thread(b), kWarpgroupSize));
    for (kc::TileMmaOp op : group.products)
      if (!isTile(op.getLeft()) && !followsProduct(op))
        op->setAttr(kInSlicesAttr, b.getUnitAttr());
    for (kc::TileMmaOp op : group.products)
      if (kc::TileMapOp clearing = findClearing(op)) {
        clearing.erase();
        op->setAttr(kFromZeroAttr, b.getUnitAttr());
        takers[op] = findTakers(op);
      }
  }

  bool feed(ArrayRef<Pipeline> pipelines) override {
    auto hasRing = [](const Pipeline &pipeline) { return pipeline.stages > 1; };
    if (!pipelines.empty() && llvm::all_of(pipelines, hasRing)) {
      StringRef reason = whyNoProducer(group, pipelines);
      if (reason.empty()) {
        hasSpareRegisters = registersForProducts(group) + kSpareRegisters <=
                            registersPerThread(group.size + kWarpgroupSize);
        outbox.emplace(group, feedFromProducer(group, pipelines));
        return true;
      }
      emitRemark(pipelines.front().loop->getLoc(), "the work-items load these tiles themselves: ")
          << reason;
    }
    scheduleProducts(group, {}, /*spareRegisters=*/0);
    return false;
  }

  /// What depends on it would otherwise be computed ahead of the loop over groups, and take
  /// registers all through the products. For the work of a loop that is worth it, if there is room.
  Value thread(Builder &b) const override {
    Value number = MatrixUnit::thread(b);
    bool isInLoop = isa<scf::ForOp>(b.getInsertionBlock()->getParentOp());
    if (!outbox || (isInLoop && hasSpareRegisters))
      return number;
    return b.make<kc::PinOp>(number.getType(), number);
  }

  void store(Builder &b, kc::TileStoreOp op) override {
    if (!outbox || !outbox->send(b, op, self(b)))
      MatrixUnit::store(b, op);
  }

  void publish(Builder &b) const override { b.make<kc::ProxyFenceOp>(); }

  void multiply(Builder &b, kc::TileMmaOp op) const override {
    if (needsPartialSums(op))
      return multiplyInParts(b, op);
    const Accumulator &sums = group.accumulators.at(op.getSums());
    const AccumulatorLayout &layout = sums.layout;
    unsigned blocks = layout.teamRows / kBlockRows;
    unsigned step = 2 * group.view(op.getRight()).tile.perChunk();
    unsigned depth = op.getRight().getType().getColumns();

    // A left operand that the threads decode is handed over a slice at a time, so that making the
    // next overlaps the products of this one.
    unsigned slice = op->hasAttr(kInSlicesAttr) ? 2 * step : depth;
    Values leftRegisters;
    auto pinSlice = [&](unsigned first) {
      for (unsigned k = first; k < std::min(first + slice, depth); k += step)
        for (unsigned block = 0; block < blocks; ++block)
          for (Value word : leftRegistersOf(b, group.accumulators.at(op.getLeft()), block, k))
            leftRegisters.push_back(b.make<kc::PinOp>(word.getType(), word));
    };
    if (!isTile(op.getLeft()))
      pinSlice(0);
    SmallVector<unsigned> numbers;
    for (unsigned block = 0; block < blocks; ++block)
      numbers.append(registersOf(layout, block, 0, layout.teamColumns));
    Values before;
    // Otherwise the driver's compiler would keep registers for the old sums and for the new.
    if (!op->hasAttr(kFromZeroAttr) || !takers.lookup(op).empty())
      for (unsigned number : numbers)
        before.push_back(b.load(sums.element, sums.at(number)));
    // LLVM would otherwise make these later, and keep both the old sums and the new.
    for (Value taker : takers.lookup(op)) {
      const Accumulator &own = group.accumulators.at(taker);
      own.write(b, 0, handToProducts(b, own.read(b)));
    }
    before = handToProducts(b, before);

    SmallVector<Values> totals;
    size_t perBlock = before.size() / blocks;
    for (unsigned block = 0; block < blocks; ++block)
      totals.emplace_back(ArrayRef(before).slice(block * perBlock, perBlock));
    for (unsigned k = 0, used = 0; k < depth; k += step) {
      if (k != 0 && k % slice == 0) {
        pinSlice(k);
        handToProducts(b, {});
      }
      for (unsigned block = 0; block < blocks; ++block) {
        ArrayRef<Value> own = ArrayRef(leftRegisters).drop_front(used).take_front(4);
        used += own.size();
        totals[block] = start(b, op, {block, 0, layout.teamColumns, k}, own, totals[block]);
      }
    }
    b.make<kc::WarpgroupCommitOp>();
    for (auto [index, number] : llvm::enumerate(numbers))
      sums.write(b, number, totals[index / totals[0].size()][index % totals[0].size()]);
  }

private:
  /// Of one instruction, within the warpgroup's share.
  struct Extent {
    unsigned block, firstColumn, columns, k;
  };

  Values start(Builder &b, kc::TileMmaOp op, Extent extent, ValueRange leftRegisters,
               ValueRange sums) const {
    struct Operand {
      Value corner;
      unsigned rowBytes = 0, panelBytes = 0;
    };
    // The hardware undoes the swizzle, which leaves the first row of each eight alone.
    auto describe = [&](Value matrix, Value first, unsigned distance) -> Operand {
      auto [tile, isTransposed] = group.view(matrix);
      Address stage =
          tile.at(b, tile.stage, b.i32(0), b.i32(isTransposed ? 0 : extent.k / tile.perChunk()));
      unsigned perPanel = tile.chunksPerPanel() * tile.perChunk();
      Address corner = isTransposed
                           ? tile.below(stage, extent.k)
                                 .plus(b.div(first, perPanel), tile.panelBytes() * 8)
                                 .plus(distance / perPanel * tile.panelBytes() * 8)
                           : tile.below(stage.plus(first, tile.pitchBytes() * 8), distance);
      return {chunkPointer(b, corner), tile.pitchBytes(), isTransposed ? tile.panelBytes() : 0};
    };
    const AccumulatorLayout &layout = group.accumulators.at(op.getSums()).layout;
    Operand left = leftRegisters.empty() ? describe(op.getLeft(), layout.rowOfTeam(b, team),
                                                    extent.block * kBlockRows)
                                         : Operand();
    Operand right = describe(op.getRight(), layout.columnOfTeam(b, team), extent.firstColumn);
    SmallVector<Type> types(extent.columns / 2, op.getSums().getType().getElement());
    return b
        .make<kc::WarpgroupMmaOp>(
            types, left.corner, leftRegisters, right.corner, sums, extent.columns, left.rowBytes,
            right.rowBytes, left.panelBytes, right.panelBytes, op.getRight().getType().getElement(),
            /*replaces=*/extent.k == 0 && !sums.empty() && op->hasAttr(kFromZeroAttr))
        .getResults();
  }

  /// While one warpgroup adds a partial sum, the tensor cores work for another.
  void multiplyInParts(Builder &b, kc::TileMmaOp op) const {
    constexpr unsigned kStep = 32;
    const Accumulator &sums = group.accumulators.at(op.getSums());
    const AccumulatorLayout &layout = sums.layout;
    unsigned columns = partialColumnsOf(layout);
    unsigned depth = op.getRight().getType().getColumns();
    for (unsigned from = 0; from < depth; from += kMostTerms)
      for (unsigned block = 0; block < layout.teamRows / kBlockRows; ++block)
        for (unsigned first = 0; first < layout.teamColumns; first += columns) {
          Values part;
          handToProducts(b, {});
          for (unsigned k = from; k < std::min(from + kMostTerms, depth); k += kStep)
            part = start(b, op, {block, first, columns, k}, {}, part);
          b.make<kc::WarpgroupCommitOp>();
          part = b.make<kc::WarpgroupWaitOp>(ValueRange(part).getTypes(), part, /*pending=*/0U)
                     .getResults();
          bool isFirst = from == 0 && op->hasAttr(kFromZeroAttr);
          for (auto [sum, number] : llvm::zip(part, registersOf(layout, block, first, columns)))
            sums.write(b, number,
                       isFirst
                           ? sum
                           : b.math(kc::MathKind::add, {b.load(sums.element, sums.at(number)), sum},
                                    op.getMode()));
        }
  }

  Value team;
  bool hasSpareRegisters = false;
  DenseMap<Operation *, Values> takers;
  /// Only a kernel with a producer has one.
  std::optional<Outbox> outbox;
};

std::string whyUnsuitable(const Group &group) {
  if (!group.layoutPlan)
    return "it needs a group of 128 or more, and accumulators whose rows are a multiple of 64";
  for (kc::TileMmaOp op : group.products)
    if (group.layouts().of(op.getSums()).hasCopies())
      return "an accumulator does not divide into 64 by 16 sums for each 128 work-items";
  if (unsigned needed = registersForProducts(group); needed > registersPerThread(group.size))
    return llvm::formatv("each work-item would need {0} registers, and can have {1}", needed,
                         registersPerThread(group.size));
  return {};
}

} // namespace

Value provenUniform(Builder &b, Value value) {
  return b.make<kc::CollectiveOp>(value.getType(), kc::Scope::subgroup, kc::CollectiveKind::shuffle,
                                  value, b.i32(0));
}

std::unique_ptr<MatrixUnit> createWarpgroupUnit(Group &group) {
  auto isOfF32 = [](kc::TileMmaOp op) { return op.getRight().getType().getElement().isF32(); };
  if (!group.capabilities.has(Feature::MatrixWarpgroup) || llvm::any_of(group.products, isOfF32))
    return nullptr;
  // An instruction reads all of its columns' rows of the right tile, so the widest is the cheapest.
  Grain grain = warpGrain(kWarpgroupSize / kSubgroupSize);
  grain.prefersWholeRows = true;
  group.layoutPlan = AccumulatorLayouts::plan(group.kernel, group.size, grain);
  if (std::string reason = whyUnsuitable(group); !reason.empty()) {
    emitRemark(group.products.front().getLoc(), "this kernel does not use wgmma: ") << reason;
    return nullptr;
  }
  return std::make_unique<WarpgroupUnit>(group);
}

} // namespace kernelc::tiles
