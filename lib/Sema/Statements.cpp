#include "Statements.h"

#include "Assignments.h"
#include "Constants.h"
#include "Conversions.h"
#include "Expressions.h"
#include "Literals.h"
#include "Locals.h"
#include "Matches.h"
#include "Pitfalls.h"
#include "Tiles.h"

namespace kernelc::sema {
namespace {

using Kind = Statement::Kind;

Type counterType(Context &c, ArrayRef<Operand> bounds) {
  for (const Operand &bound : bounds)
    if (Type type = defaultType(c, bound); !type || !type->isScalar() || !type->isInteger())
      c.fail(bound.range, "a loop's bound must be an integer, not " + bound.describe());
  if (Type type = commonType(c, bounds, "a loop's range"))
    return c.types.compute(type);
  return c.types.integer(32, llvm::any_of(bounds, [&](const Operand &bound) {
                           return bound.literal->lowest < 0 ||
                                  (bound.isConstant() &&
                                   settleInteger(c, bound, "a bound").integer().value_or(0) < 0);
                         }));
}

class BodyChecker {
public:
  BodyChecker(Context &c, const Instance &instance) : c(c), instance(instance) {}

  /// What follows an exit is checked, but left out.
  Block checkBlock(Statements statements, bool isReachable = true) {
    auto nested = c.nest();
    llvm::SaveAndRestore isDead(c.setting.isDead, c.setting.isDead || !isReachable);
    llvm::SaveAndRestore isUnreachable(c.frame->isUnreachable,
                                       c.frame->isUnreachable || !isReachable);
    SmallVector<const Statement *> block;
    bool hasExited = false;
    for (const Stmt *stmt : statements) {
      c.here = stmt->range;
      c.step();
      c.reporter.recover([&] {
        Statement statement = check(*stmt);
        statement.syntax = stmt;
        if (!hasExited)
          block.push_back(c.nodes.add(statement));
      });
      if (continues)
        continue;
      hasExited = c.setting.isDead = c.frame->isUnreachable = true;
      // After `const if … { return; }`, the rest is that statement's other arm.
      if (stmt->kind == Stmt::Kind::ConstIf)
        break;
      continues = true;
    }
    continues = !hasExited;
    return c.nodes.copy(block);
  }

  /// Whether control can get past what was checked last.
  bool continues = true;

private:
  Statement check(const Stmt &stmt) {
    switch (stmt.kind) {
    case Stmt::Kind::Assign:
      return {.kind = Kind::Evaluate, .code = c.collect([&] { checkAssignment(c, stmt); })};
    case Stmt::Kind::Call:
      return {.kind = Kind::Evaluate, .code = c.collect([&] { sema::check(c, *stmt.value); })};
    case Stmt::Kind::Block:
      return {.kind = Kind::Nested, .body = checkBlock(stmt.body)};
    case Stmt::Kind::ConstIf:
      return {.kind = Kind::Nested,
              .body = checkBlock(evaluateCondition(c, *stmt.value) ? stmt.body : stmt.otherwise)};
    case Stmt::Kind::If:
      return checkIf(stmt);
    case Stmt::Kind::Match:
      return checkMatch(stmt);
    case Stmt::Kind::While:
      return checkWhile(stmt);
    case Stmt::Kind::For:
      return checkFor(stmt);
    case Stmt::Kind::ForElements:
      return checkElementLoop(stmt);
    case Stmt::Kind::Return:
      return checkReturn(stmt);
    case Stmt::Kind::Break:
    case Stmt::Kind::Continue:
      continues = false;
      return {stmt.kind == Stmt::Kind::Break ? Kind::Break : Kind::Continue};
    default:
      return {.kind = Kind::Declare, .code = c.collect([&] { checkDeclaration(c, stmt); })};
    }
  }

  /// Fills in the condition of an `if` or a `while`, and gives its value if that is known.
  std::optional<bool> checkConditionOf(const Stmt &stmt, Statement &statement) {
    Operand condition;
    statement.code = c.collect([&] { condition = checkCondition(c, *stmt.value); });
    statement.value = condition.node;
    return condition.truth();
  }

  Statement checkIf(const Stmt &stmt) {
    Statement statement{Kind::If};
    std::optional<bool> known = checkConditionOf(stmt, statement);
    llvm::SaveAndRestore conditional(isConditional, isConditional || !known.has_value());
    bool someArmContinues = false;
    for (bool arm : {true, false}) {
      bool isTaken = known != !arm;
      Block block = checkBlock(arm ? stmt.body : stmt.otherwise, isTaken);
      someArmContinues |= std::exchange(continues, true) && isTaken;
      if (isTaken)
        (arm || known.has_value() ? statement.body : statement.otherwise) = block;
    }
    continues = someArmContinues;
    if (known.has_value())
      statement.kind = Kind::Nested;
    return statement;
  }

  /// The `if`s that choose among the arms from `first` on, whose `bodies` these are.
  Statement branchAmong(const Stmt &stmt, const Match &match, size_t first,
                        ArrayRef<Block> bodies) {
    // Shading languages limit nesting, and a search by halves takes fewer branches too.
    constexpr size_t kMaxChain = 8;
    size_t split = bodies.size() <= kMaxChain ? 1 : bodies.size() / 2;
    auto blockOf = [&](size_t begin, ArrayRef<Block> some) -> Block {
      if (some.size() == 1)
        return some.front();
      const Statement *inner = c.nodes.add(branchAmong(stmt, match, begin, some));
      return c.nodes.copy(ArrayRef(inner));
    };
    Statement branch{Kind::If, &stmt};
    c.here = stmt.value->range;
    branch.code = c.collect([&] { branch.value = match.isInArms(first, first + split).node; });
    branch.body = blockOf(first, bodies.take_front(split));
    branch.otherwise = blockOf(first + split, bodies.drop_front(split));
    return branch;
  }

  Statement checkMatch(const Stmt &stmt) {
    std::unique_ptr<Match> match;
    SmallVector<const Node *> code(c.collect([&] { match = std::make_unique<Match>(c, stmt); }));
    std::optional<size_t> known = match->knownArm();
    llvm::SaveAndRestore conditional(isConditional, isConditional || !known);
    SmallVector<Block> bodies;
    bool someArmContinues = false;
    for (const Arm &arm : stmt.arms) {
      bool isTaken = !known || *known == bodies.size();
      bodies.push_back(checkBlock(arm.body, isTaken));
      someArmContinues |= std::exchange(continues, true) && isTaken;
    }
    continues = someArmContinues;
    Statement statement = known ? Statement{.kind = Kind::Nested, .body = bodies[*known]}
                                : branchAmong(stmt, *match, 0, bodies);
    llvm::append_range(code, statement.code);
    statement.code = c.nodes.copy(code);
    return statement;
  }

  void checkLoopBody(const Stmt &stmt, Statement &loop) {
    const Names::StatementFacts &facts = c.source.names().of(stmt);
    c.step(facts.assigned.size());
    SmallVector<const Node *> assigned;
    for (std::uint32_t slot : facts.assigned)
      if (const Local &local = (*c.frame)[slot]; local.isVariable())
        assigned.push_back(local.operand.node);
    loop.assigned = c.nodes.copy(assigned);
    llvm::SaveAndRestore conditional(isConditional, true);
    loop.body = checkBlock(stmt.body);
    continues = true;
  }

  void declareCounter(const Stmt &stmt, Type type, Statement &loop) {
    Operand counter = c.input(type, stmt.name);
    loop.counter = counter.node;
    (*c.frame)[c.source.names().of(stmt).slot] = {Local::Kind::Counter, counter};
  }

  Statement checkWhile(const Stmt &stmt) {
    Statement loop{Kind::While};
    bool isEndless = checkConditionOf(stmt, loop) == true && !stmt.hasBreak;
    checkLoopBody(stmt, loop);
    continues = !isEndless;
    return loop;
  }

  /// The rest of its rules need inlined code, so the uniformity analysis has them.
  void checkGroupLoop(const Stmt &stmt, Type counter) {
    requireWholeGroup(c, stmt.range, "a group loop");
    if (stmt.hasBreak || stmt.hasReturn)
      c.fail(stmt.exit, "a group loop runs every iteration, so it cannot 'break' or 'return'");
    if (stmt.isUnrolled || stmt.stages)
      c.fail(stmt.range, Twine("a group loop takes no @") + (stmt.stages ? "stages" : "unroll"));
    if (counter->laneBits() != 32)
      c.fail(stmt.range, "a group loop needs a 32-bit counter, not " + quoted(counter));
  }

  Statement checkFor(const Stmt &stmt) {
    Statement loop{Kind::For};
    Operand begin, end;
    loop.code = c.collect([&] {
      begin = checkValue(c, *stmt.value);
      end = checkValue(c, *stmt.end);
      Operand step =
          settleInteger(c, stmt.step ? checkValue(c, *stmt.step) : integerLiteral(c, 1), "a step");
      if (stmt.step)
        refuseStepBelowOne(c, *stmt.step, step);
      loop.step = step.node;
      c.here = stmt.range;
      Type type = counterType(c, {begin, end});
      begin = coerce(c, begin, type, "a loop's bound");
      end = coerce(c, end, type, "a loop's bound");
    });
    loop.value = begin.node;
    loop.end = end.node;

    constexpr unsigned kMaxStages = 16;
    bool isNarrow = begin.type->laneBits() == 32;
    if (stmt.stages)
      loop.stages = unsigned(requireInteger(c, evaluateConstant(c, *stmt.stages),
                                            "a number of stages", {1, kMaxStages}));
    if (stmt.stages && (!isNarrow || stmt.hasBreak || stmt.hasReturn))
      c.fail(stmt.range, "@stages needs a 32-bit counter, and no 'break' or 'return' in the loop");
    if (stmt.isUnrolled && !isNarrow)
      c.fail(stmt.range, "@unroll needs a 32-bit counter, not " + quoted(begin.type));

    if (stmt.isOfGroup)
      checkGroupLoop(stmt, begin.type);

    std::optional<__int128> from = begin.integer(), to = end.integer();
    llvm::SaveAndRestore isEmpty(c.setting.isInEmptyLoop,
                                 c.setting.isInEmptyLoop || (from && to && *from >= *to));
    declareCounter(stmt, begin.type, loop);
    checkLoopBody(stmt, loop);
    return loop;
  }

  Statement checkElementLoop(const Stmt &stmt) {
    Statement loop{Kind::ForElements};
    Operand matrix;
    loop.code = c.collect([&] { matrix = sema::check(c, *stmt.value); });
    if (!matrix.isMatrix())
      c.fail(matrix.range, "a loop needs a range, as in '0..n', a tile or an accumulator, not " +
                               matrix.describe());
    if (c.setting.elementLoop)
      c.fail(stmt.range, "loops over elements cannot nest");
    requireWholeGroup(c, stmt.range, "a loop over elements");
    if (stmt.hasBreak || stmt.hasReturn)
      c.fail(stmt.exit, "a loop over elements has no order, so it cannot 'break' or 'return'");
    loop.value = matrix.node;

    llvm::SaveAndRestore inLoop(c.setting.elementLoop, matrix.type);
    llvm::SaveAndRestore outerSlots(c.frame->elementLoop, &stmt);
    declareCounter(stmt, positionType(c), loop);
    checkLoopBody(stmt, loop);
    return loop;
  }

  Statement checkReturn(const Stmt &stmt) {
    const Decl &decl = *instance.decl;
    Statement statement{Kind::Return};
    if (instance.result && !stmt.value)
      c.fail(stmt.range, "'" + decl.name + "' must return " + quoted(instance.result));
    if (stmt.value && !instance.result)
      c.fail(stmt.value->range,
             "'" + decl.name + "' returns nothing" +
                 (decl.kind == Decl::Kind::Function ? "; give it a result, as in '-> f32'" : ""));
    if (stmt.value)
      statement.code = c.collect([&] {
        Operand value = checkValue(c, *stmt.value);
        c.here = stmt.range;
        statement.value =
            coerce(c, value, instance.result, "the result of '" + decl.name + "'").node;
      });
    // With a caller, the arguments may yet decide the condition.
    if (stmt.value && instance.result->isView() && isConditional && !c.frame->isUnreachable &&
        !c.frame->calls.caller)
      c.fail(stmt.range, kViewOfRunTimeCondition);
    continues = false;
    return statement;
  }

  Context &c;
  const Instance &instance;
  /// Whether the statement in hand is in a loop, or under a condition that is no constant.
  bool isConditional = false;
};

} // namespace

void checkBody(Context &c, Instance &instance) {
  const Decl &decl = *instance.decl;
  c.checked.insert(&decl);
  c.frame->calls.instance = instance.name;
  if (instance.result && instance.result->isMatrix())
    c.fail(decl.type->range,
           "a function cannot return " + quoted(instance.result) + "; pass it one to fill");

  unsigned failuresBefore = c.reporter.failureCount;
  BodyChecker checker(c, instance);
  instance.body = checker.checkBlock(decl.body);
  if (c.reporter.failureCount != failuresBefore)
    throw Failure();
  if (!instance.result || !checker.continues)
    return;

  Diagnostic missing{decl.end, "'" + decl.name.str() + "' can end without returning its " +
                                   quoted(instance.result)};
  // With no caller, there are no arguments that could rule the path out.
  if (!c.frame->calls.caller)
    c.reporter.fail(std::move(missing));
  if (!c.setting.isDead)
    c.deferred.push_back(c.reporter.inContext(missing));
  instance.missingReturn = c.nodes.keep(std::move(missing));
}

} // namespace kernelc::sema
