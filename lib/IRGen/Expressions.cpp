// Walks expressions, from left to right.

#include "Pitfalls.h"
#include "kernelc/IR/MathKinds.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;
namespace scf = mlir::scf;

/// Whether running `block` when its result is not needed costs less than a branch.
static bool isWorthSpeculating(mlir::Block &block) {
  constexpr unsigned kMaxOperations = 8;
  unsigned count = 0;
  for (mlir::Operation &op : block) {
    if (llvm::isa<mlir::arith::ConstantOp>(op))
      continue;
    if (++count > kMaxOperations || op.getNumRegions() != 0 || !mlir::isPure(&op))
      return false;
    auto math = llvm::dyn_cast<kc::MathOp>(op);
    if (!math)
      continue;
    const kc::MathInfo &info = kc::infoOf(math.getKind());
    if (info.isExpensive || (math.getRaw() && info.mayTrap))
      return false;
  }
  return true;
}

Operand Generator::emitShortCircuit(Operator op, const Operand &left,
                                    llvm::function_ref<Operand()> right) {
  bool isAnd = op == Operator::LogicalAnd;
  if (std::optional<bool> known = left.truth()) {
    if (*known == isAnd)
      return right();
    // In a constant, the left side may be what makes the right side valid.
    if (!frame->wantsConstant)
      discard([&] { right(); });
    return left;
  }

  mlir::Location location = builder.loc;
  auto branch = builder.make<scf::IfOp>(builder.getI1Type(), left.value, /*addThenBlock=*/true,
                                        /*addElseBlock=*/true);
  mlir::Block *undecided = isAnd ? branch.thenBlock() : branch.elseBlock();
  Value second;
  {
    mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(undecided);
    second = ssa(right());
    builder.loc = location;
    if (!isWorthSpeculating(*undecided)) {
      builder.make<scf::YieldOp>(second);
      builder.setInsertionPointToEnd(isAnd ? branch.elseBlock() : branch.thenBlock());
      builder.make<scf::YieldOp>(builder.boolean(!isAnd));
      return number(left.type, branch.getResult(0));
    }
  }
  branch->getBlock()->getOperations().splice(branch->getIterator(), undecided->getOperations());
  branch.erase();
  return number(left.type,
                isAnd ? builder.bitAnd(left.value, second) : builder.bitOr(left.value, second));
}

Operand Generator::emitCondition(const Expr &expr) {
  Operand condition = emitValue(expr);
  if (condition.hasType() && condition.type->isBool() && condition.type->isVector())
    fail(expr.position, "a condition must be one bool, not " + condition.describe() +
                            "; reduce it with 'any' or 'all'");
  return coerce(condition, types.boolean(), "a condition");
}

/// A long sum is a deep tree, so its left edge is walked with a loop.
static Operand emitBinaryChain(Generator &g, const Expr &root) {
  SmallVector<const Expr *> chain;
  const Expr *first = &root;
  for (; first->kind == Expr::Kind::Binary; first = first->operands[0])
    chain.push_back(first);

  Operand left = g.emitValue(*first);
  for (const Expr *expr : llvm::reverse(chain)) {
    g.step();
    if (isLogical(expr->op)) {
      auto requireBool = [&](const Operand &operand) {
        if (!operand.hasType() || operand.type != g.types.boolean())
          g.fail(operand.position,
                 "'" + spellingOf(expr->op) + "' needs bools, not " + operand.describe() +
                     (operand.hasType() && operand.type->isBool() ? "; use '&' or '|'" : ""));
        return operand;
      };
      g.moveTo(expr->position);
      left = g.emitShortCircuit(expr->op, requireBool(left),
                                [&] { return requireBool(g.emitValue((*expr)[1])); });
    } else {
      Operand right = g.emitValue((*expr)[1]);
      g.moveTo(expr->position);
      warnOfUnsignedComparison(g, *expr, left, right);
      Operand result = g.emitBinary(expr->op, left, right);
      if (expr->op == Operator::Div)
        noteTruncation(g, left, right, result);
      left = result;
    }
    left.position = expr->position;
  }
  return left;
}

static size_t findMember(Generator &g, Type type, StringRef name, Position position) {
  g.step(type->members.size() / 64);
  auto found =
      llvm::find_if(type->members, [&](const Member &member) { return member.name == name; });
  if (found == type->members.end())
    g.fail(position, quoted(type) + " has no field '" + name + "'");
  return found - type->members.begin();
}

static Operand emitMember(Generator &g, const Expr &expr) {
  Operand base = g.emit(expr[0]);
  g.moveTo(expr.position);
  if (!base.hasType() || !base.type->isStruct())
    g.fail(expr.position,
           base.describe() + " has no fields" +
               (base.hasType() && base.type->isVector() ? "; a lane is 'v[0]'" : ""));
  return g.part(base, findMember(g, base.type, expr.name, expr.position));
}

static Operand emitSubscript(Generator &g, const Expr &expr) {
  Operand base = g.emit(expr[0]);
  std::array<Operand, 2> bounds;
  for (auto [bound, syntax] : llvm::zip(bounds, expr.operands.drop_front()))
    if (syntax) {
      bound = g.emitValue(*syntax);
      refuseNegativeIndex(g, *syntax, bound);
    }
  g.moveTo(expr.position);
  if (expr.kind == Expr::Kind::Index) {
    Operand element = g.emitIndex(base, bounds[0]);
    element.hasLostDigits = base.hasLostDigits;
    return element;
  }
  return g.emitSlice(base, expr.operands[1] ? bounds.data() : nullptr,
                     expr.operands[2] ? &bounds[1] : nullptr);
}

static Operand emitArrayLiteral(Generator &g, const Expr &expr) {
  std::vector<Operand> parts;
  parts.reserve(expr.operands.size());
  for (const Expr *element : expr.operands) {
    Operand part = g.emitValue(*element);
    bool isUntyped = part.is(Kind::Literal) || part.is(Kind::List);
    if (!isUntyped && (!part.hasType() || part.is(Kind::View)))
      g.fail(part.position, "an array cannot hold " + part.describe());
    parts.push_back(part.is(Kind::Place) ? g.hold(part) : part);
  }
  return g.list(nullptr, std::move(parts));
}

static Operand emitStructLiteral(Generator &g, const Expr &expr) {
  Type type = g.evaluateType(expr[0]);
  if (!type->isStruct())
    g.fail(expr.position, quoted(type) + " is not a struct");
  std::vector<Operand> parts(type->members.size());
  for (const Expr *field : expr.operands.drop_front()) {
    size_t index = findMember(g, type, field->name, field->position);
    if (!parts[index].is(Kind::Nothing))
      g.fail(field->position, "field '" + field->name + "' is given twice");
    Operand part =
        g.coerce(g.emitValue((*field)[0]), type->partType(index), "field '" + field->name + "'");
    parts[index] = part.is(Kind::Place) ? g.hold(part) : part;
  }
  for (auto [part, member] : llvm::zip(parts, type->members))
    if (part.is(Kind::Nothing))
      g.fail(expr.position, "field '" + member.name + "' of " + quoted(type) + " has no value");
  return g.list(type, std::move(parts));
}

static Operand emitByKind(Generator &g, const Expr &expr) {
  switch (expr.kind) {
  case Expr::Kind::Integer:
  case Expr::Kind::Float:
    return g.emitNumberLiteral(expr);
  case Expr::Kind::Bool:
    return g.boolean(expr.name == "true");
  case Expr::Kind::String:
    g.fail(expr.position, "a string is only for 'print', 'assert', 'static_assert' and 'has'");
  case Expr::Kind::Name:
    return g.emitName(expr);
  case Expr::Kind::Unary: {
    Operand operand = g.emitValue(expr[0]);
    g.moveTo(expr.position);
    return g.emitUnary(expr.op, operand);
  }
  case Expr::Kind::Binary:
    return emitBinaryChain(g, expr);
  case Expr::Kind::Call:
    return g.emitCall(expr);
  case Expr::Kind::Index:
  case Expr::Kind::Slice:
    return emitSubscript(g, expr);
  case Expr::Kind::Member:
    return emitMember(g, expr);
  case Expr::Kind::ArrayLiteral:
    return emitArrayLiteral(g, expr);
  case Expr::Kind::StructLiteral:
    return emitStructLiteral(g, expr);
  default:
    return g.emitTypeExpression(expr);
  }
}

Operand Generator::emit(const Expr &expr) {
  auto nested = nest();
  Operand result = emitByKind(*this, expr);
  result.position = expr.position;
  return result;
}

} // namespace kernelc::frontend
