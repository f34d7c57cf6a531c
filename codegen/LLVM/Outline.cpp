// Cuts a very large function into several.
//
// Parts of LLVM's back ends take time that grows with the square of a function's size: live ranges,
// CodeGenPrepare, and Wasm's check for irreducible loops. So runs of consecutive operations become
// functions of their own, each long enough to hide the cost of its call.
//
// A value that crosses between these parts has one slot in a frame that they share. LLVM's own
// CodeExtractor would copy each through the caller, which then grows as long as the source again,
// and it reads every use of an input for each part.

#include "Translator.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/IR/InstIterator.h"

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

/// Cuts one function. Its frame is memory on its stack, and the only argument of each part.
class Outliner {
public:
  explicit Outliner(Function &whole) : whole(whole), b(whole.getContext()) {
    b.SetInsertPoint(whole.getEntryBlock().begin());
    frame = b.CreateAlloca(b.getInt8Ty(), nullptr, "frame");
  }

  /// Moves the blocks from `begin` up to `end`, which is their only exit, into the empty `part`.
  void move(BasicBlock *begin, BasicBlock *end, Function *part) {
    BasicBlock *before = begin->getSinglePredecessor();
    part->splice(part->end(), &whole, begin->getIterator(), end->getIterator());
    part->back().getTerminator()->eraseFromParent();
    b.SetInsertPoint(&part->back());
    b.CreateRetVoid();
    b.SetInsertPoint(&part->getEntryBlock());
    b.CreateBr(begin);

    before->getTerminator()->setSuccessor(0, end);
    b.SetInsertPoint(before->getTerminator());
    calls[part] = b.CreateCall(part, frame);
  }

  /// Once every part is moved.
  void connect() {
    loadForeignValues(whole);
    for (Function *part : make_first_range(calls))
      loadForeignValues(*part);
    frame->setAllocatedType(ArrayType::get(b.getInt8Ty(), frameBytes));
  }

private:
  /// Null for a constant or a block.
  static Function *homeOf(Value *value) {
    if (auto *argument = dyn_cast<Argument>(value))
      return argument->getParent();
    auto *instruction = dyn_cast<Instruction>(value);
    return instruction ? instruction->getFunction() : nullptr;
  }

  /// A part loads its inputs on entry, and the caller loads a part's results after the call.
  void loadForeignValues(Function &function) {
    DenseMap<Value *, Value *> loaded;
    for (Instruction &instruction : instructions(function)) {
      for (Use &use : instruction.operands()) {
        Function *home = homeOf(use);
        if (!home || home == &function)
          continue;
        Value *&local = loaded[use];
        if (!local) {
          const uint64_t offset = slotOf(use);
          b.SetInsertPoint(&function == &whole ? calls.lookup(home)->getNextNode()
                                               : function.getEntryBlock().getTerminator());
          local = b.CreateLoad(use->getType(), addressOf(offset), use->getName());
        }
        use = local;
      }
    }
  }

  /// The first call for a value also stores it, where it is made.
  uint64_t slotOf(Value *value) {
    auto [slot, isNew] = slots.try_emplace(value);
    if (!isNew)
      return slot->second;
    const DataLayout &layout = whole.getDataLayout();
    const Align alignment = layout.getABITypeAlign(value->getType());
    frame->setAlignment(std::max(frame->getAlign(), alignment));
    slot->second = alignTo(frameBytes, alignment);
    frameBytes = slot->second + layout.getTypeAllocSize(value->getType());

    Instruction *made = isa<Argument>(value) ? frame : cast<Instruction>(value);
    b.SetInsertPoint(*made->getInsertionPointAfterDef());
    b.CreateStore(value, addressOf(slot->second));
    return slot->second;
  }

  Value *addressOf(uint64_t offset) {
    Function *function = b.GetInsertBlock()->getParent();
    Value *base = function == &whole ? static_cast<Value *>(frame) : function->getArg(0);
    return b.CreateConstInBoundsGEP1_64(b.getInt8Ty(), base, offset);
  }

  Function &whole;
  IRBuilder<> b;
  AllocaInst *frame = nullptr;
  uint64_t frameBytes = 0;
  DenseMap<Value *, uint64_t> slots;
  MapVector<Function *, CallInst *> calls;
};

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
  runs.emplace_back(begin, startBlock("endpart"));
  return last;
}

void Translator::outlineRuns() {
  FunctionType *type = FunctionType::get(b.getVoidTy(), b.getPtrTy(), false);
  // The runs of a function lie together.
  for (auto run = runs.begin(); run != runs.end();) {
    Function *whole = run->first->getParent();
    Outliner outliner(*whole);
    for (; run != runs.end() && run->first->getParent() == whole; ++run) {
      Function *part = createFunction(type, whole->getName() + ".part");
      part->setLinkage(GlobalValue::InternalLinkage);
      part->addParamAttr(0, Attribute::NoAlias);
      outliner.move(run->first, run->second, part);
    }
    outliner.connect();
  }
}

} // namespace kernelc::codegen
