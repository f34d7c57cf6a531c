#include "Locals.h"

#include "Constants.h"
#include "Conversions.h"
#include "Expressions.h"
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
  if (type->isPrimitive()) {
    Operand variable = c.add({.kind = Node::Kind::Variable,
                              .type = type,
                              .operands = stmt.value ? value.node : c.nodes.constant(type, 0),
                              .name = name});
    variable.kind = Kind::Place;
    variable.isWritable = variable.isLocal = true;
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
  if (value.type->isPrimitive() && !value.isConstant())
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

} // namespace kernelc::sema
