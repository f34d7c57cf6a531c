#include "kernelc/Analysis/Uniformity.h"

#include "kernelc/IR/Loops.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Properties.h"
#include "kernelc/IR/Tiles.h"

using namespace mlir;

namespace kernelc {

SmallVector<OpOperand *, 2> controlOperandsOf(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return {&loop.getConditionOp().getConditionMutable()};
  if (isa<scf::ForOp>(op))
    return {&op->getOpOperand(0), &op->getOpOperand(1)};
  if (isa<scf::IfOp>(op))
    return {&op->getOpOperand(0)};
  return {};
}

void forEachFlow(Operation *op, function_ref<void(Value, Value)> flow) {
  auto all = [&](ValueRange from, ValueRange to) {
    for (auto [source, target] : llvm::zip(from, to))
      flow(source, target);
  };
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    all(loop.getInits(), loop.getBeforeArguments());
    all(loop.getYieldOp().getOperands(), loop.getBeforeArguments());
    all(loop.getConditionOp().getArgs(), loop.getAfterArguments());
    all(loop.getConditionOp().getArgs(), loop.getResults());
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    for (ValueRange from : {ValueRange(loop.getInitArgs()), loop.getYieldedValues()}) {
      all(from, loop.getRegionIterArgs());
      all(from, loop.getResults());
    }
  } else if (op->getNumResults() != 0) {
    for (Region &region : op->getRegions())
      all(region.front().getTerminator()->getOperands(), op->getResults());
  }
}

static Values controlValuesOf(Operation *op) {
  return llvm::map_to_vector<4>(controlOperandsOf(op), [](OpOperand *use) { return use->get(); });
}

Uniformity::Uniformity(kc::KernelOp kernel, Rules rules)
    : kernel(kernel), rules(rules),
      group(signatureOf(kernel).group.value_or(std::array<uint32_t, 3>{1, 1, 1})) {
  do {
    changed = false;
    visit(*kernel.getBody(), {});
  } while (changed);
}

Agreement Uniformity::ofControl(Operation *op) const {
  return isGroupLoop(op) ? Agreement::None : stateOf(controlValuesOf(op)).agreement;
}

Uniformity::State Uniformity::stateOf(ValueRange values) const {
  State worst;
  for (Value value : values)
    if (State state = states.lookup(value); state.agreement > worst.agreement)
      worst = state;
  return worst;
}

void Uniformity::raise(Value value, State state) {
  if (state.agreement <= of(value))
    return;
  states[value] = state;
  changed = true;
}

static Agreement agreementOn(kc::IdOp id, const std::array<uint32_t, 3> &group) {
  switch (id.getKind()) {
  case kc::IdKind::global_id:
  case kc::IdKind::local_id: {
    uint32_t faster = 1; // Work-items between one value of this id and the next.
    for (unsigned dim = 0; dim < id.getDim(); ++dim)
      faster *= group[dim];
    if (group[id.getDim()] == 1)
      return Agreement::Group;
    return faster % 32 == 0 ? Agreement::Subgroup : Agreement::None;
  }
  case kc::IdKind::subgroup_id:
  case kc::IdKind::hw_subgroup:
    return Agreement::Subgroup;
  case kc::IdKind::local_index:
  case kc::IdKind::lane_id:
  case kc::IdKind::hw_thread:
  case kc::IdKind::hw_lane:
    return Agreement::None;
  default:
    return Agreement::Group;
  }
}

/// `local_id(0) / 32` and the like.
static bool numbersSubgroups(Operation *op, const std::array<uint32_t, 3> &group) {
  auto math = dyn_cast<kc::MathOp>(op);
  if (!math || math.getInputs().size() != 2 || group[0] % 32 != 0)
    return false;
  auto id = math.getInputs()[0].getDefiningOp<kc::IdOp>();
  std::optional<uint64_t> by = constantOf(math.getInputs()[1]);
  if (!id || !by || *by == 0 ||
      (id.getKind() != kc::IdKind::local_id && id.getKind() != kc::IdKind::global_id))
    return false;
  return (math.getKind() == kc::MathKind::div_u && *by % 32 == 0) ||
         (math.getKind() == kc::MathKind::shr_u && *by % 32 >= 5);
}

Uniformity::State Uniformity::ofOwnResults(Operation *op) {
  State inputs = stateOf(op->getOperands());
  State varies{Agreement::None, op};
  if (auto id = dyn_cast<kc::IdOp>(op))
    return {agreementOn(id, group), op};
  if (isa<kc::AtomicOp>(op))
    return varies;
  if (auto load = dyn_cast<kc::LoadOp>(op); load && rules == Rules::ShadingLanguage) {
    if (load.getUniform())
      return {};
    return load.getMemory().getType().getSpace() == kc::Space::input ? inputs : varies;
  }
  // These may come to read a table, which such a language keeps in a variable.
  auto math = dyn_cast<kc::MathOp>(op);
  if (rules == Rules::ShadingLanguage &&
      (isa<kc::CallOp>(op) || (math && kc::infoOf(math.getKind()).isExpensive)))
    return varies;
  if (numbersSubgroups(op, group) && rules == Rules::Language)
    return {std::min(inputs.agreement, Agreement::Subgroup), inputs.origin};
  auto collective = dyn_cast<kc::CollectiveOp>(op);
  if (!collective)
    return inputs;
  if (rules == Rules::ShadingLanguage || collective.getKind() == kc::CollectiveKind::scan)
    return varies;

  bool inGroup = collective.getScope() == kc::Scope::group;
  State shared{inGroup ? Agreement::Group : Agreement::Subgroup, op};
  Value lane = collective.getLane();
  if (!lane)
    return inputs.agreement < shared.agreement ? inputs : shared;
  // A source out of range gives each caller its own value.
  uint64_t size = inGroup ? group[0] * group[1] * group[2] : 32;
  bool hasOneSource = kc::namesSourceLane(collective.getKind()) && of(lane) <= shared.agreement &&
                      facts.of(lane).max < size;
  return hasOneSource && shared.agreement < inputs.agreement ? shared : inputs;
}

void Uniformity::visit(Block &block, State control) {
  for (Operation &op : block) {
    if (op.getNumRegions() == 0) {
      if (op.getNumResults() != 0) {
        State state = ofOwnResults(&op);
        for (Value result : op.getResults())
          raise(result, state);
      }
      // Local memory is a variable: it stays uniform while every store to it is.
      auto access = dyn_cast<kc::AccessOpInterface>(op);
      if (access && !isa<kc::LoadOp>(op) &&
          access.getMemory().getType().getSpace() == kc::Space::local) {
        raise(access.getMemory(), stateOf(op.getOperands()));
        raise(access.getMemory(), control);
      }
      continue;
    }

    auto flow = [&](Value from, Value to) { raise(to, states.lookup(from)); };
    State own = stateOf(controlValuesOf(&op));
    if (auto map = dyn_cast<kc::TileMapOp>(op)) {
      own = {Agreement::None, map};
      for (Value argument : map.getBody()->getArguments())
        raise(argument, own);
    }
    if (isGroupLoop(&op)) {
      own = {Agreement::None, &op};
      raise(cast<scf::ForOp>(op).getInductionVar(), own);
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      flow(loop.getLowerBound(), loop.getInductionVar());
    }
    forEachFlow(&op, flow);
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        visit(inner, own.agreement > control.agreement ? own : control);
    forEachFlow(&op, flow);
    for (Value result : op.getResults())
      raise(result, own);
  }
}

static std::string describe(Operation *origin) {
  if (auto id = dyn_cast<kc::IdOp>(origin)) {
    bool hasDim = id.getKind() == kc::IdKind::global_id || id.getKind() == kc::IdKind::local_id;
    return (kc::stringifyIdKind(id.getKind()) + "(" + (hasDim ? Twine(id.getDim()) : "") + ")")
        .str();
  }
  if (auto collective = dyn_cast<kc::CollectiveOp>(origin))
    return ("the result of a " + kc::stringifyScope(collective.getScope()) + " operation").str();
  if (isGroupLoop(origin))
    return "which iterations of a group loop a work-item ran";
  return isa<kc::TileMapOp>(origin) ? "an accumulator's element" : "the result of an atomic";
}

static bool needsCooperation(Operation *op) {
  return isa<kc::BarrierOp, kc::CollectiveOp>(op) || isTileOperation(op) || isGroupLoop(op);
}

LogicalResult Uniformity::checkGroupLoop(Operation *loop) const {
  if (State range = stateOf(controlValuesOf(loop)); range.agreement != Agreement::Group)
    return mlir::emitError(loop->getLoc(), "a group loop needs a range that the whole group agrees "
                                           "on, but this depends on ")
           << describe(range.origin);
  WalkResult result = loop->walk([&](Operation *op) {
    if (op == loop || !needsCooperation(op))
      return WalkResult::advance();
    mlir::emitError(op->getLoc(), "work-items cannot cooperate in a group loop")
            .attachNote(loop->getLoc())
        << "each iteration of this loop is run by one work-item alone";
    return WalkResult::interrupt();
  });
  return failure(result.wasInterrupted());
}

/// Which work-item handles which element differs between devices, so nothing may depend on it.
LogicalResult Uniformity::checkTileOperands(Operation *tileOp) const {
  DenseSet<Value> written;
  tileOp->walk([&](kc::StoreOp store) { written.insert(store.getMemory()); });
  WalkResult result = tileOp->walk([&](Operation *op) {
    if (op != tileOp && needsCooperation(op)) {
      mlir::emitError(op->getLoc(), "work-items cannot cooperate in a loop over elements");
      return WalkResult::interrupt();
    }
    for (Value operand : op->getOperands()) {
      bool isOwn = tileOp->isAncestor(operand.getParentBlock()->getParentOp()) &&
                   !operand.getDefiningOp<kc::IdOp>();
      if (isOwn || written.contains(operand) || of(operand) == Agreement::Group)
        continue;
      mlir::emitError(op->getLoc(), isa<kc::TileMapOp>(tileOp)
                                        ? "a loop over elements can use only what"
                                        : "a tile operation needs arguments that")
          << " the whole group agrees on, but this depends on "
          << describe(states.lookup(operand).origin);
      return WalkResult::interrupt();
    }
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

LogicalResult Uniformity::check() const {
  bool valid = true;
  DenseSet<Operation *> reported;
  kc::KernelOp root = kernel;
  root.walk([&](Operation *op) {
    auto collective = dyn_cast<kc::CollectiveOp>(op);
    if (!needsCooperation(op))
      return;
    if (isTileOperation(op))
      valid &= succeeded(checkTileOperands(op));
    if (isGroupLoop(op))
      valid &= succeeded(checkGroupLoop(op));
    bool inSubgroup = collective && collective.getScope() == kc::Scope::subgroup;
    Agreement needed = inSubgroup ? Agreement::Subgroup : Agreement::Group;
    // The outermost condition is the cause: those inside it often only repeat it.
    Operation *culprit = nullptr;
    for (Operation *outer = op->getParentOp(); outer != root; outer = outer->getParentOp()) {
      if (isGroupLoop(outer)) // That loop's own check reports it.
        return;
      if (ofControl(outer) > needed)
        culprit = outer;
    }
    if (!culprit || !reported.insert(culprit).second)
      return;
    valid = false;
    Values control = controlValuesOf(culprit);
    Value condition = *llvm::find_if(control, [&](Value value) { return of(value) > needed; });
    InFlightDiagnostic error = mlir::emitError(op->getLoc(), "not every work-item ");
    if (isGroupLoop(op))
      error << "reaches this group loop";
    else if (!collective)
      error << "reaches this " << (isTileOperation(op) ? "tile operation" : "barrier");
    else if (inSubgroup)
      error << "of a subgroup reaches this subgroup operation";
    else
      error << "reaches this group operation";
    bool isBound = isa<scf::ForOp>(culprit);
    bool isComparison = condition.getDefiningOp<arith::CmpIOp>() != nullptr;
    error.attachNote(isComparison ? condition.getLoc() : culprit->getLoc())
        << (isBound ? "this loop's range" : "this condition") << " depends on "
        << describe(states.lookup(condition).origin);
  });
  return success(valid);
}

} // namespace kernelc
