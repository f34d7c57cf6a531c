// Generates blocks, `if` and exits, and keeps statements from running after a `break`, `continue`
// or `return`.
//
// An exit clears the frame's flag `isLive`. While the flag is a constant it costs nothing:
//   if c { return; } rest   =>   if c {} else { rest }
// Only where an exit is deeper inside a statement does the flag become a value:
//   if a { if b { return; } x; } rest   =>   live = …; if live { rest }

#include "Statements.h"

#include "Memory.h"
#include "Nodes.h"
#include "Numbers.h"
#include "Tiles.h"

namespace kernelc::irgen {
namespace {

namespace scf = mlir::scf;

/// Shading languages limit nesting. Past this depth, what follows an exit stays flat if it can.
constexpr unsigned kMaxTidyDepth = 16;

std::optional<bool> liveness(Emitter &e) { return e.variables[e.frame->isLive].truth(); }

/// An scf.if whose results are not known until both arms have been generated.
class Branch {
public:
  Branch(Emitter &e, const Operand &condition)
      : e(e), condition(condition),
        op(e.builder.make<scf::IfOp>(mlir::TypeRange(), condition.value, /*addThenBlock=*/true,
                                     /*addElseBlock=*/true)) {}

  /// Adds to the end of an arm.
  void extend(bool arm, llvm::function_ref<void()> body) {
    mlir::OpBuilder::InsertionGuard guard(e.builder);
    e.builder.setInsertionPointToEnd(blockOf(arm));
    e.variables.isolate(changesOf(arm), body);
  }

  bool alwaysExits(bool arm) { return valueIn(arm, e.frame->isLive).truth() == false; }

  /// Gives each variable that an arm changed its value after the branch.
  void finish() {
    e.builder.loc = op.getLoc();
    llvm::SmallSetVector<unsigned, 8> changed;
    for (bool arm : {true, false})
      changed.insert_range(llvm::make_first_range(changesOf(arm)));
    e.step(changed.size());

    SmallVector<unsigned> yielded;
    for (unsigned index : changed) {
      Operand first = valueIn(true, index);
      Operand second = valueIn(false, index);
      if (first.value == second.value && first.constant == second.constant)
        e.variables.set(index, first);
      else if (first.truth() && second.truth())
        e.variables.set(index, first.truth() == true
                                   ? condition
                                   : e.number(condition.type, negation(e, condition.value)));
      else
        yielded.push_back(index);
    }

    Values values;
    for (bool arm : {true, false}) {
      mlir::OpBuilder::InsertionGuard guard(e.builder);
      e.builder.setInsertionPointToEnd(blockOf(arm));
      values = llvm::map_to_vector<4>(yielded, [&](unsigned i) { return e.ssa(valueIn(arm, i)); });
      e.builder.make<scf::YieldOp>(values);
    }
    if (yielded.empty())
      return;
    auto merged = e.builder.make<scf::IfOp>(mlir::ValueRange(values).getTypes(), condition.value,
                                            /*addThenBlock=*/false, /*addElseBlock=*/false);
    merged.getThenRegion().takeBody(op.getThenRegion());
    merged.getElseRegion().takeBody(op.getElseRegion());
    op.erase();
    for (auto [index, result] : llvm::zip(yielded, merged.getResults()))
      e.variables.set(index, e.number(e.variables[index].type, result));
  }

private:
  mlir::Block *blockOf(bool arm) { return arm ? op.thenBlock() : op.elseBlock(); }
  Variables::Changes &changesOf(bool arm) { return changes[arm ? 1 : 0]; }
  Operand valueIn(bool arm, unsigned index) {
    auto *found = changesOf(arm).find(index);
    return found != changesOf(arm).end() ? found->second : e.variables[index];
  }

  Emitter &e;
  Operand condition;
  scf::IfOp op;
  std::array<Variables::Changes, 2> changes;
};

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
  } else if (value.type->isNumber()) {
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
    return emitWhile(e, statement);
  case Kind::For:
    return emitFor(e, statement);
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
