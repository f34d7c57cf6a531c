// Moves local memory that is accessed only at constant addresses into values.
// Needs: simplified IR.  Leaves: local memory only where an index varies.
//
// Each allocation is cut into cells, so that every access covers whole cells. A cell is then a
// variable, and its value is carried through the branches and loops that write it.

#include "Common/Bits.h"
#include "Common/Regions.h"
#include "kernelc/Transforms/Passes.h"

#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;

namespace kernelc {
namespace {

class Promoter {
public:
  /// Returns false, and changes nothing, if the allocation must stay in memory.
  bool add(kc::AllocOp alloc);
  void run(Block &body);

private:
  struct Cells {
    unsigned first, count;
  };

  void addOverlapping(ArrayRef<kc::AccessOpInterface> accesses);
  void visit(Block &block);
  void visitAccess(kc::AccessOpInterface access, Cells cells);
  void visitRegions(Operation *op);

  SmallVector<Type> types;
  DenseMap<Operation *, Cells> cellsOf;
  /// What each cell holds at the point that the walk has reached.
  SmallVector<Value> current;
};

uint64_t endOf(kc::AccessOpInterface access) {
  return access.getOffset() + bitWidth(access.getAccessType());
}

void Promoter::addOverlapping(ArrayRef<kc::AccessOpInterface> accesses) {
  kc::AccessOpInterface first = accesses.front();
  uint64_t begin = first.getOffset();
  uint64_t end = 0;
  uint64_t size = 0;
  for (kc::AccessOpInterface access : accesses) {
    size = std::gcd(size, std::gcd(access.getOffset() - begin, endOf(access) - begin));
    end = std::max(end, endOf(access));
  }
  unsigned base = types.size();
  if (size == end - begin) {
    types.push_back(first.getAccessType());
  } else {
    size = llvm::MinAlign(size, 32);
    types.append((end - begin) / size, IntegerType::get(first.getContext(), size));
  }
  for (kc::AccessOpInterface access : accesses)
    cellsOf[access] = {unsigned(base + (access.getOffset() - begin) / size),
                       unsigned(bitWidth(access.getAccessType()) / size)};
}

bool Promoter::add(kc::AllocOp alloc) {
  constexpr uint64_t kMaxBytes = 2048;
  if (alloc.getType().getSpace() != kc::Space::local || alloc.getBytes() > kMaxBytes)
    return false;
  SmallVector<kc::AccessOpInterface> accesses;
  for (Operation *user : alloc->getUsers()) {
    auto access = cast<kc::AccessOpInterface>(user);
    if (isa<kc::AtomicOp>(user) || !access.getIndices().empty() || access.getOffset() % 4 != 0 ||
        (access.getGuard() && laneCount(access.getGuard().getType()) != 1))
      return false;
    accesses.push_back(access);
  }
  // The use list runs from last to first, and a cell takes the type that it was first written as.
  std::reverse(accesses.begin(), accesses.end());
  llvm::stable_sort(accesses, [](kc::AccessOpInterface a, kc::AccessOpInterface b) {
    return a.getOffset() < b.getOffset();
  });
  for (size_t first = 0, last = 0; first < accesses.size(); first = last) {
    uint64_t end = endOf(accesses[first]);
    for (; last < accesses.size() && accesses[last].getOffset() < end; ++last)
      end = std::max(end, endOf(accesses[last]));
    addOverlapping(ArrayRef(accesses).slice(first, last - first));
  }
  return true;
}

void Promoter::visitAccess(kc::AccessOpInterface access, Cells cells) {
  Builder b(access);
  MutableArrayRef<Value> held = MutableArrayRef(current).slice(cells.first, cells.count);
  Value guard = access.getGuard();
  Type type = access.getAccessType();
  auto store = dyn_cast<kc::StoreOp>(*access);
  if (!store) {
    Value value = joinBits(b, ArrayRef<Value>(held), type);
    return replace(access, guard ? b.select(guard, value, b.zero(type)) : value);
  }
  Type cell = types[cells.first];
  Values parts = cells.count == 1 ? Values{b.bitcast(store.getValue(), cell)}
                                  : splitBits(b, store.getValue(), laneBits(cell));
  for (auto [old, part] : llvm::zip(held, parts))
    old = guard ? b.select(guard, part, old) : part;
  store.erase();
}

void Promoter::visitRegions(Operation *op) {
  // The body of a map writes only arrays of its own.
  if (auto map = dyn_cast<kc::TileMapOp>(op)) {
    llvm::SaveAndRestore outside(current);
    return visit(*map.getBody());
  }
  llvm::SetVector<unsigned> written;
  op->walk([&](kc::StoreOp store) {
    if (auto found = cellsOf.find(store); found != cellsOf.end())
      written.insert_range(
          llvm::seq(found->second.first, found->second.first + found->second.count));
  });
  auto get = [&] {
    return llvm::map_to_vector<4>(written, [&](unsigned cell) { return current[cell]; });
  };
  auto set = [&](ValueRange values) {
    for (auto [cell, value] : llvm::zip(written, values))
      current[cell] = value;
  };
  if (written.empty()) {
    for (Region &region : op->getRegions())
      for (Block &block : region)
        visit(block);
    return;
  }
  op = carryThrough(op, get(), [&](Block &block, ValueRange entering) {
    set(entering);
    visit(block);
    return get();
  });
  set(op->getResults().take_back(written.size()));
}

void Promoter::visit(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (op.getNumRegions() != 0) {
      visitRegions(&op);
    } else if (auto found = cellsOf.find(&op); found != cellsOf.end()) {
      Cells cells = found->second;
      cellsOf.erase(found);
      visitAccess(cast<kc::AccessOpInterface>(op), cells);
    }
  }
}

void Promoter::run(Block &body) {
  Builder b = Builder::atStartOf(&body);
  for (Type type : types)
    current.push_back(b.zero(type));
  visit(body);
}

} // namespace

LogicalResult promoteLocalMemory(ModuleOp module) {
  // What one array held may be the index into another.
  for (bool changed = true; changed;) {
    changed = false;
    for (Operation &routine : *module.getBody()) {
      Block &body = routine.getRegion(0).front();
      Promoter promoter;
      bool any = false;
      for (kc::AllocOp alloc : body.getOps<kc::AllocOp>())
        any |= promoter.add(alloc);
      if (any)
        promoter.run(body);
      changed |= any;
    }
    if (changed && failed(simplify(module)))
      return failure();
  }
  return success();
}

} // namespace kernelc
