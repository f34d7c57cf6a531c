// Generates `while` and `for`. A loop carries the variables that its body assigns, and a flag only
// if it can be left early.

#include "Pitfalls.h"

#include "kernelc/IR/Tiles.h"

namespace kernelc::frontend {
namespace {

namespace scf = mlir::scf;
using Kind = Operand::Kind;

class Loop {
public:
  Loop(Generator &g, const Stmt &stmt) : g(g), stmt(stmt), scope(g.variables) {
    g.step(stmt.assigned.size());
    for (StringRef name : stmt.assigned)
      if (std::optional<unsigned> index = g.variables.find(name, g.frame->firstVariable))
        if (const Variable &variable = g.variables[*index];
            variable.kind == Variable::Kind::Var && variable.operand.is(Kind::Number))
          carried.push_back(*index);
    isLooping = g.variables.declare({}, Variable::Kind::Var, g.boolean(true));
    if (exitsEarly())
      carried.push_back(isLooping);
    // Without a `break`, a loop that stopped early has returned.
    if (stmt.hasReturn && stmt.hasBreak) {
      g.variables.set(g.frame->hasReturned, g.boolean(false));
      carried.push_back(g.frame->hasReturned);
    }
    if (stmt.hasReturn && g.variables[g.frame->returnedValue].operand.is(Kind::Number))
      carried.push_back(g.frame->returnedValue);
  }

  bool exitsEarly() const { return stmt.hasBreak || stmt.hasReturn; }

  /// An scf.for from `begin` to `end`. After an early exit, its remaining trips do nothing.
  mlir::Operation *emitCounted(Value begin, Value end,
                               llvm::function_ref<void(Value)> declareCounter) {
    mlir::Operation *op = nullptr;
    Values results =
        g.builder.forRange(begin, end, current(), [&](Value trip, mlir::ValueRange in) {
          op = trip.getParentBlock()->getParentOp();
          return emitBody(in, [&] {
            g.variables.set(g.frame->isLive, g.variables[isLooping].operand);
            declareCounter(trip);
          });
        });
    finish(results, /*canFinish=*/true);
    return op;
  }

  /// An scf.while. If `first` is set, it also carries a count that starts there.
  void emitConditional(Value first, llvm::function_ref<Operand(Value)> condition,
                       llvm::function_ref<void(Value)> declareCounter) {
    Values initial = current();
    if (first)
      initial.push_back(first);
    mlir::TypeRange types = mlir::ValueRange(initial).getTypes();
    mlir::Location location = g.builder.loc;
    auto op = g.builder.make<scf::WhileOp>(types, initial);
    SmallVector<mlir::Location> locations(initial.size(), location);
    bool canFinish = true;
    {
      mlir::OpBuilder::InsertionGuard guard(g.builder);
      mlir::ValueRange in =
          g.builder.createBlock(&op.getBefore(), {}, types, locations)->getArguments();
      Variables::Changes ignored;
      g.variables.isolate(ignored, [&] {
        bind(in);
        Operand isLoopingNow = g.variables[isLooping].operand;
        Operand goesOn = g.emitShortCircuit(Operator::LogicalAnd, isLoopingNow, [&] {
          Operand holds = condition(first ? in.back() : Value());
          canFinish = holds.truth() != true;
          return holds;
        });
        g.builder.loc = location;
        g.builder.make<scf::ConditionOp>(g.ssa(goesOn), in);
      });

      in = g.builder.createBlock(&op.getAfter(), {}, types, locations)->getArguments();
      Values next = emitBody(in, [&] {
        g.variables.set(isLooping, g.boolean(true));
        g.variables.set(g.frame->hasReturned, g.boolean(false));
        if (first)
          declareCounter(in.back());
      });
      if (first)
        next.push_back(g.builder.add(in.back(), g.builder.like(first, 1)));
      g.builder.make<scf::YieldOp>(next);
    }
    finish(op.getResults(), canFinish);
  }

private:
  Values current() {
    return llvm::map_to_vector<4>(
        carried, [&](unsigned index) { return g.ssa(g.variables[index].operand); });
  }

  void bind(mlir::ValueRange values) {
    for (auto [index, value] : llvm::zip(carried, values)) {
      Operand operand = g.number(g.variables[index].operand.type, value);
      g.giveName(operand, g.variables[index].name);
      g.variables.set(index, operand);
    }
  }

  Values emitBody(mlir::ValueRange in, llvm::function_ref<void()> begin) {
    llvm::SaveAndRestore innermost(g.frame->isLooping, std::optional(isLooping));
    Values next;
    Variables::Changes ignored;
    g.variables.isolate(ignored, [&] {
      Variables::Scope counterScope(g.variables);
      bind(in);
      begin();
      g.emitBlock(stmt.body);
      g.moveTo(stmt.position);
      next = current();
    });
    return next;
  }

  void finish(mlir::ValueRange results, bool canFinish) {
    bind(results);
    bool neverEnds = !canFinish && !stmt.hasBreak;
    if (!stmt.hasReturn && !neverEnds)
      return;
    auto negated = [&](const Operand &flag) {
      return g.number(flag.type, g.negation(g.ssa(flag)));
    };
    Operand isLive = neverEnds       ? g.boolean(false)
                     : stmt.hasBreak ? negated(g.variables[g.frame->hasReturned].operand)
                                     : g.variables[isLooping].operand;
    g.variables.set(g.frame->isLive, isLive);
    g.variables.set(g.frame->hasReturned, negated(isLive));
    if (g.frame->isLooping)
      g.variables.set(*g.frame->isLooping, isLive);
  }

  Generator &g;
  const Stmt &stmt;
  Variables::Scope scope;
  unsigned isLooping;
  SmallVector<unsigned> carried;
};

Type counterType(Generator &g, const Operand &begin, const Operand &end) {
  for (const Operand *bound : {&begin, &end})
    if (Type type = g.defaultType(*bound); !type || !type->isScalar() || !type->isInteger())
      g.fail(bound->position, "a loop's bound must be an integer, not " + bound->describe());
  if (Type type = g.commonType({begin, end}, "a loop's range"))
    return g.types.compute(type);
  auto isNegative = [&](const Operand &bound) {
    return bound.literal->lowest < 0 ||
           (bound.isConstant() && g.settleInteger(bound, "a bound").integer().value_or(0) < 0);
  };
  return g.types.integer(32, isNegative(begin) || isNegative(end));
}

} // namespace

void Generator::emitWhile(const Stmt &stmt) {
  moveTo(stmt.value->position);
  Loop(*this, stmt).emitConditional({}, [&](Value) { return emitCondition(*stmt.value); }, nullptr);
}

void Generator::emitFor(const Stmt &stmt) {
  Operand first = emitValue(*stmt.value);
  Operand last = emitValue(*stmt.end);
  Operand stride = settleInteger(stmt.step ? emitValue(*stmt.step) : integerLiteral(1), "a step");
  if (stmt.step)
    refuseStepBelowOne(*this, *stmt.step, stride);
  moveTo(stmt.position);
  Type type = counterType(*this, first, last);
  Type unsignedType = types.integer(type->laneBits(), /*isSigned=*/false);
  Value begin = ssa(coerce(first, type, "a loop's bound"));
  Value end = ssa(coerce(last, type, "a loop's bound"));

  // Any other loop counts its trips first, so that the last step cannot wrap round.
  bool isPlain = !type->isSigned() && stride.integer() == 1;
  Value firstTrip = begin;
  Value tripEnd = end;
  Value increment;
  if (!isPlain) {
    Value one = builder.like(begin, 1);
    Value runs = builder.bitAnd(arithmetic(Operator::Lt, type, begin, end),
                                ssa(emitBinary(Operator::Gt, stride, integerLiteral(0))));
    // A step too large for the type is as good as the largest.
    increment = ssa(convert(stride, unsignedType, stride.type->laneBits() > type->laneBits()));
    Value trips = builder.sub(end, begin);
    if (stride.integer() != 1)
      trips = builder.add(math(kc::MathKind::div_u, {builder.sub(trips, one), increment}), one);
    firstTrip = builder.like(begin, 0);
    tripEnd = builder.select(runs, trips, firstTrip);
  }
  auto declareCounter = [&](Value trip) {
    Operand counter =
        number(type, isPlain ? trip : builder.add(begin, builder.mul(trip, increment)));
    giveName(counter, stmt.name);
    variables.declare(stmt.name, Variable::Kind::Counter, counter);
  };

  constexpr unsigned kMaxStages = 16;
  std::int64_t stages = stmt.stages ? requireInteger(evaluateConstant(*stmt.stages),
                                                     "a number of stages", 1, kMaxStages)
                                    : 1;
  std::optional<__int128> from = number(type, begin).integer(), to = number(type, end).integer();
  llvm::SaveAndRestore isEmpty(isInEmptyLoop, isInEmptyLoop || (from && to && *from >= *to));
  Loop loop(*this, stmt);
  if (type->laneBits() == 32 && (stmt.isUnrolled || !loop.exitsEarly())) {
    mlir::Operation *op = loop.emitCounted(firstTrip, tripEnd, declareCounter);
    if (stmt.isUnrolled)
      op->setAttr("kc.unroll", builder.getUnitAttr());
    if (stmt.stages)
      op->setAttr(kStagesAttr, builder.getI32IntegerAttr(int32_t(stages)));
    return;
  }
  if (stmt.stages)
    fail(stmt.position, "@stages needs a 32-bit counter, and no 'break' or 'return' in the loop");
  if (stmt.isUnrolled)
    fail(stmt.position, "@unroll needs a 32-bit counter, not " + quoted(type));
  loop.emitConditional(
      firstTrip, [&](Value trip) { return number(types.boolean(), builder.ult(trip, tripEnd)); },
      declareCounter);
}

} // namespace kernelc::frontend
