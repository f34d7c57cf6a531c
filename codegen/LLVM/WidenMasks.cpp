// Replaces vectors of i1 with vectors whose lanes are all ones or all zeros.
//   %m = phi <16 x i1>   =>   %m = phi <16 x i32>
// SSE, AVX2 and Wasm have no mask registers. LLVM selects instructions one block at a time, and
// gives a mask that leaves its block the narrowest lanes that fit one register, so a loop would
// pack and unpack its mask on every trip.
// Needs: to run after the optimiser, which would undo it.
// Leaves: each mask of i1 beside its use, and at most one register in a test of a whole mask.

#include "WidenMasks.h"

#include "Vectors.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;

namespace kernelc::codegen {
namespace {

bool isMask(const Value *value) { return value->getType()->isVectorTy() && laneBitsOf(value) == 1; }

/// Whether `value` makes a mask from other masks, and can do so at any lane width.
bool isMaskLogic(const Value *value) {
  const auto *instruction = dyn_cast<Instruction>(value);
  return instruction && isMask(value) &&
         (instruction->isBitwiseLogicOp() || isa<PHINode, SelectInst, FreezeInst>(value) ||
          (isa<ShuffleVectorInst>(value) && !getSplatValue(value)));
}

class MaskWidener {
public:
  MaskWidener(Function &function, MaskStyle style) : b(function.getContext()), style(style) {
    for (Argument &argument : function.args())
      if (isMask(&argument))
        masks.push_back(&argument);
    for (BasicBlock *block : ReversePostOrderTraversal<Function *>(&function))
      for (Instruction &instruction : *block)
        if (isMask(&instruction))
          masks.push_back(&instruction);
  }

  void run() {
    chooseWidths();
    SmallVector<std::pair<Use *, Value *>> uses;
    for (Value *mask : masks)
      for (Use &use : mask->uses())
        if (!isMaskLogic(use.getUser()))
          uses.emplace_back(&use, mask);

    for (Value *mask : masks)
      wide[mask] = widen(mask);
    for (Value *mask : masks)
      if (auto *phi = dyn_cast<PHINode>(mask))
        for (auto [value, block] : zip_equal(phi->incoming_values(), phi->blocks()))
          cast<PHINode>(wide[phi])->addIncoming(wideOperand(value, phi), block);
    for (auto [use, mask] : uses)
      rewriteUse(*use, mask);
  }

private:
  /// Masks that logic joins share one width: that of most of the values compared or selected.
  void chooseWidths() {
    for (Value *mask : masks) {
      groups.insert(mask);
      if (isMaskLogic(mask))
        for (Value *operand : cast<Instruction>(mask)->operand_values())
          if (isMask(operand) && !isa<Constant>(operand))
            groups.unionSets(mask, operand);
    }
    for (Value *mask : masks) {
      Votes &tally = votes[groups.getLeaderValue(mask)];
      auto vote = [&](const Value *data) {
        if (const unsigned bits = laneBitsOf(data); bits >= 8 && bits <= 64 && isPowerOf2_32(bits))
          ++tally[Log2_32(bits / 8)];
      };
      // A mask that stands alone keeps the width that it is made with.
      if (isa<CmpInst, TruncInst>(mask))
        vote(cast<Instruction>(mask)->getOperand(0));
      if (isMaskLogic(mask) || !isa<CmpInst>(mask))
        for (const User *user : mask->users())
          if (isa<SelectInst, SExtInst, ZExtInst>(user))
            vote(user);
    }
  }

  Type *wideType(Value *mask, Value *member) {
    const Votes &tally = votes[groups.getLeaderValue(member)];
    unsigned best = 2;
    for (unsigned size = 0; size < tally.size(); ++size)
      if (tally[size] > tally[best])
        best = size;
    return mask->getType()->getWithNewBitWidth(8U << best);
  }

  Value *wideOperand(Value *operand, Value *user) {
    return isa<Constant>(operand) ? b.CreateSExt(operand, wideType(operand, user))
                                  : wide.lookup(operand);
  }

  Value *blend(Value *mask, Value *ifSet, Value *ifClear) {
    Value *kept = b.CreateAnd(ifSet, mask);
    return b.CreateOr(kept, b.CreateAnd(ifClear, b.CreateNot(mask)));
  }

  Value *widen(Value *mask) {
    Type *type = wideType(mask, mask);
    auto *instruction = dyn_cast<Instruction>(mask);
    if (!instruction) {
      b.SetInsertPointPastAllocas(cast<Argument>(mask)->getParent());
      return b.CreateSExt(mask, type);
    }
    b.SetInsertPoint(instruction->getNextNode());
    if (auto *phi = dyn_cast<PHINode>(mask))
      return b.CreatePHI(type, phi->getNumIncomingValues());
    if (Value *lane = getSplatValue(mask))
      return b.CreateVectorSplat(lanesOf(mask), b.CreateSExt(lane, type->getScalarType()));
    if (!isMaskLogic(mask))
      return b.CreateSExt(mask, type);

    auto operand = [&](unsigned index) {
      return wideOperand(instruction->getOperand(index), mask);
    };
    if (auto *logic = dyn_cast<BinaryOperator>(mask))
      return b.CreateBinOp(logic->getOpcode(), operand(0), operand(1));
    if (auto *shuffle = dyn_cast<ShuffleVectorInst>(mask))
      return b.CreateShuffleVector(operand(0), operand(1), shuffle->getShuffleMask());
    if (isa<FreezeInst>(mask))
      return b.CreateFreeze(operand(0));
    Value *condition = instruction->getOperand(0);
    if (!isMask(condition))
      return b.CreateSelect(condition, operand(1), operand(2));
    if (PatternMatch::match(mask, PatternMatch::m_LogicalOr()))
      return b.CreateOr(operand(0), operand(2));
    return blend(operand(0), operand(1), operand(2));
  }

  Value *narrow(Value *lanes) {
    return style.selectsBits ? b.CreateIsNotNull(lanes) : b.CreateIsNeg(lanes);
  }

  /// Folds the registers of a mask into one.
  Value *fold(Value *lanes, Instruction::BinaryOps opcode) {
    while (bitsOf(lanes) > style.registerBits) {
      const unsigned half = lanesOf(lanes) / 2;
      Value *low = slice(b, lanes, 0, half);
      lanes = b.CreateBinOp(opcode, low, slice(b, lanes, half, half));
    }
    return lanes;
  }

  /// Repeats a short mask until it fills the smallest register.
  Value *fill(Value *lanes) {
    while (bitsOf(lanes) < 128)
      lanes = concatenate(b, {lanes, lanes});
    return lanes;
  }

  void rewriteBits(BitCastInst *bits, Value *lanes) {
    using namespace PatternMatch;
    for (User *user : make_early_inc_range(bits->users())) {
      auto *test = dyn_cast<ICmpInst>(user);
      if (!test || !test->isEquality() ||
          !match(test->getOperand(1), m_CombineOr(m_Zero(), m_AllOnes())))
        continue;
      const bool all = match(test->getOperand(1), m_AllOnes());
      b.SetInsertPoint(test);
      Value *last = fill(fold(lanes, all ? Instruction::And : Instruction::Or));
      Value *few = style.test ? style.test(b, last, all)
                              : b.CreateBitCast(narrow(last), b.getIntNTy(lanesOf(last)));
      test->replaceAllUsesWith(b.CreateICmp(test->getPredicate(), few, like(few, all ? ~0ULL : 0)));
    }

    b.SetInsertPoint(bits);
    lanes = fill(lanes);
    const unsigned step = std::min(lanesOf(lanes), style.registerBits / laneBitsOf(lanes));
    Type *word = b.getIntNTy(std::max(32U, lanesOf(lanes)));
    Value *result = ConstantInt::get(word, 0);
    for (unsigned first = 0; first < lanesOf(lanes); first += step) {
      Value *part = b.CreateBitCast(b.CreateIsNeg(slice(b, lanes, first, step)), b.getIntNTy(step));
      result = b.CreateOr(b.CreateShl(b.CreateZExt(part, word), first), result);
    }
    bits->replaceAllUsesWith(b.CreateTrunc(result, bits->getType()));
  }

  void rewriteUse(Use &use, Value *mask) {
    auto *user = cast<Instruction>(use.getUser());
    Value *lanes = wide.lookup(mask);
    if (auto *bits = dyn_cast<BitCastInst>(user); bits && bits->getType()->isIntegerTy()) {
      rewriteBits(bits, lanes);
      return;
    }
    // The back end does best with a comparison beside its use: it may be a minimum, say. But Wasm's
    // changes the width of a mask poorly.
    const bool sameWidth = laneBitsOf(user) == laneBitsOf(lanes);
    if (auto *made = dyn_cast<Instruction>(mask);
        made && !isMaskLogic(mask) && !getSplatValue(mask) &&
        made->getParent() == user->getParent() &&
        (!style.selectsBits || !isa<CmpInst>(made) ||
         laneBitsOf(made->getOperand(0)) == laneBitsOf(user)))
      return;

    b.SetInsertPoint(user);
    auto isZero = [](Value *value) { return PatternMatch::match(value, PatternMatch::m_Zero()); };
    if (isa<SExtInst>(user)) {
      user->replaceAllUsesWith(b.CreateSExtOrTrunc(lanes, user->getType()));
    } else if (isa<ZExtInst>(user)) {
      user->replaceAllUsesWith(b.CreateNeg(b.CreateSExtOrTrunc(lanes, user->getType())));
    } else if (isa<SelectInst>(user) && !user->getType()->isPtrOrPtrVectorTy() &&
               (style.selectsBits || (sameWidth && any_of(user->operand_values(), isZero)))) {
      lanes = b.CreateSExtOrTrunc(lanes, lanes->getType()->getWithNewBitWidth(laneBitsOf(user)));
      Value *ifSet = b.CreateBitCast(user->getOperand(1), lanes->getType());
      Value *ifClear = b.CreateBitCast(user->getOperand(2), lanes->getType());
      user->replaceAllUsesWith(b.CreateBitCast(blend(lanes, ifSet, ifClear), user->getType()));
    } else {
      use.set(b.CreateIsNeg(lanes));
    }
  }

  /// For lanes of 8, 16, 32 and 64 bits.
  using Votes = std::array<unsigned, 4>;

  IRBuilder<> b;
  MaskStyle style;
  /// Each after its operands, phi nodes aside.
  SmallVector<Value *> masks;
  EquivalenceClasses<Value *> groups;
  DenseMap<Value *, Votes> votes;
  DenseMap<Value *, Value *> wide;
};

} // namespace

void widenMasks(Function &function, MaskStyle style) { MaskWidener(function, style).run(); }

} // namespace kernelc::codegen
