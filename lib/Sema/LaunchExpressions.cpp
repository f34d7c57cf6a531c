#include "LaunchExpressions.h"

#include "Builtins.h"
#include "Constants.h"

namespace kernelc::sema {
namespace {

using Kind = Operand::Kind;

LaunchOp binaryOpOf(Operator op) {
  using enum LaunchOp;
  static constexpr std::pair<Operator, LaunchOp> kOps[] = {
      {Operator::Add, Add},    {Operator::Sub, Sub},        {Operator::Mul, Mul},
      {Operator::Div, Div},    {Operator::Rem, Rem},        {Operator::Shl, Shl},
      {Operator::Shr, Shr},    {Operator::And, BitAnd},     {Operator::Or, BitOr},
      {Operator::Xor, BitXor}, {Operator::Eq, Eq},          {Operator::Ne, Ne},
      {Operator::Lt, Lt},      {Operator::Le, Le},          {Operator::Gt, Gt},
      {Operator::Ge, Ge},      {Operator::LogicalAnd, And}, {Operator::LogicalOr, Or},
  };
  return std::ranges::find(kOps, op, &std::pair<Operator, LaunchOp>::first)->second;
}

class Translator {
public:
  using Term = LaunchTerm;

  Translator(Context &c, const LaunchLocals &locals) : c(c), locals(locals) {}

  Term scalar(const Expr &expr, bool isBool) {
    Term term = translate(expr);
    if (term.element || term.isBool != isBool)
      c.fail(expr.range, Twine("expected ") + (isBool ? "a bool" : "an integer") + ", found " +
                             (term.element  ? "a buffer; its length is 'len(...)'"
                              : term.isBool ? "a bool"
                                            : "an integer"));
    return term;
  }

  Term translate(const Expr &expr) {
    auto nested = c.budget.nest(expr.range);
    if (expr.kind == Expr::Kind::Unary && expr.op != Operator::Complement) {
      bool isNot = expr.op == Operator::Not;
      return combine(expr, isNot ? LaunchOp::Not : LaunchOp::Neg, scalar(expr[0], isNot), isNot);
    }
    bool comparesConstants = expr.kind == Expr::Kind::Binary && !varies(expr) &&
                             (isComparison(expr.op) || isLogical(expr.op));
    if (expr.kind == Expr::Kind::Binary && !comparesConstants)
      return binary(expr);
    if (!varies(expr))
      return constant(expr);
    if (expr.isPlainName())
      return name(expr);
    if (expr.kind == Expr::Kind::Call)
      return call(expr);
    refuse(expr);
  }

private:
  Term combine(const Expr &syntax, LaunchOp op, ArrayRef<Term> operands, bool isBool = false) {
    Term term{{op}, isBool};
    for (const Term &operand : operands) {
      term.expr.operands.push_back(operand.expr);
      term.size += operand.size;
      term.depth = std::max(term.depth, operand.depth + 1);
    }
    c.step(term.size);
    if (term.size > kMaxLaunchSteps || term.depth > kMaxLaunchNesting)
      c.fail(syntax.range,
             "this expression is past the limits for a launch: " + Twine(kMaxLaunchSteps) +
                 " operations, nested " + Twine(kMaxLaunchNesting) + " deep");
    return term;
  }

  static Term integer(std::int64_t value) { return {{LaunchOp::Const, value}}; }

  Term constant(const Expr &expr) {
    Operand operand = evaluateConstant(c, expr);
    if (std::optional<bool> truth = operand.truth())
      return {{LaunchOp::Const, *truth ? 1 : 0}, /*isBool=*/true};
    return integer(
        requireInteger(c, operand, "a constant in @grid or @require", {INT64_MIN, INT64_MAX}));
  }

  /// Whether `expr` depends on the launch's arguments.
  bool varies(const Expr &expr) {
    SmallVector<const Expr *> pending{&expr};
    while (!pending.empty()) {
      const Expr *next = pending.pop_back_val();
      c.step();
      if (const Local *local = next ? c.localOf(*next) : nullptr;
          local && local->kind != Local::Kind::Constant)
        return true;
      if (next)
        llvm::append_range(pending, next->operands);
    }
    return false;
  }

  [[noreturn]] void refuse(const Expr &expr) {
    c.fail(expr.range, "a launch cannot evaluate this; @grid and @require may use integer and "
                       "bool parameters, constants, 'len' and 'aligned'");
  }

  Term binary(const Expr &expr) {
    bool allowsBools = expr.op == Operator::Eq || expr.op == Operator::Ne ||
                       (expr.op >= Operator::And && expr.op <= Operator::Xor);
    Term left = allowsBools ? translate(expr[0]) : scalar(expr[0], isLogical(expr.op));
    if (left.element)
      refuse(expr[0]);
    Term right = scalar(expr[1], left.isBool);
    return combine(expr, binaryOpOf(expr.op), {left, right}, left.isBool || isComparison(expr.op));
  }

  Term name(const Expr &expr) {
    std::uint32_t slot = c.meaningOf(expr).slot;
    if (auto local = locals.find(slot); local != locals.end())
      return local->second;
    auto index = std::int64_t(slot - c.frame->decl->generics.size());
    if (size_t count = c.frame->decl->parameters.size(); size_t(index) >= count) {
      const NamedDimension &named = c.frame->dimensions[index - count];
      return {{LaunchOp::Size, named.parameter, {{LaunchOp::Const, named.dimension}}}};
    }
    Type type = (*c.frame)[slot].operand.type;
    if (type->isBuffer())
      return {.expr = {LaunchOp::Len, index}, .element = type->element};
    if (!type->isScalar() || type->isFloat())
      refuse(expr);
    return {{LaunchOp::Param, index}, type->isBool()};
  }

  Term buffer(const Expr &expr) {
    Term term = translate(expr);
    if (!term.element)
      c.fail(expr.range, "expected a buffer");
    return term;
  }

  Term call(const Expr &expr) {
    size_t count = expr.operands.size() - 1;
    if (const Builtin *builtin = c.meaningOf(expr[0]).builtin;
        builtin && builtin->id == BuiltinId::Aligned && count == 2) {
      Term subject = buffer(expr[1]);
      std::int64_t bytes =
          requireInteger(c, evaluateConstant(c, expr[2]), "an alignment", {1, 1 << 30});
      if (subject.expr.op != LaunchOp::Len)
        refuse(expr[1]);
      if (!llvm::isPowerOf2_64(bytes))
        c.fail(expr[2].range, "an alignment must be a power of two");
      Term term = combine(expr, LaunchOp::Aligned, integer(bytes), /*isBool=*/true);
      term.expr.value = subject.expr.value;
      return term;
    }

    Operand callee = evaluateConstant(c, expr[0]);
    if (callee.is(Kind::Type) && callee.type->isScalar() && callee.type->isInteger() &&
        count == 1) {
      Term term = translate(expr[1]);
      term.isBool = false;
      return term.element ? scalar(expr[1], false) : term;
    }
    if (!callee.is(Kind::Function) || callee.function->wrapped)
      refuse(expr);
    const Function &function = *callee.function;
    if (function.decl)
      return expand(expr, *function.decl);
    BuiltinId id = function.builtin->id;
    if (id == BuiltinId::Len && count == 1) {
      Term term = buffer(expr[1]);
      term.element = nullptr;
      return term;
    }
    if (id == BuiltinId::RowLength && count == 1) {
      Term subject = buffer(expr[1]);
      if (subject.expr.op != LaunchOp::Len)
        refuse(expr[1]);
      return {{LaunchOp::RowLength, subject.expr.value}};
    }
    if (id == BuiltinId::View && count == 1 && function.generics.size() == 1) {
      Term whole = buffer(expr[1]);
      Type element = requireDataType(c, function.generics.front());
      Term bits = combine(expr, LaunchOp::Mul, {whole, integer(std::int64_t(whole.element->bits))});
      Term term = combine(expr, LaunchOp::Div, {bits, integer(std::int64_t(element->bits))});
      term.element = element;
      return term;
    }
    if ((id == BuiltinId::Min || id == BuiltinId::Max) && count == 2)
      return combine(expr, id == BuiltinId::Min ? LaunchOp::Min : LaunchOp::Max,
                     {scalar(expr[1], false), scalar(expr[2], false)});
    if (id != BuiltinId::Select || count != 3)
      refuse(expr);
    Term condition = scalar(expr[1], true);
    bool isBool = translate(expr[2]).isBool;
    return combine(expr, LaunchOp::Select,
                   {condition, scalar(expr[2], isBool), scalar(expr[3], isBool)}, isBool);
  }

  /// Substitutes into a function that is only `let`s and a `return`.
  Term expand(const Expr &expr, const Decl &decl) {
    bool isFormula = !decl.body.empty() && decl.body.back()->kind == Stmt::Kind::Return &&
                     decl.body.back()->value &&
                     llvm::all_of(decl.body.drop_back(),
                                  [](const Stmt *stmt) { return stmt->kind == Stmt::Kind::Let; });
    if (!isFormula || !decl.generics.empty())
      c.fail(expr.range, "a launch can call only a function that is not generic, and has nothing "
                         "but 'let's and a 'return'");
    if (decl.parameters.size() != expr.operands.size() - 1)
      c.fail(expr.range,
             "'" + decl.name + "' takes " + countOf(decl.parameters.size(), "argument"));
    LaunchLocals inner;
    Frame frame{.decl = &decl, .caller = c.frame, .calls = {&c.frame->calls, expr.range}};
    auto declare = [&](std::uint32_t slot, Term term) {
      inner[slot] = std::move(term);
      frame[slot].kind = Local::Kind::Let;
    };
    for (auto [slot, argument] : llvm::enumerate(expr.operands.drop_front()))
      declare(slot, translate(*argument));

    auto depth = c.budget.call(expr.range);
    Context::Entry inFunction(c, frame);
    Translator body(c, inner);
    for (const Stmt *let : decl.body.drop_back())
      declare(c.source.names().of(*let).slot, body.translate(*let->value));
    return body.translate(*decl.body.back()->value);
  }

  Context &c;
  const LaunchLocals &locals;
};

} // namespace

LaunchTerm translateLaunchTerm(Context &c, const Expr &expr, const LaunchLocals &locals) {
  return Translator(c, locals).translate(expr);
}

LaunchExpr translateLaunchExpr(Context &c, const Expr &expr, bool isCondition) {
  const LaunchLocals none;
  return Translator(c, none).scalar(expr, isCondition).expr;
}

} // namespace kernelc::sema
