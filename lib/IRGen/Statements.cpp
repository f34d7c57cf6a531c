// Generates blocks, `if` and exits, and keeps statements from running after a `break`, `continue`
// or `return`.
//
// An exit clears the frame's flag `isLive`. While the flag is a constant it costs nothing:
//   if c { return; } rest   =>   if c {} else { rest }
// Only where an exit is deeper inside a statement does the flag become a value:
//   if a { if b { return; } x; } rest   =>   live = …; if live { rest }

#include "Statements.h"

#include "Branch.h"
#include "Evaluation.h"
#include "Memory.h"
#include "Nodes.h"
#include "Tiles.h"

namespace kernelc::irgen {
namespace {

/// Shading languages limit nesting. Past this depth, what follows an exit stays flat if it can.
constexpr unsigned kMaxTidyDepth = 16;

std::optional<bool> liveness(Emitter &e) { return e.variables[e.frame->isLive].truth(); }

bool isTooDeep(Emitter &e) {
  unsigned depth = 0;
  for (mlir::Block *block = e.builder.getInsertionBlock(); block != e.routine.body;
       block = block->getParentOp()->getBlock())
    if (++depth >= kMaxTidyDepth)
      return true;
  return false;
}

/// May move `rest`, the statements after the `if`, into one of its arms, and then empties it.
void emitIf(Emitter &e, const Statement &statement, Block &rest) {
  Operand condition = e[statement.value];
  auto bodyOf = [&](bool arm) { return arm ? statement.body : statement.otherwise; };
  if (std::optional<bool> known = condition.truth())
    return emitBlock(e, bodyOf(*known));

  e.moveTo(statement.syntax->value->range);
  Branch branch(e, condition);
  for (bool arm : {true, false})
    branch.extend(arm, [&] { emitBlock(e, bodyOf(arm)); });
  if (!rest.empty() && branch.alwaysExits(true) != branch.alwaysExits(false) && !isTooDeep(e))
    branch.extend(branch.alwaysExits(false), [&] { emitBlock(e, std::exchange(rest, {})); });
  branch.finish();
}

void setResult(Emitter &e, const Statement &statement) {
  Frame &frame = *e.frame;
  Operand value = e[statement.value];
  if (value.type->isAggregate())
    e.moveTo(statement.syntax->range);
  if (e.builder.getInsertionBlock() == frame.entry) {
    frame.result = value.is(Operand::Kind::Place) ? hold(e, value) : value;
  } else if (value.type->isPrimitive()) {
    e.variables.set(frame.returnedValue, value);
  } else if (value.type->isView()) {
    e.reporter.fail(statement.syntax->range, kViewOfRunTimeCondition);
  } else {
    if (frame.result.is(Operand::Kind::Nothing))
      frame.result = allocate(e, value.type, kc::Space::local, frame.instance->decl->name);
    store(e, frame.result, value);
  }
}

/// Takes at least one statement off the front of `rest`.
void emitNext(Emitter &e, Block &rest) {
  using Kind = Statement::Kind;
  const Statement &statement = *rest.consume_front();
  e.step();
  if (statement.kind != Kind::While)
    emit(e, statement.code);
  switch (statement.kind) {
  case Kind::Evaluate:
  case Kind::Declare:
    return;
  case Kind::Nested:
    return emitBlock(e, statement.body);
  case Kind::If:
    return emitIf(e, statement, rest);
  case Kind::While:
    return e.routine.isConstant ? evaluateWhile(e, statement) : emitWhile(e, statement);
  case Kind::For:
    return e.routine.isConstant ? evaluateFor(e, statement) : emitFor(e, statement);
  case Kind::ForElements:
    return emitElementLoop(e, statement);
  case Kind::Return:
    if (statement.value)
      setResult(e, statement);
    e.variables.set(e.frame->hasReturned, e.boolean(true));
    [[fallthrough]];
  case Kind::Break:
    if (std::optional<unsigned> isLooping = e.frame->isLooping)
      e.variables.set(*isLooping, e.boolean(false));
    [[fallthrough]];
  case Kind::Continue:
    return e.variables.set(e.frame->isLive, e.boolean(false));
  }
}

/// Generates some of `rest` under the condition that nothing has exited.
void emitIfLive(Emitter &e, Block &rest) {
  auto declares = [](const Statement *next) { return next->kind == Statement::Kind::Declare; };
  bool staysFlat = isTooDeep(e) && !declares(rest.front());
  e.moveTo(rest.front()->syntax->range);
  Branch branch(e, e.variables[e.frame->isLive]);
  branch.extend(true, [&] {
    e.variables.set(e.frame->isLive, e.boolean(true));
    if (!staysFlat)
      return emitBlock(e, std::exchange(rest, {}));
    while (!rest.empty() && !declares(rest.front()) && liveness(e) == true)
      emitNext(e, rest);
  });
  branch.extend(false, [&] { e.variables.set(e.frame->isLive, e.boolean(false)); });
  branch.finish();
}

} // namespace

void emitBlock(Emitter &e, Block statements) {
  auto nested = e.budget.nest(e.here);
  Variables::Scope scope(e.variables);
  while (!statements.empty() && liveness(e) != false) {
    if (liveness(e) == true)
      emitNext(e, statements);
    else
      emitIfLive(e, statements);
  }
}

} // namespace kernelc::irgen
