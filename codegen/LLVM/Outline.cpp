// Cuts a very large function into several.
//
// Parts of LLVM's back ends take time that grows with the square of a function's size: live ranges,
// CodeGenPrepare, and Wasm's check for irreducible loops. So runs of consecutive operations become
// functions of their own, each long enough to hide the cost of its call.

#include "Translator.h"

#include "llvm/Transforms/Utils/CodeExtractor.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

/// Both are in LLVM instructions, roughly.
constexpr size_t kLargeFunction = 8000;
constexpr size_t kRunLength = 2000;

size_t ownSize(mlir::Operation *op) {
  // A branch is few instructions, but blocks are what costs.
  constexpr size_t kBranchSize = 8;
  constexpr size_t kLaneSize = 4;
  if (op->hasTrait<mlir::OpTrait::ConstantLike>())
    return 0;
  if (auto access = dyn_cast<kc::AccessOpInterface>(op)) {
    size_t size = access.getGuard() ? 4 * kBranchSize : 3;
    for (mlir::Type index : access.getIndices().getTypes())
      if (auto lanes = dyn_cast<mlir::VectorType>(index))
        size += kLaneSize * lanes.getNumElements();
    return size;
  }
  return op->getNumRegions() != 0 ? kBranchSize : 1;
}

} // namespace

void Translator::planRuns() {
  DenseMap<mlir::Operation *, size_t> sizes;
  source.walk([&](mlir::Operation *op) {
    const size_t size = sizes[op] += ownSize(op);
    sizes[op->getParentOp()] += size;
  });

  SmallVector<mlir::Operation *> tooLarge;
  for (mlir::Operation &function : *source.getBody())
    if (sizes[&function] > kLargeFunction)
      tooLarge.push_back(&function);
  while (!tooLarge.empty()) {
    for (mlir::Region &region : tooLarge.pop_back_val()->getRegions()) {
      mlir::Operation *first = nullptr;
      size_t length = 0;
      for (mlir::Operation &op : region.getOps()) {
        const bool fits = sizes[&op] <= kRunLength;
        if (!fits)
          tooLarge.push_back(&op);
        if (!fits || op.hasTrait<mlir::OpTrait::IsTerminator>()) {
          first = nullptr;
          length = 0;
          continue;
        }
        first = first ? first : &op;
        length += sizes[&op];
        if (length >= kRunLength) {
          runEnds[std::exchange(first, nullptr)] = &op;
          length = 0;
        }
      }
    }
  }
}

mlir::Operation *Translator::translateRun(mlir::Operation *first) {
  mlir::Operation *last = runEnds.lookup(first);
  if (!last) {
    translate(first);
    return first;
  }
  auto startBlock = [&](const char *name) {
    BasicBlock *block = createBlock(name);
    b.CreateBr(block);
    b.SetInsertPoint(block);
    return block;
  };
  BasicBlock *begin = startBlock("part");
  for (mlir::Operation &op : make_range(first->getIterator(), std::next(last->getIterator())))
    translate(&op);
  // Blocks are laid out in the order of the source.
  const BasicBlock *end = startBlock("endpart");
  runs.emplace_back();
  for (BasicBlock *block = begin; block != end; block = block->getNextNode())
    runs.back().push_back(block);
  return last;
}

void Translator::outlineRuns() {
  Function *function = nullptr;
  std::optional<CodeExtractorAnalysisCache> analysis;
  for (ArrayRef<BasicBlock *> blocks : runs) {
    if (function != blocks.front()->getParent()) {
      function = blocks.front()->getParent();
      analysis.emplace(*function);
    }
    // Through memory, since Wasm engines limit the number of arguments.
    CodeExtractor(blocks, nullptr, /*AggregateArgs=*/true).extractCodeRegion(*analysis);
  }
}

} // namespace kernelc::codegen
