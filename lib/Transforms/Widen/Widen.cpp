// The widener's arithmetic and control flow. Where lanes may part ways, both ways run, each under a
// mask; a loop runs until its last lane is done.

#include "Widen.h"

#include "Common/Regions.h"
#include "kernelc/IR/MathKinds.h"

using namespace mlir;

namespace kernelc {

Value Widener::allLanes(Value value) {
  Shape shape = shapes.of(value);
  if (shape.isVarying())
    return copyOf(value);
  Value first = b.splat(copyOf(value), lanes);
  if (shape.stride == 0)
    return first;
  return b.add(first, b.build(llvm::map_to_vector(llvm::seq(lanes), [&](unsigned lane) {
    return b.i32(lane * uint32_t(shape.stride));
  })));
}

Values Widener::asShapesOf(ValueRange values, ValueRange targets) {
  Values result;
  for (auto [value, target] : llvm::zip(values, targets))
    result.push_back(shapes.of(target).isVarying() ? allLanes(value) : copyOf(value));
  return result;
}

void Widener::mapAll(ValueRange values, ValueRange made) {
  for (auto [value, copy] : llvm::zip(values, made)) {
    if (auto argument = dyn_cast<BlockArgument>(copy); argument && isa<BlockArgument>(value))
      if (argument.getOwner()->empty())
        argument.setLoc(value.getLoc());
    map(value, copy);
  }
}

Values Widener::widenUnder(Value blockMask, Block &block, function_ref<Values()> finish) {
  Value outer = std::exchange(mask, blockMask);
  Location place = b.loc;
  widen(block);
  b.loc = place;
  Values results = finish();
  mask = outer;
  return results;
}

void Widener::copyScalar(Operation *op) {
  Operation *copy = b.clone(*op);
  for (OpOperand &operand : copy->getOpOperands())
    operand.set(copyOf(operand.get()));
  mapAll(op->getResults(), copy->getResults());
}

void Widener::widenLaneWise(Operation *op) {
  Values operands;
  for (Value operand : op->getOperands()) {
    bool staysScalar =
        isa<arith::SelectOp>(op) && operands.empty() && shapes.of(operand).isUniform();
    operands.push_back(staysScalar ? copyOf(operand) : allLanes(operand));
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(vectorOf(op->getResult(0).getType(), lanes));
  map(op->getResult(0), copy->getResult(0));
}

void Widener::widenCall(kc::CallOp call) {
  auto module = b.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  kc::FuncOp wide = widenFunctionMasked(module.lookupSymbol<kc::FuncOp>(call.getCallee()), lanes);
  if (!wide)
    return repeatForEachLane(call);
  Values inputs;
  for (Value input : call.getInputs())
    inputs.push_back(allLanes(input));
  inputs.push_back(mask ? mask : b.splat(b.boolean(true), lanes));
  mapAll(call.getResults(),
         b.make<kc::CallOp>(wide.getReturned().getTypes(), wide.getSymName(), inputs).getResults());
}

void Widener::widenUniformControl(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  auto whileLoop = dyn_cast<scf::WhileOp>(op);
  auto counted = dyn_cast<scf::ForOp>(op);
  ValueRange carried = whileLoop ? ValueRange(whileLoop.getBeforeArguments())
                       : counted ? ValueRange(counted.getRegionIterArgs())
                                 : ValueRange();
  auto typeOf = [&](Value value) {
    return shapes.of(value).isVarying() ? vectorOf(value.getType(), lanes) : value.getType();
  };
  // An operation's or a terminator's last operands flow to `targets`; those before them steer.
  auto operandsOf = [&](Operation *user, ValueRange targets) {
    ValueRange steering = user->getOperands().drop_back(targets.size());
    Values operands = asShapesOf(steering, steering);
    operands.append(asShapesOf(user->getOperands().take_back(targets.size()), targets));
    return operands;
  };

  OperationState state(op->getLoc(), op->getName(), operandsOf(op, carried),
                       llvm::map_to_vector(op->getResults(), typeOf), op->getAttrs());
  for (unsigned count = op->getNumRegions(); count > 0; --count)
    state.addRegion();
  Operation *copy = b.create(state);
  OpBuilder::InsertionGuard guard(b);
  for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions()))
    for (Block &block : from) {
      Block *made = b.createBlock(&to);
      for (BlockArgument argument : block.getArguments())
        map(argument, made->addArgument(typeOf(argument), argument.getLoc()));
      widen(block);
      Operation *terminator = block.getTerminator();
      bool yieldsResults = branch || isa<scf::ConditionOp>(terminator);
      Values operands = operandsOf(terminator, yieldsResults ? op->getResults() : carried);
      b.clone(*terminator)->setOperands(operands);
    }
  mapAll(op->getResults(), copy->getResults());
}

/// Whether running a block costs about as little as testing whether any lane needs it.
static bool isCheap(Block &block) {
  constexpr unsigned kMaxCost = 16;
  unsigned cost = 0;
  for (Operation &op : block.without_terminator()) {
    if (!canSpeculate(&op))
      return false;
    auto math = dyn_cast<kc::MathOp>(op);
    bool isSlow =
        math && (kc::infoOf(math.getKind()).isDivision || kc::infoOf(math.getKind()).isExpensive ||
                 math.getKind() == kc::MathKind::rem);
    cost += isSlow ? kMaxCost + 1 : 1;
  }
  return cost <= kMaxCost;
}

void Widener::widenDivergent(scf::IfOp branch) {
  Value condition = allLanes(branch.getCondition());
  auto widenArm = [&](Block &block, Value taken) {
    Value armMask = b.both(mask, taken);
    auto run = [&] {
      return widenUnder(armMask, block, [&] {
        return asShapesOf(block.getTerminator()->getOperands(), branch.getResults());
      });
    };
    auto skip = [&] {
      return llvm::map_to_vector<4>(branch.getResultTypes(),
                                    [&](Type type) { return b.zero(vectorOf(type, lanes)); });
    };
    return isCheap(block) ? run() : b.ifElse(b.any(armMask), run, skip);
  };
  Values results = widenArm(*branch.thenBlock(), condition);
  if (branch.elseBlock())
    for (auto [result, other] :
         llvm::zip(results, widenArm(*branch.elseBlock(), b.bitNot(condition))))
      result = b.select(condition, result, other);
  mapAll(branch.getResults(), results);
}

/// Writes `while any(mask &= test) { step }`. `test` maps the loop's state and returns each lane's
/// condition and the values to pass on; `step` gets those, and returns the next state.
static Values buildMaskedLoop(Builder &b, Value mask, ValueRange initial,
                              function_ref<Values(Value, ValueRange)> test,
                              function_ref<Values(Value, ValueRange)> step) {
  Values operands = {mask};
  llvm::append_range(operands, initial);
  auto standIn = b.make<scf::WhileOp>(TypeRange(), operands);
  Values passed;
  {
    OpBuilder::InsertionGuard guard(b);
    auto open = [&](Region &region, ValueRange like) {
      return b
          .createBlock(&region, {}, like.getTypes(),
                       llvm::map_to_vector(like, [&](Value) { return b.loc; }))
          ->getArguments();
    };
    ValueRange state = open(standIn.getBefore(), operands);
    passed = test(state.front(), state.drop_front());
    passed.front() = b.bitAnd(state.front(), passed.front());
    b.make<scf::ConditionOp>(b.any(passed.front()), passed);

    state = open(standIn.getAfter(), passed);
    Values next = step(state.front(), state.drop_front());
    next.insert(next.begin(), state.front());
    b.make<scf::YieldOp>(next);
  }
  Operation *loop = rebuild(standIn, operands, ValueRange(passed).getTypes());
  standIn.erase();
  return loop->getResults().drop_front();
}

/// A lane keeps a carried value once it has left, so each one varies.
void Widener::widenDivergent(scf::ForOp loop) {
  Value counter = loop.getInductionVar();
  ValueRange carried = loop.getRegionIterArgs();
  Values initial = asShapesOf(loop.getLowerBound(), counter);
  initial.append(asShapesOf(loop.getInitArgs(), loop.getResults()));
  // One that the body sees as linear is carried a second time, in that form.
  Values linear, linearNext;
  for (auto [value, first, next] : llvm::zip(carried, loop.getInitArgs(), loop.getYieldedValues()))
    if (!shapes.of(value).isVarying()) {
      linear.push_back(value);
      initial.push_back(copyOf(first));
      linearNext.push_back(next);
    }
  Value end = allLanes(loop.getUpperBound());

  auto test = [&](Value, ValueRange state) {
    map(counter, state.front());
    Values passed = {b.ult(allLanes(counter), end)};
    llvm::append_range(passed, state);
    return passed;
  };
  auto step = [&](Value running, ValueRange state) {
    map(counter, state.front());
    mapAll(carried, state.drop_front());
    mapAll(linear, state.take_back(linear.size()));
    return widenUnder(running, *loop.getBody(), [&] {
      Values next = {b.add(state.front(), b.like(state.front(), 1))};
      for (auto [yielded, old] : llvm::zip(loop.getYieldedValues(), state.drop_front()))
        next.push_back(b.select(running, allLanes(yielded), old));
      next.append(asShapesOf(linearNext, linear));
      return next;
    });
  };
  bool outer = std::exchange(isInDivergentLoop, true);
  Values last =
      buildMaskedLoop(b, mask ? mask : b.splat(b.boolean(true), lanes), initial, test, step);
  isInDivergentLoop = outer;
  mapAll(loop.getResults(), ArrayRef(last).drop_front());
}

/// Lanes that have left go on computing, unseen. Their results are put aside as they leave.
void Widener::widenDivergent(scf::WhileOp loop) {
  unsigned count = loop.getNumResults();
  Values initial = asShapesOf(loop.getInits(), loop.getBeforeArguments());
  for (Type type : loop.getResultTypes())
    initial.push_back(b.zero(vectorOf(type, lanes)));

  auto test = [&](Value running, ValueRange state) {
    mapAll(loop.getBeforeArguments(), state);
    return widenUnder(running, *loop.getBeforeBody(), [&] {
      scf::ConditionOp exit = loop.getConditionOp();
      Values passed = {allLanes(exit.getCondition())};
      passed.append(asShapesOf(exit.getArgs(), loop.getAfterArguments()));
      for (auto [latest, kept] : llvm::zip(exit.getArgs(), state.take_back(count)))
        passed.push_back(b.select(running, allLanes(latest), kept));
      return passed;
    });
  };
  auto step = [&](Value running, ValueRange state) {
    mapAll(loop.getAfterArguments(), state);
    return widenUnder(running, *loop.getAfterBody(), [&] {
      Values next = asShapesOf(loop.getYieldOp().getOperands(), loop.getBeforeArguments());
      llvm::append_range(next, state.take_back(count));
      return next;
    });
  };
  Values last =
      buildMaskedLoop(b, mask ? mask : b.splat(b.boolean(true), lanes), initial, test, step);
  mapAll(loop.getResults(), ArrayRef(last).take_back(count));
}

void Widener::widen(Operation *op) {
  b.loc = op->getLoc();
  if (op->getNumRegions() != 0) {
    if (shapes.diverges(op))
      llvm::TypeSwitch<Operation *>(op).Case<scf::IfOp, scf::ForOp, scf::WhileOp>(
          [&](auto divergent) { widenDivergent(divergent); });
    else
      widenUniformControl(op);
    return;
  }
  if (op->getNumResults() == 1 && copies.contains(op->getResult(0)))
    return;
  if (isa<kc::AtomicOp>(op))
    return repeatForEachLane(op);
  bool isScalar = op->getNumResults() == 0
                      ? llvm::all_of(op->getOperands(),
                                     [&](Value operand) { return shapes.of(operand).isUniform(); })
                      : !shapes.of(op->getResult(0)).isVarying();
  if (isScalar)
    return copyScalar(op);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](kc::LoadOp load) { widenLoad(load); })
      .Case([&](kc::StoreOp store) { widenStore(store); })
      .Case([&](kc::CallOp call) { widenCall(call); })
      .Default([&](Operation *) { widenLaneWise(op); });
}

void Widener::widen(Block &block) {
  for (Operation &op : block.without_terminator())
    widen(&op);
}

} // namespace kernelc
