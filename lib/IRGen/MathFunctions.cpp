#include "MathFunctions.h"

#include "kernelc/IR/Constants.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/RoutineLibrary.h"

using namespace mlir;

namespace kernelc::irgen {

static bool isTrue(Attribute flag) { return cast<BoolAttr>(flag).getValue(); }

TypedAttr MathFunctions::evaluate(kc::MathKind kind, ValueRange inputs) {
  Constants constants;
  for (Value input : inputs) {
    auto constant = input.getDefiningOp<arith::ConstantOp>();
    if (!constant)
      return {};
    constants.push_back(constant.getValue());
  }
  return evaluate(kind, inputs.front().getType(), constants);
}

TypedAttr MathFunctions::evaluate(kc::MathKind kind, Type type, ArrayRef<Attribute> inputs) {
  kc::FuncOp routine = routineFor(kind, getElementTypeOrSelf(type));
  if (!routine)
    return {};
  SmallVector<APInt> lanes;
  for (unsigned lane = 0; lane < laneCount(type); ++lane) {
    Constants arguments;
    for (auto [input, parameter] : llvm::zip(inputs, routine.getBody()->getArgumentTypes()))
      arguments.push_back(constantFromLanes(parameter, lanesOf(input)[lane]));
    Results results = run(*routine.getBody(), arguments);
    if (!results)
      return {};
    // At run time, canonicalize-nans does this.
    APFloat result = cast<FloatAttr>(results->front()).getValue();
    lanes.push_back(
        (result.isNaN() ? APFloat::getQNaN(result.getSemantics()) : result).bitcastToAPInt());
  }
  return constantFromLanes(type, lanes);
}

kc::FuncOp MathFunctions::routineFor(kc::MathKind kind, Type scalar) {
  MLIRContext *context = scalar.getContext();
  auto *library =
      context->getLoadedDialect<kc::KCDialect>()->getRegisteredInterface<RoutineLibrary>();
  kc::FuncOp &routine = routines[{kind, scalar}];
  if (routine || !library)
    return routine;
  if (!module)
    module = ModuleOp::create(UnknownLoc::get(context));
  // Every device gets the same bits, so take one that needs no emulation.
  static const Capabilities faithful{.features = {Feature::Int64, Feature::F64, Feature::Ieee}};
  Scalar type = scalarOf(scalar, /*isSigned=*/true);
  std::string generic = ("op_" + kc::stringifyEnum(kind)).str();
  std::string special = generic + "_" + std::string(infoOf(type).name);
  routine = (library->has(special)
                 ? library->instantiate(*module, special, {}, kc::Mode::exact, faithful)
                 : library->instantiate(*module, generic, RoutineLibrary::Argument(type),
                                        kc::Mode::exact, faithful))
                .function;
  return routine;
}

MathFunctions::Constants MathFunctions::constantsOf(ValueRange operands) const {
  return llvm::map_to_vector<4>(operands, [&](Value operand) { return values.lookup(operand); });
}

MathFunctions::Results MathFunctions::run(Block &block, ArrayRef<Attribute> arguments) {
  for (auto [argument, constant] : llvm::zip(block.getArguments(), arguments))
    values[argument] = constant;
  for (Operation &op : block.without_terminator()) {
    Results results = run(op);
    if (!results)
      return std::nullopt;
    for (auto [result, constant] : llvm::zip(op.getResults(), *results))
      values[result] = constant;
  }
  return constantsOf(block.getTerminator()->getOperands());
}

MathFunctions::Results MathFunctions::run(Operation &op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return Constants{constant.getValue()};
  if (auto math = dyn_cast<kc::MathOp>(op)) {
    if (math.getKind() == kc::MathKind::opaque)
      return constantsOf(math.getInputs());
    if (!kc::infoOf(math.getKind()).isMathFunction)
      return fold(op);
    Attribute result = evaluate(math.getKind(), math.getType(), constantsOf(math.getInputs()));
    return result ? Results(Constants{result}) : std::nullopt;
  }
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    Block *arm = isTrue(values[branch.getCondition()]) ? branch.thenBlock() : branch.elseBlock();
    return arm ? run(*arm, {}) : Constants();
  }
  if (auto call = dyn_cast<kc::CallOp>(op))
    return run(*module->lookupSymbol<kc::FuncOp>(call.getCallee()).getBody(),
               constantsOf(call.getInputs()));
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return run(loop);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return run(loop);
  return fold(op);
}

MathFunctions::Results MathFunctions::run(scf::ForOp loop) {
  auto bound = [&](Value value) { return cast<IntegerAttr>(values[value]).getValue(); };
  Results carried = constantsOf(loop.getInitArgs());
  APInt end = bound(loop.getUpperBound());
  for (APInt trip = bound(loop.getLowerBound()); carried && trip.ult(end); ++trip) {
    carried->insert(carried->begin(), IntegerAttr::get(loop.getInductionVar().getType(), trip));
    carried = run(*loop.getBody(), *carried);
  }
  return carried;
}

MathFunctions::Results MathFunctions::run(scf::WhileOp loop) {
  for (Results carried = constantsOf(loop.getInits()); carried;) {
    Results tested = run(*loop.getBeforeBody(), *carried);
    if (!tested)
      break;
    ArrayRef<Attribute> passed = ArrayRef(*tested).drop_front();
    if (!isTrue(tested->front()))
      return Constants(passed);
    carried = run(*loop.getAfterBody(), passed);
  }
  return std::nullopt;
}

MathFunctions::Results MathFunctions::fold(Operation &op) {
  // A folder may instead simplify the operation in place, and then gives no results.
  SmallVector<OpFoldResult, 1> folded;
  while (folded.empty())
    if (failed(op.fold(constantsOf(op.getOperands()), folded)))
      return std::nullopt;
  auto operand = dyn_cast<Value>(folded.front());
  return Constants{operand ? values[operand] : cast<Attribute>(folded.front())};
}

} // namespace kernelc::irgen
