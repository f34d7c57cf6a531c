#include "Streams.h"

#include "kernelc/IR/Builder.h"
#include "LLVM/SerialTranslator.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

constexpr unsigned kLineBytes = 64;
/// Far enough to cover the latency of memory. The processor's own prefetcher stops at each page.
constexpr unsigned kPrefetchBytes = 2048;
/// A smaller result may still be in the cache when the next kernel wants it.
constexpr uint64_t kLargeBytes = uint64_t{32} << 20;

/// How much `value` grows from one group to the next in x, if that is constant and easy to see.
std::optional<uint64_t> stepOf(mlir::Value value, unsigned depth = 0) {
  constexpr unsigned kMaxDepth = 8;
  mlir::Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0 || isa<kc::AccessOpInterface>(op) || depth > kMaxDepth)
    return std::nullopt;
  if (auto id = dyn_cast<kc::IdOp>(op))
    return id.getKind() == kc::IdKind::hw_group && id.getDim() == 0 ? 1 : 0;

  uint64_t sum = 0;
  for (mlir::Value operand : op->getOperands()) {
    const std::optional<uint64_t> step = stepOf(operand, depth + 1);
    if (!step)
      return std::nullopt;
    sum += *step;
  }
  if (sum == 0 || isa<mlir::arith::AddIOp, mlir::arith::OrIOp>(op))
    return sum;
  const std::optional<uint64_t> constant = constantOf(op->getOperands().back());
  if (constant && isa<mlir::arith::MulIOp>(op))
    return sum * *constant;
  if (auto math = dyn_cast<kc::MathOp>(op); constant && math && math.getKind() == kc::MathKind::shl)
    return sum << (*constant % 32);
  return std::nullopt;
}

bool dependsOnData(mlir::Value value) {
  SetVector<mlir::Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    mlir::Operation *op = sources[next].getDefiningOp();
    if (!op || op->getNumRegions() != 0 || isa<kc::AccessOpInterface>(op))
      return true;
    sources.insert_range(op->getOperands());
  }
  return false;
}

} // namespace

bool isStream(kc::AccessOpInterface access) {
  const kc::Space space = access.getMemory().getType().getSpace();
  if ((space != kc::Space::input && space != kc::Space::global) || access.getGuard() ||
      bitWidth(access.getAccessType()) < 128 || access->getParentOfType<mlir::scf::ForOp>() ||
      access->getParentOfType<mlir::scf::WhileOp>())
    return false;
  uint64_t bits = 0;
  for (auto [index, stride] : zip_equal(access.getIndices(), access.getStrides())) {
    const std::optional<uint64_t> step = stepOf(index);
    if (!step || isa<mlir::VectorType>(index.getType()))
      return false;
    bits += *step * stride;
  }
  return bits == bitWidth(access.getAccessType());
}

bool canBypassCache(kc::StoreOp store) {
  auto fences = [](kc::FenceOp) { return mlir::WalkResult::interrupt(); };
  // A store that depends on the data would leave lines part written, which is very slow.
  for (auto branch = store->getParentOfType<mlir::scf::IfOp>(); branch;
       branch = branch->getParentOfType<mlir::scf::IfOp>())
    if (dependsOnData(branch.getCondition()))
      return false;
  return isStream(store) && store.getAlign() >= 128 &&
         all_of(store.getMemory().getUsers(), IsaPred<kc::StoreOp>) &&
         !store->getParentOfType<kc::KernelOp>().walk(fences).wasInterrupted();
}

void prefetchAhead(IRBuilderBase &b, Value *address, unsigned bytes) {
  Value *forReading = b.getInt32(0);
  Value *intoEveryLevel = b.getInt32(3);
  Value *asData = b.getInt32(1);
  for (unsigned offset = 0; offset < bytes; offset += kLineBytes)
    b.CreateIntrinsic(Intrinsic::prefetch, b.getPtrTy(),
                      {b.CreatePtrAdd(address, b.getInt64(kPrefetchBytes + offset)), forReading,
                       intoEveryLevel, asData});
}

/// Runs after the optimiser, which would merge the two stores again.
void bypassCacheIfLarge(Function &entry, const Layout &layout) {
  SmallVector<StoreInst *> stores;
  uint64_t bytesPerGroup = 0;
  for (Instruction &instruction : instructions(entry)) {
    if (auto *store = dyn_cast<StoreInst>(&instruction);
        store && store->hasMetadata(LLVMContext::MD_nontemporal)) {
      stores.push_back(store);
      bytesPerGroup = std::max<uint64_t>(bytesPerGroup, bitsOf(store->getValueOperand()) / 8);
    }
  }
  // Only the entry point knows the size of the launch.
  if (stores.empty() || !entry.hasExternalLinkage()) {
    for (StoreInst *store : stores)
      store->setMetadata(LLVMContext::MD_nontemporal, nullptr);
    return;
  }

  // A dimension that the code does not depend on has no word, and counts as 1.
  IRBuilder<> b(entry.getEntryBlock().getTerminator());
  Value *items = b.getInt64(1);
  for (auto [index, word] : enumerate(layout.words)) {
    if (word.source != Word::Source::Grid)
      continue;
    Value *address =
        b.CreateConstGEP1_64(b.getInt32Ty(), entry.getArg(EntryArgument::Words), index);
    items = b.CreateMul(b.CreateZExt(b.CreateLoad(b.getInt32Ty(), address), b.getInt64Ty()), items);
  }
  Value *isLarge = b.CreateICmpUGE(
      items, b.getInt64(kLargeBytes / bytesPerGroup * layout.itemsPerGroup[0]), "large");

  for (StoreInst *store : stores) {
    Instruction *ifLarge = nullptr;
    Instruction *ifSmall = nullptr;
    SplitBlockAndInsertIfThenElse(isLarge, store->getIterator(), &ifLarge, &ifSmall);
    store->clone()->insertBefore(ifLarge->getIterator());
    store->moveBefore(ifSmall->getIterator());
    store->setMetadata(LLVMContext::MD_nontemporal, nullptr);
  }
  // Such stores are not ordered with the runtime's own, which say that the work is done.
  for (BasicBlock &block : entry) {
    if (isa<ReturnInst>(block.getTerminator())) {
      b.SetInsertPoint(block.getTerminator());
      b.CreateIntrinsic(Intrinsic::x86_sse_sfence, {});
    }
  }
}

} // namespace kernelc::codegen
