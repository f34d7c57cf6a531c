#include "Expressions.h"

#include "Calls.h"
#include "Choices.h"
#include "Constants.h"
#include "Conversions.h"
#include "Enums.h"
#include "Generics.h"
#include "Lanes.h"
#include "Literals.h"
#include "Mats.h"
#include "Operators.h"
#include "Pitfalls.h"
#include "Places.h"
#include "Tensors.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace kernelc::sema {

using Kind = Operand::Kind;

static Operand checkLocal(Context &c, const Expr &expr, const Local &local) {
  if (local.kind == Local::Kind::Failed)
    throw Failure();
  if (c.frame->wantsConstant && local.kind != Local::Kind::Constant)
    c.fail(expr.range, "'" + expr.name + "' is not a constant");
  return local.operand;
}

static void requireGenericCount(Context &c, const Expr &name, const Decl &decl) {
  if (name.operands.size() > decl.generics.size())
    c.fail(name.range,
           "'" + name.name + "' takes " + countOf(decl.generics.size(), "generic argument"));
}

static Operand checkName(Context &c, const Expr &expr) {
  if (const Local *local = c.localOf(expr))
    return checkLocal(c, expr, *local);

  Operands generics = evaluateGenericArguments(c, expr);
  // Evaluating a `-D` may move the table that a meaning is in.
  Meaning meaning = c.meaningOf(expr);
  if (meaning.problem)
    c.reporter.fail(*meaning.problem);
  if (meaning.kind == Meaning::Kind::Unresolved || (meaning.decl && meaning.decl->isBroken))
    throw Failure();
  if (meaning.builtin)
    return c.function({.name = expr.name, .builtin = meaning.builtin, .generics = generics});
  if (!meaning.decl)
    return checkPredefinedName(c, expr, generics);

  const Decl &decl = *meaning.decl;
  if (decl.kind == Decl::Kind::Kernel)
    c.fail(expr.range, "'" + expr.name + "' is a kernel, which only the host can launch");
  requireGenericCount(c, expr, decl);
  if (decl.kind == Decl::Kind::Function)
    return c.function({.name = decl.name, .decl = &decl, .generics = generics});
  llvm::SaveAndRestore here(c.here, expr.range);
  return decl.generics.empty() ? c.globals.valueOf(decl)
                               : Operand::ofType(c.globals.instanceOf(decl, generics));
}

void checkDead(Context &c, llvm::function_ref<void()> work) {
  llvm::SaveAndRestore isDead(c.setting.isDead, true);
  (void)c.collect(work);
}

static Operand checkLogical(Context &c, const Expr &expr, const Operand &left) {
  auto requireBool = [&](const Operand &operand) {
    if (!operand.hasType() || operand.type != c.types.boolean())
      c.fail(operand.range,
             "'" + spellingOf(expr.op) + "' needs bools, not " + operand.describe() +
                 (operand.hasType() && operand.type->isBool() ? "; use '&' or '|'" : ""));
    return operand;
  };
  Operand right;
  auto checkRight = [&] { right = requireBool(checkValue(c, expr[1])); };

  std::optional<bool> known = requireBool(left).truth();
  if (known == (expr.op == Operator::LogicalAnd)) {
    checkRight();
    return right;
  }
  // In a constant, the left side may be what makes the right side valid.
  if (c.frame->wantsConstant)
    return left;
  if (known.has_value()) {
    checkDead(c, checkRight);
    return left;
  }
  Code code = c.collect(checkRight);
  c.here = expr.range;
  return c.add({.kind = Node::Kind::Logical,
                .type = left.type,
                .operands = {left.node, right.node},
                .op = expr.op,
                .code = code});
}

/// A long sum is a deep tree, so its left edge is walked with a loop.
static Operand checkBinaryChain(Context &c, const Expr &root) {
  SmallVector<const Expr *> chain;
  const Expr *first = &root;
  for (; first->kind == Expr::Kind::Binary; first = first->operands[0])
    chain.push_back(first);

  Operand left = checkValue(c, *first);
  for (const Expr *expr : llvm::reverse(chain)) {
    c.step();
    if (isLogical(expr->op)) {
      left = checkLogical(c, *expr, left).at(expr->range);
      continue;
    }
    // It is still in its memory, which the right side may write.
    if (isMat(left))
      left = snapshot(c, left);
    Operand right = checkValue(c, (*expr)[1]);
    c.here = expr->range;
    warnOfUnsignedComparison(c, *expr, {left, right});
    Operand result = applyBinary(c, expr->op, left, right);
    if (expr->op == Operator::Div)
      noteTruncation(c, {left, right}, result);
    left = result.at(expr->range);
  }
  return left;
}

static size_t findMember(Context &c, Type type, const Expr &field) {
  c.step(type->members.size() / 64);
  auto found =
      llvm::find_if(type->members, [&](const Member &member) { return member.name == field.name; });
  if (found == type->members.end()) {
    constexpr size_t kMostListed = 8;
    auto names = llvm::map_range(type->members, [](const Member &member) { return member.name; });
    c.fail(field.range,
           quoted(type) + " has no field '" + field.name + "'" +
               (type->members.size() <= kMostListed ? "; it has '" + llvm::join(names, "', '") + "'"
                                                    : ""));
  }
  return found - type->members.begin();
}

Operand checkMember(Context &c, const Operand &base, const Expr &expr) {
  c.here = expr.range;
  if (base.is(Kind::Type) && base.type->isEnum())
    return caseOf(c, base.type, expr);
  if (base.hasType() && base.type->isVector())
    return checkNamedLanes(c, base, expr);
  if (!base.hasType() || !base.type->isStruct())
    c.fail(expr.range, base.describe() + " has no fields" +
                           (isMat(base)       ? "; a column is 'm[0]'"
                            : base.isTensor() ? "; there are 'shape(x, 0)' and 'transposed(x)'"
                                              : ""));
  return partOf(c, base, findMember(c, base.type, expr));
}

static Operand checkSubscript(Context &c, const Expr &expr) {
  Operand base = check(c, expr[0]);
  if (base.isTensor())
    return checkSubscripts(c, base, expr);
  auto checkIndex = [&](const Expr &syntax) {
    Operand index = checkValue(c, syntax);
    refuseNegativeIndex(c, syntax, index);
    return index;
  };
  if (expr.kind == Expr::Kind::Index) {
    Operand index = checkIndex(expr[1]);
    c.here = expr.range;
    Operand element = indexInto(c, base, index);
    element.hasLostDigits = base.hasLostDigits;
    return element;
  }
  std::array<std::optional<Operand>, 2> bounds;
  for (auto [bound, syntax] : llvm::zip(bounds, expr.operands.drop_front()))
    if (syntax)
      bound = checkIndex(*syntax);
  c.here = expr.range;
  return slice(c, base, bounds);
}

static Operand checkTuple(Context &c, const Expr &expr) {
  List list{.isTuple = true};
  for (const Expr *syntax : expr.operands)
    list.isConstant &= list.parts.emplace_back(snapshot(c, checkValue(c, *syntax))).isConstant();
  if (list.parts.front().is(Kind::Type))
    return Operand::ofType(
        checkedSize(c,
                    c.types.tuple(llvm::map_to_vector(
                        list.parts, [&](const Operand &part) { return requireDataType(c, part); })),
                    expr.range));
  for (const Operand &part : list.parts)
    if (!part.isLiteral() && !part.is(Kind::List) && (!part.hasType() || part.isView()))
      c.fail(part.range, "a tuple cannot hold " + part.describe());
  return {.kind = Kind::List, .list = &c.lists.emplace_back(std::move(list))};
}

static Operand checkArrayLiteral(Context &c, const Expr &expr) {
  List list;
  list.parts.reserve(expr.operands.size());
  for (const Expr *element : expr.operands) {
    Operand part = checkValue(c, *element);
    if (!part.isLiteral() && !part.is(Kind::List) && (!part.hasType() || part.isView()))
      c.fail(part.range, "an array cannot hold " + part.describe());
    list.isConstant &= list.parts.emplace_back(snapshot(c, part)).isConstant();
  }
  return {.kind = Kind::List, .list = &c.lists.emplace_back(std::move(list))};
}

/// The instance of the generic struct `decl` that a literal's `values` ask for.
static Type deduceStruct(Context &c, const Expr &literal, const Decl &decl,
                         ArrayRef<Operand> values) {
  requireGenericCount(c, literal[0], decl);
  Operands generics = evaluateGenericArguments(c, literal[0]);
  Operands byField(decl.parameters.size());
  c.step(values.size() * byField.size() / 64);
  for (auto [field, value] : llvm::zip(literal.operands.drop_front(), values))
    if (const Binding *found = std::ranges::find(decl.parameters, field->name, &Binding::name);
        found != decl.parameters.end())
      byField[found - decl.parameters.begin()] = value;
  c.here = literal.range;
  deduce(c, decl, byField, generics);
  return c.globals.instanceOf(decl, generics);
}

static Operand checkStructLiteral(Context &c, const Expr &expr) {
  ArrayRef<const Expr *> fields = expr.operands.drop_front();
  Meaning named = c.meaningOf(expr[0]);
  bool isGeneric = named.kind == Meaning::Kind::Declaration &&
                   named.decl->kind == Decl::Kind::Struct && !named.decl->isBroken &&
                   !named.decl->generics.empty();
  Operands values;
  if (isGeneric)
    for (const Expr *field : fields)
      values.push_back(snapshot(c, checkValue(c, (*field)[0])));
  Type type = isGeneric ? deduceStruct(c, expr, *named.decl, values) : evaluateType(c, expr[0]);
  if (!type->isStruct())
    c.fail(expr.range, quoted(type) + " is not a struct");
  SmallVector<const Node *> parts(type->members.size());
  for (auto [number, field] : llvm::enumerate(fields)) {
    size_t index = findMember(c, type, *field);
    if (parts[index])
      c.fail(field->range, "field '" + field->name + "' is given twice");
    Operand value = isGeneric ? values[number] : checkValue(c, (*field)[0]);
    parts[index] =
        snapshot(c, coerce(c, value, type->partType(index), "field '" + field->name + "'")).node;
  }
  for (auto [part, member] : llvm::zip(parts, type->members))
    if (!part)
      c.fail(expr.range, "field '" + member.name + "' of " + quoted(type) + " has no value");
  return c.add({Node::Kind::Aggregate, type, parts});
}

static Operand checkByKind(Context &c, const Expr &expr) {
  switch (expr.kind) {
  case Expr::Kind::Integer:
  case Expr::Kind::Float:
    return checkNumberLiteral(c, expr);
  case Expr::Kind::Bool:
    return c.boolean(expr.name == "true");
  case Expr::Kind::String:
    c.fail(expr.range, "a string is only for 'print', 'assert', 'static_assert' and 'has'");
  case Expr::Kind::Name:
    return checkName(c, expr);
  case Expr::Kind::Unary: {
    Operand operand = checkValue(c, expr[0]);
    c.here = expr.range;
    return applyUnary(c, expr.op, operand);
  }
  case Expr::Kind::Binary:
    return checkBinaryChain(c, expr);
  case Expr::Kind::Call:
    return checkCall(c, expr);
  case Expr::Kind::Index:
  case Expr::Kind::Slice:
    return checkSubscript(c, expr);
  case Expr::Kind::Subscripts:
    return checkSubscripts(c, check(c, expr[0]), expr);
  case Expr::Kind::Tuple:
    return checkTuple(c, expr);
  case Expr::Kind::Member:
    return checkMember(c, check(c, expr[0]), expr);
  case Expr::Kind::If:
    return checkIfExpression(c, expr);
  case Expr::Kind::ArrayLiteral:
    return checkArrayLiteral(c, expr);
  case Expr::Kind::StructLiteral:
    return checkStructLiteral(c, expr);
  default:
    return checkTypeExpression(c, expr);
  }
}

Operand check(Context &c, const Expr &expr) {
  auto nested = c.budget.nest(expr.range);
  return checkByKind(c, expr).at(expr.range);
}

Operand checkValue(Context &c, const Expr &expr) { return read(c, check(c, expr)); }

Operand checkCondition(Context &c, const Expr &expr) {
  Operand condition = checkValue(c, expr);
  if (condition.hasType() && condition.type->isBool() && condition.type->isVector())
    c.fail(expr.range, "a condition must be one bool, not " + condition.describe() +
                           "; reduce it with 'any' or 'all'");
  return coerce(c, condition, c.types.boolean(), "a condition");
}

} // namespace kernelc::sema
