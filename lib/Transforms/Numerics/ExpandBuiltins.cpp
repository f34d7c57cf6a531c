// Replaces each kc.math and kc.convert that the target lacks with its routine from the prelude, and
// then does the same to the operations in that routine.
//   kc.convert %x : f32 to bf16   =>   (bits + 0x7fff + odd) >> 16, with NaN guarded
// Needs: vectors scalarized on a GPU.
// Leaves: only operations that are listed or raw, and only the functions that are called.

#include "Instructions.h"
#include "ValueRewriter.h"
#include "kernelc/IR/Constants.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc {

/// `D(f32(x))` is `D(x)` for a narrow float x, which may have a shorter routine.
static void mergeConversions(ModuleOp module) {
  module.walk([](kc::ConvertOp op) {
    auto inner = op.getInput().getDefiningOp<kc::ConvertOp>();
    if (!inner || inner.getRaw() || op.getRaw() || !getElementTypeOrSelf(inner.getType()).isF32())
      return;
    Type from = getElementTypeOrSelf(inner.getInput());
    if (!isa<FloatType>(from) || laneBits(from) >= 32 || from == getElementTypeOrSelf(op.getType()))
      return;
    op.getInputMutable().assign(inner.getInput());
    if (inner->use_empty())
      inner.erase();
  });
}

static bool isStraightLine(kc::FuncOp function) {
  return llvm::none_of(*function.getBody(), [](Operation &op) {
    return op.getNumRegions() != 0 || isa<kc::CallOp>(op);
  });
}

/// Copies a function of scalars that has no control flow, to work on as many lanes as `arguments`.
static Value inlineLanewise(Builder &builder, kc::FuncOp function, ValueRange arguments) {
  unsigned lanes = laneCount(arguments.front().getType());
  IRMapping mapping;
  mapping.map(function.getBody()->getArguments(), arguments);
  for (Operation &op : function.getBody()->without_terminator()) {
    Value result = op.getResult(0);
    Type type = vectorOf(result.getType(), lanes);
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      mapping.map(result, builder.constant(type, lanesOf(constant.getValue())[0].getZExtValue()));
      continue;
    }
    Values operands = llvm::map_to_vector<4>(op.getOperands(),
                                             [&](Value value) { return mapping.lookup(value); });
    mapping.map(result, remake(builder, &op, operands, type));
  }
  return mapping.lookup(function.getReturned().front());
}

/// Prelude routines are full of constants that fold away; copying what is left is cheaper.
static void eraseUnusedValues(kc::FuncOp function) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*function.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

namespace {

class Expander {
public:
  using Filter = bool (*)(Operation *);

  Expander(ModuleOp module, const Capabilities &caps, Filter filter)
      : module(module), caps(caps), filter(filter) {}

  LogicalResult run() {
    // A module with no kernel is a test's, and its functions are what it tests.
    bool hasKernel = !module.getOps<kc::KernelOp>().empty();
    for (Operation &op : *module.getBody())
      if (isa<kc::KernelOp>(op) || !hasKernel)
        live.insert(&op);
    // Expanding a body adds the functions that it calls.
    for (size_t next = 0; next < live.size(); ++next)
      if (failed(expand(live[next]->getRegion(0), /*depth=*/0)))
        return failure();
    for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (!live.contains(&op))
        op.erase();
    return success();
  }

private:
  static constexpr unsigned kMaxDepth = 32;

  using Instance = RoutineLibrary::Instance;

  LogicalResult expand(Region &region, unsigned depth) {
    return region.empty() ? success() : expand(region.front().begin(), region.front().end(), depth);
  }

  /// `depth` counts the expansions that these operations came out of.
  LogicalResult expand(Block::iterator position, Block::iterator end, unsigned depth) {
    while (position != end) {
      Operation *op = &*position++;
      if (auto call = dyn_cast<kc::CallOp>(op))
        live.insert(module.lookupSymbol(call.getCalleeAttr()));
      for (Region &region : op->getRegions())
        if (failed(expand(region, depth)))
          return failure();
      if (isa<kc::MathOp, kc::ConvertOp>(op) && filter(op) && failed(expand(op, depth)))
        return failure();
    }
    return success();
  }

  LogicalResult expand(Operation *op, unsigned depth) {
    if (depth == kMaxDepth)
      return op->emitError("the prelude's routine for this operation uses itself");
    Block *block = op->getBlock();
    Operation *previous = op->getPrevNode();
    Block::iterator next = std::next(op->getIterator());
    FailureOr<Value> value = replacementFor(op);
    if (failed(value) || !*value)
      return value;
    if (StringRef name = nameOf(op->getResult(0)); !name.empty() && value->use_empty())
      setName(*value, name);
    op->getResult(0).replaceAllUsesWith(*value);
    op->erase();
    return expand(previous ? std::next(previous->getIterator()) : block->begin(), next, depth + 1);
  }

  /// Null if `op` can stay.
  FailureOr<Value> replacementFor(Operation *op) {
    Builder builder(op);
    if (auto named = dyn_cast<NameLoc>(builder.loc))
      builder.loc = named.getChildLoc();
    if (SmallVector<Value, 1> folded; succeeded(builder.tryFold(op, folded)) && !folded.empty())
      return folded.front();

    auto math = dyn_cast<kc::MathOp>(op);
    Choice choice =
        math ? chooseFor(math, caps, builder) : chooseFor(cast<kc::ConvertOp>(op), caps, builder);
    if (auto *value = std::get_if<Value>(&choice))
      return *value;
    if (auto *routine = std::get_if<Routine>(&choice))
      return apply(*routine, op->getOperands(), builder);
    return Value();
  }

  FailureOr<Value> apply(const Routine &routine, ValueRange arguments, Builder &builder) {
    auto [function, isNoInline] = instantiate(routine, builder.loc);
    if (!function)
      return failure();
    if (!isNoInline && isStraightLine(function))
      return inlineLanewise(builder, function, arguments);
    if (unsigned lanes = laneCount(arguments.front().getType()); lanes > 1)
      function = widenFunction(function, lanes);
    if (!isNoInline)
      return builder.inlineCall(function, arguments).front();
    return builder
        .make<kc::CallOp>(function.getReturned().getTypes(), function.getSymName(), arguments)
        ->getResult(0);
  }

  Instance instantiate(const Routine &routine, Location place) {
    std::vector<RoutineLibrary::Argument> arguments(routine.arguments.begin(),
                                                    routine.arguments.end());
    auto [entry, isNew] = instances.try_emplace({routine.name, arguments, routine.mode});
    Instance &instance = entry->second;
    if (isNew) {
      instance = RoutineLibrary::of(module.getContext())
                     .instantiate(module, routine.name, arguments, routine.mode, caps);
      if (!instance.function)
        return instance;
      eraseUnusedValues(instance.function);
      if (routine.toleratesFlushing)
        useBareArithmetic(instance.function, caps);
      if (!routine.remark.empty() && remarks.insert(routine.remark).second)
        emitRemark(place, routine.remark);
    }
    return instance;
  }

  ModuleOp module;
  const Capabilities &caps;
  Filter filter;
  SetVector<Operation *> live;
  llvm::StringSet<> remarks;
  std::map<std::tuple<std::string, std::vector<RoutineLibrary::Argument>, kc::Mode>, Instance>
      instances;
};

} // namespace

LogicalResult expandBuiltins(ModuleOp module) {
  mergeConversions(module);
  return Expander(module, capabilitiesOf(module), [](Operation *) { return true; }).run();
}

LogicalResult expandMathFunctions(ModuleOp module) {
  module.walk([](kc::MathOp op) {
    if (isMathFunction(op))
      op.setMode(kc::Mode::exact);
  });
  return Expander(module, {.features = {Feature::Ieee, Feature::Int64, Feature::F64}},
                  isMathFunction)
      .run();
}

} // namespace kernelc
