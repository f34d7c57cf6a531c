// Generates `if`, and keeps statements from running after a `break`, `continue` or `return`.
//
// An exit clears the frame's flag `isLive`. While the flag is a constant it costs nothing:
//   if c { return; } rest   =>   if c {} else { rest }
// Only where an exit is deeper inside a statement does the flag become a value:
//   if a { if b { return; } x; } rest   =>   live = …; if live { rest }

#include "Generator.h"

namespace kernelc::frontend {
namespace {

namespace scf = mlir::scf;

/// Shading languages limit nesting. Past this depth, what follows an exit stays flat if it can.
constexpr unsigned kMaxTidyDepth = 16;

std::optional<bool> liveness(Generator &g) { return g.variables[g.frame->isLive].operand.truth(); }

/// An scf.if whose results are not known until both arms have been generated.
class Branch {
public:
  Branch(Generator &g, const Operand &condition)
      : g(g), condition(condition),
        op(g.builder.make<scf::IfOp>(mlir::TypeRange(), condition.value, /*addThenBlock=*/true,
                                     /*addElseBlock=*/true)) {}

  /// Adds to the end of an arm.
  void extend(bool arm, llvm::function_ref<void()> body) {
    mlir::OpBuilder::InsertionGuard guard(g.builder);
    g.builder.setInsertionPointToEnd(blockOf(arm));
    g.variables.isolate(changesOf(arm), body);
  }

  bool alwaysExits(bool arm) { return valueIn(arm, g.frame->isLive).truth() == false; }

  /// Gives each variable that an arm changed its value after the branch.
  void finish() {
    g.builder.loc = op.getLoc();
    llvm::SmallSetVector<unsigned, 8> changed;
    for (bool arm : {true, false})
      changed.insert_range(llvm::make_first_range(changesOf(arm)));
    g.step(changed.size());

    SmallVector<unsigned> yielded;
    for (unsigned index : changed) {
      Operand first = valueIn(true, index);
      Operand second = valueIn(false, index);
      if (first.value == second.value && first.constant == second.constant)
        g.variables.set(index, first);
      else if (first.truth() && second.truth())
        g.variables.set(index, first.truth() == true
                                   ? condition
                                   : g.number(condition.type, g.negation(condition.value)));
      else
        yielded.push_back(index);
    }

    Values values;
    for (bool arm : {true, false}) {
      mlir::OpBuilder::InsertionGuard guard(g.builder);
      g.builder.setInsertionPointToEnd(blockOf(arm));
      values = llvm::map_to_vector<4>(yielded, [&](unsigned i) { return g.ssa(valueIn(arm, i)); });
      g.builder.make<scf::YieldOp>(values);
    }
    if (yielded.empty())
      return;
    auto merged = g.builder.make<scf::IfOp>(mlir::ValueRange(values).getTypes(), condition.value,
                                            /*addThenBlock=*/false, /*addElseBlock=*/false);
    merged.getThenRegion().takeBody(op.getThenRegion());
    merged.getElseRegion().takeBody(op.getElseRegion());
    op.erase();
    for (auto [index, result] : llvm::zip(yielded, merged.getResults()))
      g.variables.set(index, g.number(g.variables[index].operand.type, result));
  }

private:
  mlir::Block *blockOf(bool arm) { return arm ? op.thenBlock() : op.elseBlock(); }
  Variables::Changes &changesOf(bool arm) { return changes[arm ? 1 : 0]; }
  Operand valueIn(bool arm, unsigned index) {
    auto *found = changesOf(arm).find(index);
    return found != changesOf(arm).end() ? found->second : g.variables[index].operand;
  }

  Generator &g;
  Operand condition;
  scf::IfOp op;
  std::array<Variables::Changes, 2> changes;
};

bool isTooDeep(Generator &g) {
  unsigned depth = 0;
  for (mlir::Block *block = g.builder.getInsertionBlock(); block != g.routine.body;
       block = block->getParentOp()->getBlock())
    if (++depth >= kMaxTidyDepth)
      return true;
  return false;
}

/// May move `rest`, the statements after the `if`, into one of its arms, and then empties it.
void emitIf(Generator &g, const Stmt &stmt, Statements &rest) {
  Operand condition = g.emitCondition(*stmt.value);
  auto bodyOf = [&](bool arm) { return arm ? stmt.body : stmt.otherwise; };
  if (std::optional<bool> known = condition.truth()) {
    if (!bodyOf(!*known).empty())
      g.discard([&] { g.emitBlock(bodyOf(!*known)); });
    return g.emitBlock(bodyOf(*known));
  }

  g.moveTo(stmt.value->position);
  Branch branch(g, condition);
  for (bool arm : {true, false})
    branch.extend(arm, [&] { g.emitBlock(bodyOf(arm)); });
  if (!rest.empty() && branch.alwaysExits(true) != branch.alwaysExits(false) && !isTooDeep(g))
    branch.extend(branch.alwaysExits(false), [&] { g.emitBlock(std::exchange(rest, {})); });
  branch.finish();
}

/// Takes at least one statement off the front of `rest`.
void emitNext(Generator &g, Statements &rest) {
  const Stmt &stmt = *rest.consume_front();
  g.step();
  g.recover([&] {
    if (stmt.kind == Stmt::Kind::If)
      emitIf(g, stmt, rest);
    else
      g.emitStatement(stmt);
  });
}

/// Generates some of `rest` under the condition that nothing has exited.
void emitIfLive(Generator &g, Statements &rest) {
  auto declares = [](const Stmt *stmt) { return stmt->kind <= Stmt::Kind::Alias; };
  bool staysFlat = isTooDeep(g) && !declares(rest.front());
  g.moveTo(rest.front()->position);
  Branch branch(g, g.variables[g.frame->isLive].operand);
  branch.extend(true, [&] {
    g.variables.set(g.frame->isLive, g.boolean(true));
    if (!staysFlat)
      return g.emitBlock(std::exchange(rest, {}));
    while (!rest.empty() && !declares(rest.front()) && liveness(g) == true)
      emitNext(g, rest);
  });
  branch.extend(false, [&] { g.variables.set(g.frame->isLive, g.boolean(false)); });
  branch.finish();
}

} // namespace

void Generator::discard(llvm::function_ref<void()> body) {
  llvm::SaveAndRestore onlyChecking(isOnlyChecking, true);
  llvm::SaveAndRestore unreachable(frame->isUnreachable, true);
  auto holder = builder.make<scf::IfOp>(mlir::TypeRange(), builder.boolean(false),
                                        /*addThenBlock=*/true, /*addElseBlock=*/false);
  {
    mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(holder.thenBlock());
    Variables::Changes ignored;
    variables.isolate(ignored, body);
  }
  holder.erase();
}

void Generator::emitStatements(Statements statements) {
  while (!statements.empty()) {
    std::optional<bool> isLive = liveness(*this);
    if (isLive == false) {
      return discard([&] {
        variables.set(frame->isLive, boolean(true));
        emitBlock(statements);
      });
    }
    if (!isLive) {
      emitIfLive(*this, statements);
      continue;
    }
    // After `const if … { return; }`, the rest is that statement's dead branch.
    bool isConstIf = statements.front()->kind == Stmt::Kind::ConstIf;
    emitNext(*this, statements);
    if (isConstIf && liveness(*this) == false)
      return;
  }
}

} // namespace kernelc::frontend
