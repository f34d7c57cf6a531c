#include "SharedCalls.h"

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/Loops.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

#include <map>

using namespace mlir;

namespace kernelc {

using Function = std::pair<kc::MathKind, kc::Mode>;

static Function functionOf(kc::MathOp call) { return {call.getKind(), call.getMode()}; }

size_t countRepeats(ArrayRef<kc::MathOp> calls) {
  return calls.size() -
         DenseSet<Function>(llvm::from_range, llvm::map_range(calls, functionOf)).size();
}

namespace {

/// The loop carries the number of the next function, its inputs, and slots for what steps pass on.
class CallLoop {
public:
  explicit CallLoop(ArrayRef<kc::MathOp> calls);
  void rewrite();

private:
  struct Step {
    kc::MathOp call;
    SmallVector<Operation *> rest;
    /// What it makes that a later step, or the code after the loop, uses.
    Values kept;
  };

  void assignSlots(const DenseMap<Operation *, size_t> &stepOf);
  void prepare(kc::MathOp call, Values &state, function_ref<Value(Value)> current);
  Value callFor(ValueRange state);
  void runStep(size_t index, Value result, Values &state);
  void runSteps(size_t begin, size_t end, Value trip, Value result, Values &state);

  Builder builder;
  SmallVector<Step> steps;
  /// Each with the number of its inputs.
  llvm::MapVector<Function, size_t> functions;
  SmallVector<Type> carriedTypes;
  size_t firstSlot = 0;
  llvm::MapVector<Value, size_t> slots;
};

} // namespace

CallLoop::CallLoop(ArrayRef<kc::MathOp> calls) : builder(calls.front()) {
  // A call's inputs are read by the step before it.
  DenseMap<Operation *, size_t> stepOf;
  for (kc::MathOp call : calls) {
    if (!steps.empty()) {
      for (Operation *op = steps.back().call->getNextNode(); op != call; op = op->getNextNode()) {
        steps.back().rest.push_back(op);
        stepOf[op] = steps.size() - 1;
      }
      stepOf[call] = steps.size() - 1;
    }
    steps.push_back({.call = call});
    functions[functionOf(call)] = call.getInputs().size();
    firstSlot = std::max(firstSlot, 1 + call.getInputs().size());
  }
  carriedTypes.assign(firstSlot, steps.front().call.getType());
  carriedTypes.front() = builder.getI32Type();
  assignSlots(stepOf);
}

/// Each slot is a register throughout the loop, so one is used again once its value is dead.
void CallLoop::assignSlots(const DenseMap<Operation *, size_t> &stepOf) {
  Block *block = builder.getBlock();
  std::multimap<size_t, size_t> slotsByLastUse;
  for (auto [index, step] : llvm::enumerate(steps)) {
    Values made = {step.call};
    for (Operation *op : step.rest)
      llvm::append_range(made, op->getResults());
    for (Value value : made) {
      size_t lastUse = index;
      for (Operation *user : value.getUsers())
        lastUse =
            std::max(lastUse, stepOf.lookup_or(block->findAncestorOpInBlock(*user), steps.size()));
      if (lastUse == index)
        continue;
      auto dead = llvm::make_range(slotsByLastUse.begin(), slotsByLastUse.upper_bound(index));
      auto fitting = llvm::find_if(
          dead, [&](const auto &entry) { return carriedTypes[entry.second] == value.getType(); });
      if (fitting != dead.end()) {
        slots[value] = slotsByLastUse.extract(fitting).mapped();
      } else {
        slots[value] = carriedTypes.size();
        carriedTypes.push_back(value.getType());
      }
      slotsByLastUse.emplace(lastUse, slots[value]);
      step.kept.push_back(value);
    }
  }
}

void CallLoop::prepare(kc::MathOp call, Values &state, function_ref<Value(Value)> current) {
  state.front() = builder.i32(functions.find(functionOf(call)) - functions.begin());
  llvm::transform(call.getInputs(), state.begin() + 1, current);
}

Value CallLoop::callFor(ValueRange state) {
  Value result = state[1];
  for (auto [number, entry] : llvm::enumerate(functions)) {
    auto [kind, mode] = entry.first;
    Value isWanted = functions.size() > 1 ? builder.eq(state[0], builder.i32(number)) : Value();
    auto call = [&] { return Values{builder.math(kind, state.slice(1, entry.second), mode)}; };
    result = builder.ifElse(isWanted, call, [&] { return Values{result}; }).front();
  }
  return result;
}

void CallLoop::runStep(size_t index, Value result, Values &state) {
  Step &step = steps[index];
  auto current = [&](Value value) {
    if (value == step.call)
      return result;
    return slots.contains(value) && !llvm::is_contained(step.kept, value) ? state[slots[value]]
                                                                          : value;
  };
  for (Operation *op : step.rest) {
    op->moveBefore(builder.getBlock(), builder.getInsertionPoint());
    op->walk([&](Operation *inner) {
      for (OpOperand &operand : inner->getOpOperands())
        operand.set(current(operand.get()));
    });
  }
  if (index + 1 < steps.size())
    prepare(steps[index + 1].call, state, current);
  for (Value value : step.kept)
    state[slots[value]] = current(value);
}

/// A tree of branches finds the step, so that a trip takes little longer when there are many.
void CallLoop::runSteps(size_t begin, size_t end, Value trip, Value result, Values &state) {
  constexpr size_t kBranching = 4;
  size_t width = 1;
  while (width * kBranching < end - begin)
    width *= kBranching;
  for (size_t first = begin; first < end; first += width) {
    size_t count = std::min(width, end - first);
    llvm::SmallSetVector<size_t, 8> changed(llvm::from_range, llvm::seq(firstSlot));
    for (const Step &step : ArrayRef(steps).slice(first, count))
      for (Value value : step.kept)
        changed.insert(slots[value]);
    auto pick = [&](const Values &from) {
      return llvm::map_to_vector<4>(changed, [&](size_t place) { return from[place]; });
    };
    auto run = [&] {
      Values next = state;
      if (count == 1)
        runStep(first, result, next);
      else
        runSteps(first, first + count, trip, result, next);
      return pick(next);
    };
    Value isHere = count == 1
                       ? builder.eq(trip, builder.i32(first))
                       : builder.ult(builder.sub(trip, builder.i32(first)), builder.i32(count));
    Values chosen = builder.ifElse(isHere, run, [&] { return pick(state); });
    for (auto [place, value] : llvm::zip(changed, chosen))
      state[place] = value;
  }
}

void CallLoop::rewrite() {
  Values initial =
      llvm::map_to_vector<4>(carriedTypes, [&](Type type) { return builder.zero(type); });
  prepare(steps.front().call, initial, std::identity());
  // A driver would unroll the loop again. Where it cannot be told not to, it is not told the count.
  constexpr uint32_t kOne = 0x3F800000;
  Value one = builder.math(kc::MathKind::opaque, builder.constant(builder.getF32Type(), kOne));
  Value count =
      builder.add(builder.bitcast(one, builder.getI32Type()), builder.i32(steps.size() - kOne));
  Values results =
      builder.forRange(builder.i32(0), count, initial, [&](Value trip, ValueRange carried) {
        Values state = carried;
        runSteps(0, steps.size(), trip, callFor(carried), state);
        return state;
      });
  Operation *loop = results.front().getDefiningOp();
  loop->setAttr(kSlowPathAttr, builder.getUnitAttr());
  for (auto &[value, slot] : slots)
    value.replaceUsesWithIf(results[slot],
                            [&](OpOperand &use) { return !loop->isAncestor(use.getOwner()); });
  for (Step &step : llvm::reverse(steps))
    step.call.erase();
}

void shareInALoop(ArrayRef<kc::MathOp> calls) { CallLoop(calls).rewrite(); }

} // namespace kernelc
