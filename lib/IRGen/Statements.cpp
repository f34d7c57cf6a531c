// Declarations, assignments and exits. An exit only sets flags; Branches.cpp and Loops.cpp act on
// them.

#include "Pitfalls.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;

Operand Generator::emitBody() {
  const Decl &decl = *frame->decl;
  checked.insert(&decl);
  frame->entry = builder.getInsertionBlock();
  frame->isLive = variables.declare({}, Variable::Kind::Var, boolean(true));
  frame->hasReturned = variables.declare({}, Variable::Kind::Var, boolean(false));
  Type type = frame->resultType;
  if (type && type->isMatrix())
    fail(decl.type->position, "a function cannot return " + quoted(type) + "; pass it one to fill");
  frame->returnedValue = variables.declare(
      {}, Variable::Kind::Var, type && type->isNumber() ? constant(type, 0) : Operand());

  unsigned failuresBefore = failureCount;
  emitBlock(decl.body);
  if (failureCount != failuresBefore)
    throw Failure();
  if (!type)
    return {};
  if (variables[frame->isLive].operand.truth() != false)
    fail(decl.end, "'" + decl.name + "' can end without returning its " + quoted(type));
  if (frame->result.is(Kind::Place))
    return place(type, {.address = frame->result.place->address, .isStable = true});
  if (!frame->result.is(Kind::Nothing))
    return frame->result;
  if (!type->isNumber())
    fail(decl.end, "'" + decl.name + "' never returns");
  return variables[frame->returnedValue].operand;
}

void Generator::emitBlock(Statements statements) {
  auto nested = nest();
  Variables::Scope scope(variables);
  emitStatements(statements);
}

void Generator::emitStatement(const Stmt &stmt) {
  switch (stmt.kind) {
  case Stmt::Kind::Assign:
    return emitAssignment(stmt);
  case Stmt::Kind::Call:
    emit(*stmt.value);
    return;
  case Stmt::Kind::Block:
    return emitBlock(stmt.body);
  case Stmt::Kind::ConstIf: {
    Operand condition = coerce(evaluateConstant(*stmt.value), types.boolean(), "a condition");
    return emitBlock(condition.truth() == true ? stmt.body : stmt.otherwise);
  }
  case Stmt::Kind::While:
    return emitWhile(stmt);
  case Stmt::Kind::For:
    return emitFor(stmt);
  case Stmt::Kind::ForElements:
    return emitElementLoop(stmt);
  case Stmt::Kind::Return:
    emitReturn(stmt);
    variables.set(frame->hasReturned, boolean(true));
    [[fallthrough]];
  case Stmt::Kind::Break:
    if (frame->isLooping)
      variables.set(*frame->isLooping, boolean(false));
    [[fallthrough]];
  case Stmt::Kind::Continue:
    return variables.set(frame->isLive, boolean(false));
  default:
    return emitDeclaration(stmt);
  }
}

static Operand emitVar(Generator &g, const Stmt &stmt, Type type) {
  Operand value;
  if (stmt.value) {
    value = g.emitValue(*stmt.value);
    g.moveTo(stmt.position);
    if (!type) {
      value = g.settle(value);
      type = g.promoted(value.type);
    }
    if (type->isBuffer())
      g.fail(stmt.position, "a view cannot be reassigned; declare it with 'let'");
    value = g.coerce(value, type, "'" + stmt.name + "'");
  }
  g.moveTo(stmt.position);
  if (type->isNumber())
    return stmt.value ? value : g.constant(type, 0);
  Operand memory = g.allocate(type, kc::Space::local, stmt.name);
  if (stmt.value)
    g.store(memory, value);
  else
    g.storeZero(memory);
  return memory;
}

/// A `shared` or a `var`.
static Operand emitVariable(Generator &g, const Stmt &stmt) {
  bool isShared = stmt.kind == Stmt::Kind::Shared;
  if (isShared)
    g.requireGroup(stmt.position, "shared memory");
  if (!stmt.type)
    return emitVar(g, stmt, nullptr);
  Operand declared = Operand::ofType(g.evaluateType(*stmt.type));
  if (declared.type->isMatrix())
    return g.emitMatrixDeclaration(stmt, declared.type);
  declared.position = stmt.type->position;
  Type type = g.requireDataType(declared);
  if (!isShared)
    return emitVar(g, stmt, type);
  g.moveTo(stmt.position);
  return g.allocate(type, kc::Space::shared, stmt.name);
}

void Generator::emitDeclaration(const Stmt &stmt) {
  Variable::Kind kind = Variable::Kind::Failed;
  Operand operand;
  llvm::scope_exit declare([&] { variables.declare(stmt.name, kind, operand); });
  if (stmt.kind == Stmt::Kind::Alias) {
    operand = Operand::ofType(evaluateType(*stmt.type));
    kind = Variable::Kind::Constant;
  } else if (stmt.kind == Stmt::Kind::Const) {
    operand = evaluateConstantDeclaration(stmt.type, *stmt.value);
    kind = Variable::Kind::Constant;
  } else if (stmt.kind == Stmt::Kind::Shared || stmt.kind == Stmt::Kind::Var) {
    operand = emitVariable(*this, stmt);
    kind = Variable::Kind::Var;
  } else {
    Type type = stmt.type ? evaluateType(*stmt.type) : nullptr;
    operand = emitValue(*stmt.value);
    moveTo(stmt.position);
    operand = hold(type ? coerce(operand, type, "'" + stmt.name + "'") : operand, stmt.name);
    kind = Variable::Kind::Let;
  }
  giveName(operand, stmt.name);
}

[[noreturn]] static void refuseAssignment(Generator &g, const Expr &target) {
  const Expr *root = &target;
  while (root->kind == Expr::Kind::Index || root->kind == Expr::Kind::Member ||
         root->kind == Expr::Kind::Slice)
    root = root->operands[0];
  std::optional<unsigned> index;
  if (root->kind == Expr::Kind::Name)
    index = g.variables.find(root->name, g.frame->firstVariable);
  if (!index)
    g.fail(target.position, root->kind == Expr::Kind::Name
                                ? "cannot assign to '" + root->name + "', which is not a variable"
                                : Twine("cannot assign to this, which is not writable memory"));

  const Variable &variable = g.variables[*index];
  StringRef reason = "it is a constant";
  if (variable.operand.is(Kind::View) && !variable.operand.type->isMutable && root != &target)
    reason = "its elements are read-only; a buffer that is written is '[]mut'";
  else if (variable.operand.is(Kind::View) || target.kind == Expr::Kind::Slice)
    reason = "a view is assigned one element at a time";
  else if (variable.operand.is(Kind::Matrix))
    reason = "it changes through 'tile_load', 'tile_mma', 'tile_fill' or a loop over its elements";
  else if (variable.kind == Variable::Kind::Let)
    reason = "it is a 'let'; declare it with 'var'";
  else if (variable.kind == Variable::Kind::Parameter)
    reason = "it is a parameter; copy it to a 'var'";
  else if (variable.kind == Variable::Kind::Counter)
    reason = "it counts a loop";
  g.fail(target.position, "cannot assign to '" + root->name + "': " + reason);
}

void Generator::emitAssignment(const Stmt &stmt) {
  const Expr &target = *stmt.target;
  auto newValue = [&](Type type, llvm::function_ref<Operand()> old) {
    // The old value is the left operand, so it is read before a call on the right can change it.
    moveTo(stmt.position);
    Operand left = stmt.op != Operator::None ? old() : Operand();
    Operand value = emitValue(*stmt.value);
    moveTo(stmt.position);
    if (stmt.op != Operator::None)
      value = emitBinary(stmt.op, left, value);
    return coerce(value, type, "'" + target.text.take_front(60) + "'");
  };

  // A scalar or vector variable is an SSA value, and so is one of its lanes.
  const Expr &root = target.kind == Expr::Kind::Index ? target[0] : target;
  std::optional<unsigned> index =
      root.isPlainName() ? variables.find(root.name, frame->firstVariable) : std::nullopt;
  if (index && variables[*index].kind == Variable::Kind::Var &&
      variables[*index].operand.is(Kind::Number)) {
    Operand value = variables[*index].operand;
    value.position = target.position;
    if (&root == &target) {
      value = newValue(value.type, [&] { return value; });
    } else {
      if (!value.type->isVector())
        emit(target);
      Operand lane = settleInteger(emitValue(target[1]), "an index");
      refuseNegativeIndex(*this, target[1], lane);
      Operand replacement = newValue(value.type->element, [&] { return emitIndex(value, lane); });
      value = insertLane(value, lane, replacement);
    }
    giveName(value, root.name);
    return variables.set(*index, value);
  }

  Operand destination = emit(target);
  if (!destination.is(Kind::Place) || !destination.place->isWritable)
    refuseAssignment(*this, target);
  Operand value = newValue(destination.type, [&] { return read(destination); });
  moveTo(target.position);
  store(destination, value);
}

void Generator::emitReturn(const Stmt &stmt) {
  Type type = frame->resultType;
  StringRef name = frame->decl->name;
  if (type && !stmt.value)
    fail(stmt.position, "'" + name + "' must return " + quoted(type));
  if (!stmt.value)
    return;
  if (!type)
    fail(stmt.value->position,
         "'" + name + "' returns nothing" +
             (frame->decl->kind == Decl::Kind::Function ? "; give it a result, as in '-> f32'"
                                                        : ""));
  Operand value = emitValue(*stmt.value);
  moveTo(stmt.position);
  value = coerce(value, type, "the result of '" + name + "'");

  if (builder.getInsertionBlock() == frame->entry) {
    frame->result = value.is(Kind::Place) ? hold(value) : value;
  } else if (type->isNumber()) {
    variables.set(frame->returnedValue, value);
  } else if (frame->isUnreachable) {
    return;
  } else if (type->isBuffer()) {
    fail(stmt.position, "which view a function returns cannot depend on a run-time condition");
  } else {
    if (frame->result.is(Kind::Nothing))
      frame->result = allocate(type, kc::Space::local, name);
    store(frame->result, value);
  }
}

} // namespace kernelc::frontend
