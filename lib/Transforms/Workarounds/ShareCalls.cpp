// A GPU's driver inlines every call, and a math function in software floats is then thousands of
// operations. Twenty copies can take it minutes to compile, so the calls of a block share one each.
//   a = sin(x); y = a * a; b = sin(y)
//     =>   in = x;  for step in 0..2 { r = sin(in); if step == 0 { in = r * r } if step == 1 { b =
//     r } }
// Needs: vectors scalarized, and constants at the top; built-ins not yet expanded.
// Leaves: one copy of each such function in each stretch of a block that has no barrier.

#include "Common/Regions.h"
#include "Numerics/Instructions.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Tiles.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

static bool isInSoftware(kc::MathOp op, const Capabilities &capabilities) {
  if (!isMathFunction(op) || op.getKind() == kc::MathKind::ldexp)
    return false;
  bool isWide = op.getType().isF64();
  return (isWide && !capabilities.has(Feature::F64)) ||
         (op.getMode() == kc::Mode::exact &&
          capabilities.has(isWide ? Feature::LooseRoundingF64 : Feature::LooseRoundingF32));
}

/// Whether `op` may go under a condition, with its results passed on in variables.
static bool canBeAStep(Operation *op) {
  auto needsAllThreads = [](Operation *inner) {
    auto load = dyn_cast<kc::LoadOp>(inner);
    return isa<kc::BarrierOp, kc::CollectiveOp>(inner) || hardwareFamilyOf(inner) ||
           (load && load.getUniform());
  };
  return llvm::all_of(op->getResultTypes(), [](Type type) { return type.isIntOrFloat(); }) &&
         !containsIf(op, needsAllThreads);
}

namespace {

/// The loop in which trip n makes call n, and then runs what stood between it and the next.
class SharedCalls {
public:
  explicit SharedCalls(ArrayRef<kc::MathOp> calls);
  void rewrite();

  /// A word has a bit for each, and all that they pass on stays in registers.
  static constexpr size_t kMaxCalls = 32;

private:
  struct Step {
    kc::MathOp call;
    SmallVector<Operation *> rest;
    /// What it makes that is used beyond the next call.
    Values kept;
  };

  Values inputsOf(size_t step);
  Value callFor(Value trip, ValueRange inputs);
  Values runTrip(Value trip, ValueRange carried);

  Builder builder;
  SmallVector<Step> steps;
  /// The inputs of the next call come first among the loop's values, and then what the steps keep.
  size_t inputCount = 0;
  /// The functions, each with a bit for every step that calls it.
  llvm::MapVector<std::pair<kc::MathKind, kc::Mode>, std::pair<kc::MathOp, uint32_t>> functions;
};

} // namespace

SharedCalls::SharedCalls(ArrayRef<kc::MathOp> calls) : builder(calls.front()) {
  for (auto [index, constCall] : llvm::enumerate(calls)) {
    kc::MathOp call = constCall;
    Operation *end = index + 1 < calls.size() ? calls[index + 1] : call->getNextNode();
    Step &step = steps.emplace_back(Step{.call = call});
    auto isUsedLater = [&](Operation *user) {
      Operation *ancestor = call->getBlock()->findAncestorOpInBlock(*user);
      return !end || end->isBeforeInBlock(ancestor) || (ancestor == end && call == calls.back());
    };
    for (Operation *op = call; op != end; op = op->getNextNode()) {
      if (op != call)
        step.rest.push_back(op);
      for (Value result : op->getResults())
        if (llvm::any_of(result.getUsers(), isUsedLater))
          step.kept.push_back(result);
    }
    inputCount = std::max(inputCount, call.getInputs().size());
    auto &[model, mask] = functions[{call.getKind(), call.getMode()}];
    model = call;
    mask |= 1U << index;
  }
}

Values SharedCalls::inputsOf(size_t step) {
  Values inputs;
  if (step < steps.size())
    llvm::append_range(inputs, steps[step].call.getInputs());
  inputs.resize(inputCount, builder.zero(steps.front().call.getType()));
  return inputs;
}

Value SharedCalls::callFor(Value trip, ValueRange inputs) {
  Value result = inputs.front();
  for (auto &[model, mask] : llvm::make_second_range(functions)) {
    Value isWanted;
    if (functions.size() > 1)
      isWanted = builder.ne(builder.bitAnd(builder.shr(builder.i32(mask), trip), builder.i32(1)),
                            builder.i32(0));
    auto call = [&] {
      return Values{builder.math(model.getKind(), inputs.take_front(model.getInputs().size()),
                                 model.getMode())};
    };
    result = builder.ifElse(isWanted, call, [&] { return Values{result}; }).front();
  }
  return result;
}

Values SharedCalls::runTrip(Value trip, ValueRange carried) {
  Value result = callFor(trip, carried.take_front(inputCount));
  Values inputs(carried.take_front(inputCount)), kept;
  for (auto [index, step] : llvm::enumerate(steps)) {
    auto run = [&] {
      Values yielded = inputsOf(index + 1);
      for (Operation *op : step.rest)
        op->moveBefore(builder.getBlock(), builder.getInsertionPoint());
      yielded.append(step.kept);
      return yielded;
    };
    Values unchanged = inputs;
    llvm::append_range(unchanged, carried.slice(inputCount + kept.size(), step.kept.size()));
    Values next =
        builder.ifElse(builder.eq(trip, builder.i32(index)), run, [&] { return unchanged; });
    inputs.assign(next.begin(), next.begin() + inputCount);
    kept.append(next.begin() + inputCount, next.end());
    Operation *branch = next.front().getDefiningOp();
    auto isOutside = [&](OpOperand &use) { return !branch->isAncestor(use.getOwner()); };
    // For now, all later uses get the value that the loop carries.
    for (auto [value, passed] : llvm::zip(step.kept, ArrayRef(unchanged).drop_front(inputCount)))
      value.replaceUsesWithIf(passed, isOutside);
    step.call.getResult().replaceUsesWithIf(result, std::not_fn(isOutside));
  }
  inputs.append(kept);
  return inputs;
}

void SharedCalls::rewrite() {
  Values initial = inputsOf(0);
  for (const Step &step : steps)
    for (Value value : step.kept)
      initial.push_back(builder.zero(value.getType()));
  Values results = builder.forRange(builder.i32(0), builder.i32(steps.size()), initial,
                                    std::bind_front(&SharedCalls::runTrip, this));
  for (Step &step : llvm::reverse(steps))
    step.call.erase();
  auto loop = results.front().getDefiningOp<scf::ForOp>();
  for (auto [carried, result] : llvm::zip(loop.getRegionIterArgs(), results))
    carried.replaceUsesWithIf(result,
                              [&](OpOperand &use) { return !loop->isAncestor(use.getOwner()); });
}

static bool repeatsAFunction(ArrayRef<kc::MathOp> calls) {
  DenseSet<std::pair<kc::MathKind, kc::Mode>> seen;
  return llvm::any_of(calls, [&](kc::MathOp call) {
    return !seen.insert({call.getKind(), call.getMode()}).second;
  });
}

static SetVector<Operation *> callsToShare(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  SetVector<Operation *> calls;
  if (!capabilities.has(Feature::Serial))
    module.walk([&](kc::MathOp op) {
      if (isInSoftware(op, capabilities))
        calls.insert(op);
    });
  return calls;
}

bool hasCallsToShare(ModuleOp module) { return callsToShare(module).size() > 1; }

LogicalResult shareCalls(ModuleOp module) {
  SetVector<Operation *> calls = callsToShare(module);
  // A result that decides a barrier must not share a variable with one that differs between
  // threads.
  if (capabilitiesOf(module).has(Feature::ProvesUniformity) && contains<kc::BarrierOp>(module)) {
    kc::KernelOp kernel = kernelOf(module);
    Uniformity uniformity(kernel, Uniformity::Rules::ShadingLanguage);
    calls.remove_if(
        [&](Operation *op) { return uniformity.of(op->getResult(0)) == Agreement::Group; });
  }

  DenseSet<Operation *> done;
  for (Operation *first : calls) {
    if (done.contains(first))
      continue;
    SmallVector<kc::MathOp> run;
    for (Operation *op = first; op && run.size() < SharedCalls::kMaxCalls && canBeAStep(op);
         op = op->getNextNode())
      if (calls.contains(op) && op->getResultTypes() == first->getResultTypes() &&
          done.insert(op).second)
        run.push_back(cast<kc::MathOp>(op));
    if (repeatsAFunction(run))
      SharedCalls(run).rewrite();
  }
  return success();
}

} // namespace kernelc
