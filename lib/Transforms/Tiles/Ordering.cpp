#include "Ordering.h"

#include "Common/Regions.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// The writable memory that `op` itself reaches, or null.
Value writableMemoryOf(Operation *op) {
  auto access = isa<kc::TileLoadOp, kc::TileStoreOp>(op)
                    ? op->getOperand(1).getDefiningOp<kc::AccessOpInterface>()
                    : dyn_cast<kc::AccessOpInterface>(op);
  if (!access || isa<kc::AddressOp>(op))
    return {};
  kc::Space space = access.getMemory().getType().getSpace();
  return space == kc::Space::global || space == kc::Space::shared ? access.getMemory() : Value();
}

/// A barrier can show only between two accesses to one memory, or beside a fence.
class MemoryOrder {
public:
  enum class State : uint8_t {
    /// No such access has come since the last barrier.
    Clean,
    /// Some have, and since then no tile operation.
    Open,
    /// A tile operation has, so a barrier must come before the next.
    Owed,
  };

  explicit MemoryOrder(kc::KernelOp kernel) {
    bool hasFence = contains<kc::FenceOp>(kernel);
    DenseMap<Value, Operation *> firstSites;
    kernel.walk([&](Operation *op) {
      Value memory = writableMemoryOf(op);
      Operation *map = memory ? op->getParentOfType<kc::TileMapOp>() : nullptr;
      Operation *site = map ? map : op;
      if (memory && (firstSites.try_emplace(memory, site).first->second != site || hasFence ||
                     site->getParentOfType<scf::ForOp>() || site->getParentOfType<scf::WhileOp>()))
        reachedTwice.insert(memory);
    });
  }

  void visit(Block &block, State state) const {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
      bool hasTiles = containsIf(op, isTileOperation);
      if (auto barrier = dyn_cast<kc::BarrierOp>(op); barrier && !barrier.getSharedOnly()) {
        state = State::Clean;
      } else if (!hasAccess(op)) {
        state = hasTiles && state == State::Open ? State::Owed : state;
      } else if (hasTiles && !isTileOperation(op)) {
        for (Region &region : op->getRegions())
          for (Block &inner : region)
            visit(inner, isa<scf::IfOp>(op) ? state : State::Owed);
        state = State::Owed;
      } else {
        if (state == State::Owed || (hasTiles && state == State::Open))
          Builder(op).make<kc::BarrierOp>();
        state = hasTiles ? State::Owed : State::Open;
      }
    }
  }

private:
  bool hasAccess(Operation *root) const {
    return containsIf(root, [&](Operation *op) {
      return isa<kc::FenceOp>(op) || reachedTwice.contains(writableMemoryOf(op));
    });
  }

  DenseSet<Value> reachedTwice;
};

/// One pair of barriers serves a run of operations that each write another tile, and read none.
void orderTileWrites(Block &block, const MatrixUnit &unit) {
  llvm::SmallDenseSet<Value> written;
  Operation *last = nullptr;
  auto endRun = [&] {
    if (!last)
      return;
    Builder b(last);
    b.setInsertionPointAfter(std::exchange(last, nullptr));
    unit.publish(b);
    b.make<kc::BarrierOp>(/*shared_only=*/true);
    written.clear();
  };
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (op->getNumRegions() == 0 && !isTileOperation(op))
      continue;
    Values tiles = writtenTilesOf(op);
    bool onlyWrites = tiles.size() == 1 && !written.contains(tiles.front()) &&
                      (isa<kc::TileLoadOp>(op) ||
                       (op->getNumOperands() == 1 && !contains<kc::TileElementOp>(op)));
    if (!onlyWrites)
      endRun();
    if (tiles.empty())
      continue;
    if (!std::exchange(last, op))
      Builder(op).make<kc::BarrierOp>(/*shared_only=*/true);
    written.insert_range(tiles);
    if (!onlyWrites)
      endRun();
  }
  endRun();
}

} // namespace

void orderMemory(kc::KernelOp kernel) {
  MemoryOrder(kernel).visit(*kernel.getBody(), MemoryOrder::State::Clean);
}

void orderTiles(kc::KernelOp kernel, const MatrixUnit &unit) {
  kernel.walk([&](Block *block) { orderTileWrites(*block, unit); });
}

} // namespace kernelc::tiles
