// Generates `while` and `for`. A loop carries the variables that its body assigns, and a flag only
// if it can be left early.

#include "kernelc/IR/Loops.h"
#include "Choices.h"
#include "Nodes.h"
#include "Numbers.h"
#include "Statements.h"
#include "kernelc/IR/Tiles.h"

namespace kernelc::irgen {
namespace {

namespace scf = mlir::scf;
using Kind = Operand::Kind;

class Loop {
public:
  Loop(Emitter &e, const Statement &loop)
      : e(e), body(loop.body), stmt(*loop.syntax), scope(e.variables) {
    e.step(loop.assigned.size());
    // An `inout` parameter may be memory, or a lane of the variable that another one is a lane of.
    for (const Node *assigned : loop.assigned)
      if (Operand place = e[assigned]; place.is(Kind::Variable))
        carried.insert(place.variable);
    isLooping = e.variables.declare(e.boolean(true));
    if (exitsEarly())
      carried.insert(isLooping);
    // Without a `break`, a loop that stopped early has returned.
    if (stmt.hasReturn && stmt.hasBreak) {
      e.variables.set(e.frame->hasReturned, e.boolean(false));
      carried.insert(e.frame->hasReturned);
    }
    if (stmt.hasReturn && !e.variables[e.frame->returnedValue].is(Kind::Nothing))
      carried.insert(e.frame->returnedValue);
  }

  bool exitsEarly() const { return stmt.hasBreak || stmt.hasReturn; }

  /// An scf.for from `begin` to `end`. After an early exit, its remaining trips do nothing.
  mlir::Operation *emitCounted(Value begin, Value end,
                               llvm::function_ref<void(Value)> declareCounter) {
    mlir::Operation *op = nullptr;
    Values results =
        e.builder.forRange(begin, end, current(), [&](Value trip, mlir::ValueRange in) {
          op = trip.getParentBlock()->getParentOp();
          return emitBody(in, [&] {
            e.variables.set(e.frame->isLive, e.variables[isLooping]);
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
    mlir::Location location = e.builder.loc;
    auto op = e.builder.make<scf::WhileOp>(types, initial);
    SmallVector<mlir::Location> locations(initial.size(), location);
    bool canFinish = true;
    {
      mlir::OpBuilder::InsertionGuard guard(e.builder);
      mlir::ValueRange in =
          e.builder.createBlock(&op.getBefore(), {}, types, locations)->getArguments();
      Variables::Changes ignored;
      e.variables.isolate(ignored, [&] {
        bind(in);
        Operand isLoopingNow = e.variables[isLooping];
        Operand goesOn = emitShortCircuit(e, Operator::LogicalAnd, isLoopingNow, [&] {
          Operand holds = condition(first ? in.back() : Value());
          canFinish = holds.truth() != true;
          return holds;
        });
        e.builder.loc = location;
        // The condition may have passed a variable as `inout`.
        Values passed = current();
        if (first)
          passed.push_back(in.back());
        e.builder.make<scf::ConditionOp>(e.ssa(goesOn), passed);
      });

      in = e.builder.createBlock(&op.getAfter(), {}, types, locations)->getArguments();
      Values next = emitBody(in, [&] {
        e.variables.set(isLooping, e.boolean(true));
        e.variables.set(e.frame->hasReturned, e.boolean(false));
        if (first)
          declareCounter(in.back());
      });
      if (first)
        next.push_back(e.builder.add(in.back(), e.builder.like(first, 1)));
      e.builder.make<scf::YieldOp>(next);
    }
    finish(op.getResults(), canFinish);
  }

private:
  Values current() {
    Values values;
    for (unsigned index : carried)
      appendValues(e, e.variables[index], values);
    return values;
  }

  void bind(mlir::ValueRange values) {
    for (unsigned index : carried) {
      Operand operand = fromValues(e, e.variables[index].type, values);
      giveName(operand, e.variables.nameOf(index));
      e.variables.set(index, operand);
    }
  }

  Values emitBody(mlir::ValueRange in, llvm::function_ref<void()> begin) {
    llvm::SaveAndRestore innermost(e.frame->isLooping, std::optional(isLooping));
    Values next;
    Variables::Changes ignored;
    e.variables.isolate(ignored, [&] {
      bind(in);
      begin();
      emitBlock(e, body);
      e.moveTo(stmt.range);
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
      return e.number(flag.type, negation(e, e.ssa(flag)));
    };
    Operand isLive = neverEnds       ? e.boolean(false)
                     : stmt.hasBreak ? negated(e.variables[e.frame->hasReturned])
                                     : e.variables[isLooping];
    e.variables.set(e.frame->isLive, isLive);
    e.variables.set(e.frame->hasReturned, negated(isLive));
    if (std::optional<unsigned> outer = e.frame->isLooping)
      e.variables.set(*outer, isLive);
  }

  Emitter &e;
  Block body;
  const Stmt &stmt;
  Variables::Scope scope;
  unsigned isLooping;
  llvm::SmallSetVector<unsigned, 8> carried;
};

} // namespace

void emitWhile(Emitter &e, const Statement &loop) {
  e.moveTo(loop.syntax->value->range);
  auto condition = [&](Value) {
    emit(e, loop.code);
    return e[loop.value];
  };
  Loop(e, loop).emitConditional({}, condition, nullptr);
}

void emitFor(Emitter &e, const Statement &loop) {
  Builder &b = e.builder;
  e.moveTo(loop.syntax->range);
  Type type = loop.counter->type;
  Value begin = e.ssa(e[loop.value]);
  Value end = e.ssa(e[loop.end]);
  Operand stride = e[loop.step];

  // Any other loop counts its trips first, so that the last step cannot wrap round.
  bool isPlain = (!type->isSigned() || loop.syntax->isOfGroup) && stride.integer() == 1;
  // A group loop is shared out by the low bits of its trips, which must be those of its counter.
  // Adding half the range keeps them, and orders signed numbers as unsigned ones.
  auto biased = [&](Value value) {
    return isPlain && type->isSigned() ? b.add(value, b.i32(1U << 31)) : value;
  };
  Value firstTrip = biased(begin);
  Value tripEnd = biased(end);
  Value increment;
  if (!isPlain) {
    Value one = b.like(begin, 1);
    Value isNotEmpty = arithmetic(e, Operator::Lt, type, begin, end);
    Value step = e.ssa(stride);
    Value runs =
        b.bitAnd(isNotEmpty, arithmetic(e, Operator::Gt, stride.type, step, b.like(step, 0)));
    // A step too large for the type is as good as the largest.
    increment = e.ssa(convert(e, stride, e.types.integer(type->laneBits(), /*isSigned=*/false),
                              stride.type->laneBits() > type->laneBits()));
    Value trips = b.sub(end, begin);
    if (stride.integer() != 1)
      trips = b.add(e.math(kc::MathKind::div_u, {b.sub(trips, one), increment}), one);
    firstTrip = b.like(begin, 0);
    tripEnd = b.select(runs, trips, firstTrip);
  }
  auto declareCounter = [&](Value trip) {
    Operand counter = e.number(type, isPlain ? biased(trip) : b.add(begin, b.mul(trip, increment)));
    giveName(counter, loop.counter->name);
    e.bind(*loop.counter, counter);
  };

  Loop emitted(e, loop);
  bool isUnrolled = loop.syntax->isUnrolled;
  if (type->laneBits() != 32 || (emitted.exitsEarly() && !isUnrolled))
    return emitted.emitConditional(
        firstTrip, [&](Value trip) { return e.number(e.types.boolean(), b.ult(trip, tripEnd)); },
        declareCounter);
  mlir::Operation *op = emitted.emitCounted(firstTrip, tripEnd, declareCounter);
  if (isUnrolled)
    op->setAttr("kc.unroll", b.getUnitAttr());
  if (loop.syntax->isOfGroup)
    op->setAttr(kGroupLoopAttr, b.getUnitAttr());
  if (loop.syntax->isOfGroup && e.frame->mode == kc::Mode::exact)
    op->setAttr(kExactLoopAttr, b.getUnitAttr());
  if (loop.stages != 0)
    op->setAttr(kStagesAttr, b.getI32IntegerAttr(std::int32_t(loop.stages)));
}

} // namespace kernelc::irgen
