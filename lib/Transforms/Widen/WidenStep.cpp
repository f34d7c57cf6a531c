// Widens one vector's worth of work-items, behind a test that makes the common case simple:
//
//   if all lanes exist, and no bounds check or `i < n` changes its answer among them {
//     the vector code, without those checks and with `i < n` uniform
//   } else {
//     the scalar loop
//   }
//
// Where that still leaves clamps, divisions or checks in inner loops, a fast path without them is
// tried first.

#include "Common/Cost.h"
#include "Common/Regions.h"
#include "Loops/FastPath.h"
#include "Widen.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"

#include <deque>

using namespace mlir;

namespace kernelc {

static DenseMap<Value, Shape> counterShape(scf::ForOp loop, unsigned lanes) {
  return {{loop.getInductionVar(), Shape::linear(1, llvm::Log2_32(lanes))}};
}

LaneShapes shapesOf(scf::ForOp loop, unsigned lanes, ValueFacts &facts) {
  return {*loop.getBody(), lanes, counterShape(loop, lanes), facts};
}

bool canWidenWithOwnLocals(scf::ForOp loop, unsigned lanes) {
  DenseMap<Value, Shape> given = counterShape(loop, lanes);
  for (kc::AccessOpInterface access : collect<kc::AccessOpInterface>(loop)) {
    if (access.getMemory().getType().getSpace() != kc::Space::local)
      continue;
    if (isa<VectorType>(access.getAccessType()))
      return false;
    for (Value loaded : access->getResults())
      given[loaded] = Shape::varying();
  }
  ValueFacts facts;
  return LaneShapes(*loop.getBody(), lanes, std::move(given), facts).canWiden();
}

namespace {

struct Settled {
  llvm::SetVector<Value> alwaysTrue, uniform;
};

/// The comparisons that can be settled for all lanes before the vector code starts.
class EarlyTests : public Settled {
public:
  EarlyTests(Builder &b, scf::ForOp loop, unsigned lanes, Value first, ValueFacts &facts);

  Value passes;

private:
  Value hoist(Value value);
  void findGuards(Value guard);
  void test(arith::CmpIOp compare);

  Builder &b;
  scf::ForOp loop;
  unsigned lanes;
  LaneShapes shapes;
  ValueFacts &facts;
  /// Lane 0's value, computed before the loop; null if it cannot be.
  DenseMap<Value, Value> hoisted;
  DenseSet<Value> guards;
};

EarlyTests::EarlyTests(Builder &b, scf::ForOp loop, unsigned lanes, Value first, ValueFacts &facts)
    : b(b), loop(loop), lanes(lanes), shapes(shapesOf(loop, lanes, facts)), facts(facts) {
  hoisted[loop.getInductionVar()] = first;
  for (auto access : loop.getBody()->getOps<kc::AccessOpInterface>())
    findGuards(access.getGuard());
  // In a tail, lanes differ as a rule.
  loop.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto compare = dyn_cast<arith::CmpIOp>(op))
      test(compare);
    return isCold(op) ? WalkResult::skip() : WalkResult::advance();
  });
}

/// The guard of an access that always happens is almost always true.
void EarlyTests::findGuards(Value guard) {
  if (!guard || !guards.insert(guard).second)
    return;
  if (auto both = guard.getDefiningOp<arith::AndIOp>())
    for (Value part : both->getOperands())
      findGuards(part);
}

Value EarlyTests::hoist(Value value) {
  if (loop.isDefinedOutsideOfLoop(value))
    return value;
  if (auto found = hoisted.find(value); found != hoisted.end())
    return found->second;
  Operation *op = value.getDefiningOp();
  if (!op || shapes.of(value).isVarying() ||
      !(canSpeculate(op) || (isReadOnlyLoad(op) && op->getParentOp() == loop)))
    return {};
  Values operands = llvm::map_to_vector<4>(op->getOperands(), [&](Value v) { return hoist(v); });
  if (llvm::is_contained(operands, Value()))
    return hoisted[value] = Value();
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  return hoisted[value] = copy->getResult(0);
}

void EarlyTests::test(arith::CmpIOp compare) {
  using enum arith::CmpIPredicate;
  // Among few work-items, as within a group, a comparison changes its answer too often to be rare.
  constexpr uint64_t kMinRange = 4096;
  unsigned side = shapes.of(compare.getRhs()).isUniform() ? 0 : 1;
  Value moving = compare->getOperand(side);
  int32_t stride = shapes.of(moving).stride;
  arith::CmpIPredicate predicate = compare.getPredicate();
  if (stride < 0 || stride > 1 << 20 || predicate == eq || predicate == ne ||
      !shapes.of(compare->getOperand(1 - side)).isUniform())
    return;
  bool isGuard = guards.contains(compare) && predicate == ult && side == 0;
  // A check that is the same for the whole grid or group could fail every time.
  if (loop.isDefinedOutsideOfLoop(moving) ||
      (!isGuard && (stride == 0 || facts.of(moving).max < kMinRange)))
    return;
  Values first = {hoist(compare.getLhs()), hoist(compare.getRhs())};
  if (llvm::is_contained(first, Value()))
    return;

  uint32_t span = stride * (lanes - 1);
  if (isGuard) {
    passes = b.both(passes, isSpanBelow(b, first[0], span, first[1]));
    alwaysTrue.insert(compare);
    return;
  }
  Values last = first;
  last[side] = b.add(first[side], b.i32(span));
  Value differs =
      b.bitXor(b.compare(predicate, first[0], first[1]), b.compare(predicate, last[0], last[1]));
  passes = b.both(passes, b.bitNot(differs));
  if (span >> std::min(shapes.of(moving).zeros, 31U) != 0)
    passes = b.both(passes, b.compare(predicate >= ult ? ult : slt, first[side], last[side]));
  uniform.insert(compare);
}

} // namespace

static void writeVectorCode(Builder &b, scf::ForOp loop, unsigned lanes, Value first,
                            const Settled &tests, ValueFacts &facts) {
  DenseMap<Value, Shape> given = counterShape(loop, lanes);
  for (Value settled : llvm::concat<const Value>(tests.alwaysTrue, tests.uniform))
    given[settled] = Shape::linear(0, 0);
  LaneShapes shapes(*loop.getBody(), lanes, given, facts);
  Widener widener(b, shapes, facts, lanes);
  widener.map(loop.getInductionVar(), first);
  for (Value settled : tests.alwaysTrue)
    widener.map(settled, b.boolean(true));
  widener.widen(*loop.getBody());
}

static void writeScalarCode(Builder &b, scf::ForOp loop, const Steps &steps) {
  b.forRange(b.i32(0), b.i32(steps.count), {}, [&](Value step, ValueRange) {
    Value first = b.add(steps.first, b.mul(step, b.i32(steps.distance)));
    Value end = b.add(first, b.i32(steps.lanes));
    // That sum may have wrapped, so the last lane is compared instead.
    if (steps.end)
      end = b.select(isSpanBelow(b, first, steps.lanes - 1, steps.end), end, steps.end);
    auto copy = cast<scf::ForOp>(b.clone(*loop));
    copy.setLowerBound(first);
    copy.setUpperBound(end);
    for (Operation *tail : {copy.getOperation(), copy->getParentOp()})
      tail->setAttr(kTailAttr, b.getUnitAttr());
    return Values();
  });
}

/// Drivers seldom move a load above a store, and so would wait for one step's before the next's.
static void loadEarly(Block &block) {
  auto stores = block.getOps<kc::StoreOp>();
  if (stores.empty())
    return;
  Operation *firstStore = *stores.begin();
  for (kc::LoadOp load : llvm::to_vector(block.getOps<kc::LoadOp>()))
    if (isReadOnlyLoad(load) && firstStore->isBeforeInBlock(load) &&
        llvm::all_of(load->getOperands(), [&](Value v) { return makeAvailable(v, firstStore); }))
      load->moveBefore(firstStore);
}

/// `loops` has the code of each step. `otherwise` writes what runs if `passes` or a test fails.
static void writeSteps(Builder &b, ArrayRef<scf::ForOp> loops, ValueRange firsts, unsigned lanes,
                       Value passes, function_ref<void()> otherwise) {
  ValueFacts facts;
  std::deque<EarlyTests> tests;
  for (auto [loop, first] : llvm::zip(loops, firsts))
    passes = b.both(passes, tests.emplace_back(b, loop, lanes, first, facts).passes);
  auto vectorCode = [&] {
    for (auto [loop, first, settled] : llvm::zip(loops, firsts, tests))
      writeVectorCode(b, loop, lanes, first, settled, facts);
    if (loops.size() > 1)
      loadEarly(*b.getInsertionBlock());
    return Values();
  };
  b.ifElse(passes, vectorCode, [&] {
    otherwise();
    return Values();
  });
}

static bool canWiden(scf::ForOp loop, unsigned lanes) {
  ValueFacts facts;
  return shapesOf(loop, lanes, facts).canWiden();
}

void widenSteps(Builder &b, scf::ForOp loop, const Steps &steps) {
  Value exist;
  if (steps.end)
    exist = isSpanBelow(b, steps.first, (steps.count - 1) * steps.distance + steps.lanes - 1,
                        steps.end);
  Values firsts;
  for (unsigned step = 0; step < steps.count; ++step)
    firsts.push_back(b.add(steps.first, b.i32(step * steps.distance)));
  auto general = [&] {
    // In a group, lanes meet the end of a row again and again, so masks pay for their code.
    constexpr uint64_t kMaxMaskedSize = 256;
    bool masksEdges = !steps.end && sizeOf(loop) <= kMaxMaskedSize;
    auto atEdge = [&] {
      ValueFacts facts;
      return masksEdges ? writeVectorCode(b, loop, steps.lanes, steps.first, {}, facts)
                        : writeScalarCode(b, loop, steps);
    };
    if (!steps.widensGeneralPath || (steps.hasFastPath && !canWiden(loop, steps.lanes)))
      writeScalarCode(b, loop, steps);
    else if (masksEdges && steps.hasFastPath)
      atEdge();
    else
      writeSteps(b, SmallVector<scf::ForOp>(steps.count, loop), firsts, steps.lanes, exist, atEdge);
  };
  if (!steps.hasFastPath)
    return general();

  SmallVector<scf::ForOp> copies;
  Value isClear = exist;
  for (Value first : firsts) {
    FastPath fast = makeFastPath(b, loop, first, steps.lanes);
    copies.push_back(fast.loop);
    isClear = b.both(isClear, fast.condition);
  }
  if (llvm::all_of(copies, [&](scf::ForOp copy) { return canWiden(copy, steps.lanes); }))
    writeSteps(b, copies, firsts, steps.lanes, isClear, general);
  else
    general();
  for (scf::ForOp copy : copies)
    copy.erase();
}

void runOneAtATime(Builder &b, scf::ForOp loop, const Steps &steps) {
  auto inlineBody = [&](scf::ForOp from, Value item) {
    IRMapping mapping;
    mapping.map(from.getInductionVar(), item);
    for (Operation &op : from.getBody()->without_terminator())
      b.clone(op, mapping);
    return Values();
  };
  auto run = [&](Value item) {
    setName(item, nameOf(loop.getInductionVar()));
    b.ifThen(steps.end ? b.ult(item, steps.end) : Value(), [&] {
      if (!steps.hasFastPath) {
        spliceBefore(&*b.getInsertionPoint(), *loop.getBody(), item);
        return;
      }
      FastPath fast = makeFastPath(b, loop, item, 1);
      b.ifElse(
          fast.condition, [&] { return inlineBody(fast.loop, item); },
          [&] { return inlineBody(loop, item); });
      fast.loop.erase();
    });
  };
  if (steps.count == 1)
    return run(steps.first);
  b.forRange(b.i32(0), b.i32(steps.count), {}, [&](Value step, ValueRange) {
    Operation *turns = step.getParentBlock()->getParentOp();
    turns->setAttr(kUnrolledAttr, b.getUnitAttr());
    run(b.add(steps.first, b.mul(step, b.i32(steps.distance))));
    return Values();
  });
}

void replicate(kc::AllocOp alloc, unsigned count,
               function_ref<Value(kc::AccessOpInterface)> ownerOf) {
  auto accesses = llvm::map_to_vector(alloc->getUsers(), llvm::CastTo<kc::AccessOpInterface>);
  if (accesses.empty())
    return;
  // An array of one type is interleaved, so that the lanes' copies of an element are neighbours.
  int64_t element = bitWidth(accesses.front().getAccessType());
  bool interleaves = llvm::all_of(accesses, [&](kc::AccessOpInterface access) {
    return bitWidth(access.getAccessType()) == element && access.getOffset() % element == 0 &&
           llvm::all_of(access.getStrides(), [&](int64_t stride) { return stride % element == 0; });
  });
  uint64_t bytes = interleaves ? alloc.getBytes() : llvm::alignTo(alloc.getBytes(), 16);
  for (kc::AccessOpInterface access : accesses) {
    Address address = Address::of(access);
    if (interleaves) {
      address.offset *= count;
      for (int64_t &stride : address.strides)
        stride *= count;
    }
    address.plus(ownerOf(access), interleaves ? element : int64_t(bytes * 8)).assignTo(access);
  }
  alloc.setBytes(bytes * count);
}

} // namespace kernelc
