#include "Locals.h"

#include "Constants.h"
#include "Conversions.h"
#include "Expressions.h"
#include "Operators.h"
#include "Pitfalls.h"
#include "Places.h"
#include "Tiles.h"

namespace kernelc::sema {

using Kind = Operand::Kind;

static Operand allocate(Context &c, const Stmt &stmt, StringRef name, Type type) {
  bool isLocal = stmt.kind == Stmt::Kind::Var;
  c.here = stmt.range;
  Operand memory =
      c.add({.kind = isLocal ? Node::Kind::Local : Node::Kind::Shared, .type = type, .name = name});
  memory.kind = Kind::Place;
  memory.isWritable = true;
  memory.isLocal = isLocal;
  return memory;
}

/// `type` is null if the value decides it.
static Operand declareVar(Context &c, const Stmt &stmt, StringRef name, Type type, Operand value) {
  if (stmt.value) {
    c.here = stmt.range;
    if (!type) {
      value = settle(c, value);
      type = promoted(c, value.type);
    }
    if (type->isView())
      c.fail(stmt.range, "a view cannot be reassigned; declare it with 'let'");
    value = coerce(c, value, type, "'" + name + "'");
  }
  if (type->isNumber()) {
    Operand variable = c.add({.kind = Node::Kind::Variable,
                              .type = type,
                              .operands = stmt.value ? value.node : c.nodes.constant(type, 0),
                              .name = name});
    variable.hasLostDigits = value.hasLostDigits && !c.source.names().of(stmt).isEverAssigned;
    return variable;
  }
  Operand memory = allocate(c, stmt, name, type);
  if (stmt.value)
    c.add({.kind = Node::Kind::Store, .operands = {memory.node, value.node}});
  else
    c.add({.kind = Node::Kind::Zero, .operands = memory.node});
  return memory;
}

static Operand checkVar(Context &c, const Stmt &stmt, Type type) {
  return declareVar(c, stmt, stmt.name, type, stmt.value ? checkValue(c, *stmt.value) : Operand());
}

/// A `shared` or a `var`.
static Operand checkVariable(Context &c, const Stmt &stmt) {
  bool isShared = stmt.kind == Stmt::Kind::Shared;
  if (isShared)
    c.requireGroup(stmt.range, "shared memory");
  if (!stmt.type)
    return checkVar(c, stmt, nullptr);
  Type type = evaluateType(c, *stmt.type);
  if (type->isMatrix())
    return checkMatrixDeclaration(c, stmt, type);
  requireDataType(c, Operand::ofType(type, stmt.type->range));
  return isShared ? allocate(c, stmt, stmt.name, type) : checkVar(c, stmt, type);
}

static Operand declareLet(Context &c, StringRef name, const Operand &given) {
  Operand value = hold(c, given, name);
  if (value.isNumber() && !value.isConstant())
    c.add({.kind = Node::Kind::Name, .operands = value.node, .name = name});
  return value;
}

/// The value of a `let`, or of a declaration with several names, in the type that is written.
static Operand checkInitialValue(Context &c, const Stmt &stmt) {
  Type type = stmt.type ? evaluateType(c, *stmt.type) : nullptr;
  Operand value = checkValue(c, *stmt.value);
  c.here = stmt.range;
  return type ? coerce(c, value, type,
                       stmt.parts.empty() ? "'" + stmt.name.str() + "'" : "the tuple")
              : value;
}

static void checkParts(Context &c, const Stmt &stmt) {
  Operand tuple = hold(c, checkInitialValue(c, stmt));
  if (!tuple.type->isTuple || tuple.type->partCount() != stmt.parts.size())
    c.fail(stmt.value->range, "expected a tuple of " + countOf(stmt.parts.size(), "part") +
                                  ", found " + tuple.describe());
  for (auto [index, part] : llvm::enumerate(stmt.parts)) {
    Operand value = read(c, partOf(c, tuple, index));
    Local local =
        stmt.kind == Stmt::Kind::Let
            ? Local{Local::Kind::Let, declareLet(c, part.name, value)}
            : Local{Local::Kind::Var,
                    declareVar(c, stmt, part.name, stmt.type ? value.type : nullptr, value)};
    (*c.frame)[c.source.names().of(stmt).slot + index] = local;
  }
}

static Local declared(Context &c, const Stmt &stmt) {
  switch (stmt.kind) {
  case Stmt::Kind::Alias:
    return {Local::Kind::Constant, Operand::ofType(evaluateType(c, *stmt.type))};
  case Stmt::Kind::Const:
    return {Local::Kind::Constant, evaluateConstantDeclaration(c, stmt.type, *stmt.value)};
  case Stmt::Kind::Let:
    return {Local::Kind::Let, declareLet(c, stmt.name, checkInitialValue(c, stmt))};
  default:
    return {Local::Kind::Var, checkVariable(c, stmt)};
  }
}

void checkDeclaration(Context &c, const Stmt &stmt) {
  if (!stmt.parts.empty())
    return checkParts(c, stmt);
  Local local = declared(c, stmt);
  (*c.frame)[c.source.names().of(stmt).slot] = local;
}

/// What `target` is an element or field of.
static const Expr *rootOf(const Expr &target) {
  const Expr *root = &target;
  while (root->kind == Expr::Kind::Index || root->kind == Expr::Kind::Member ||
         root->kind == Expr::Kind::Slice || root->kind == Expr::Kind::Subscripts)
    root = root->operands[0];
  return root;
}

/// A loop over elements has no order, so nothing may pass from one element to the next.
static void refuseOuterVariable(Context &c, const Expr &root) {
  const Stmt *loop = c.frame->elementLoop;
  const Local *local = c.localOf(root);
  if (loop && !c.frame->isUnreachable && local && local->kind == Local::Kind::Var &&
      (local->isVariable() || local->operand.isLocal) &&
      c.meaningOf(root).slot < c.source.names().of(*loop).slot)
    c.fail(loop->range, whyNotAssignableInElementLoop(root.name));
}

[[noreturn]] static void refuseAssignment(Context &c, const Expr &target) {
  const Expr *root = rootOf(target);
  const Local *local = c.localOf(*root);
  if (!local)
    c.fail(target.range, root->kind == Expr::Kind::Name
                             ? "cannot assign to '" + root->name + "', which is not a variable"
                             : Twine("cannot assign to this, which is not writable memory"));

  const Operand &operand = local->operand;
  StringRef reason = "it is a constant";
  if (operand.isView() && !operand.type->isMutable && root != &target)
    reason = operand.isTensor() ? "its elements are read-only; a tensor that is written is '[…]mut'"
                                : "its elements are read-only; a buffer that is written is '[]mut'";
  else if (operand.isView() || target.kind == Expr::Kind::Slice)
    reason = "a view is assigned one element at a time";
  else if (operand.isMatrix())
    reason = "it changes through 'tile_load', 'tile_mma', 'tile_fill' or a loop over its elements";
  else if (local->kind == Local::Kind::Let)
    reason = "it is a 'let'; declare it with 'var'";
  else if (local->kind == Local::Kind::Parameter)
    reason = "it is a parameter; copy it to a 'var'";
  else if (local->kind == Local::Kind::Counter)
    reason = "it counts a loop";
  c.fail(target.range, "cannot assign to '" + root->name + "': " + reason);
}

/// What `stmt` assigns, as a `type`. A compound assignment calls `old` for its left operand.
static const Node *newValue(Context &c, const Stmt &stmt, Type type,
                            llvm::function_ref<Operand()> old) {
  // The old value is read before a call on the right can change it.
  c.here = stmt.range;
  Operand left = stmt.op != Operator::None ? old() : Operand();
  Operand value = checkValue(c, *stmt.value);
  c.here = stmt.range;
  if (stmt.op != Operator::None)
    value = applyBinary(c, stmt.op, left, value);
  return coerce(c, value, type, "'" + stmt.target->text.take_front(60) + "'").node;
}

/// Assigns to a scalar or vector `var`, which `root` names, or to one of its lanes.
static void assignVariable(Context &c, const Stmt &stmt, const Expr &root) {
  const Expr &target = *stmt.target;
  Operand variable = c.localOf(root)->operand;
  const Node *value = nullptr;
  if (&root == &target) {
    value = newValue(c, stmt, variable.type, [&] { return check(c, root); });
  } else {
    if (!variable.type->isVector())
      check(c, target);
    Operand vector = check(c, root);
    Operand lane = settleInteger(c, checkValue(c, target[1]), "an index");
    refuseNegativeIndex(c, target[1], lane);
    const Node *replacement =
        newValue(c, stmt, vector.type->element, [&] { return indexInto(c, vector, lane); });
    value =
        c.add({Node::Kind::InsertLane, vector.type, {vector.node, lane.node, replacement}}).node;
  }
  refuseOuterVariable(c, root);
  c.add({.kind = Node::Kind::Set, .operands = {variable.node, value}});
}

void checkAssignment(Context &c, const Stmt &stmt) {
  const Expr &target = *stmt.target;
  const Expr &root = target.kind == Expr::Kind::Index ? target[0] : target;
  if (const Local *local = c.localOf(root); local && local->isVariable())
    return assignVariable(c, stmt, root);

  Operand destination = check(c, target);
  if (!destination.is(Kind::Place) || !destination.isWritable)
    refuseAssignment(c, target);
  const Node *value = newValue(c, stmt, destination.type, [&] { return read(c, destination); });
  refuseOuterVariable(c, *rootOf(target));
  c.here = target.range;
  c.add({.kind = Node::Kind::Store, .operands = {destination.node, value}});
}

} // namespace kernelc::sema
