// Translates the expressions of `@grid` and `@require`, which the runtime evaluates on unbounded
// integers. They have no types but integer and bool, so a cast between integers changes nothing.

#include "Generator.h"

namespace kernelc::frontend {
namespace {

using Kind = Operand::Kind;

class Translator {
public:
  using Term = LaunchTerm;

  explicit Translator(Generator &g, LaunchLocals locals = LaunchLocals())
      : g(g), locals(std::move(locals)) {
    for (auto [index, parameter] : llvm::enumerate(g.frame->decl->parameters))
      parameters[parameter.name] = index;
  }

  Term scalar(const Expr &expr, bool isBool) {
    Term term = translate(expr);
    if (term.element || term.isBool != isBool)
      g.fail(expr.position, Twine("expected ") + (isBool ? "a bool" : "an integer") + ", found " +
                                (term.element  ? "a buffer; its length is 'len(...)'"
                                 : term.isBool ? "a bool"
                                               : "an integer"));
    return term;
  }

  Term any(const Expr &expr) { return translate(expr); }

private:
  Term combine(const Expr &syntax, StringRef op, ArrayRef<Term> operands, bool isBool = false) {
    Term term{{op.str()}, isBool};
    for (const Term &operand : operands) {
      term.expr.operands.push_back(operand.expr);
      term.size += operand.size;
      term.depth = std::max(term.depth, operand.depth + 1);
    }
    g.step(term.size);
    if (term.size > kMaxLaunchSteps || term.depth > kMaxLaunchNesting)
      g.fail(syntax.position,
             "this expression is past the limits for a launch: " + Twine(kMaxLaunchSteps) +
                 " operations, nested " + Twine(kMaxLaunchNesting) + " deep");
    return term;
  }

  static Term integer(std::int64_t value) { return {{"const", value}}; }

  Term constant(const Expr &expr) {
    Operand operand = g.evaluateConstant(expr);
    if (std::optional<bool> truth = operand.truth())
      return {{"const", *truth ? 1 : 0}, /*isBool=*/true};
    return integer(
        g.requireInteger(operand, "a constant in @grid or @require", INT64_MIN, INT64_MAX));
  }

  /// Whether `expr` depends on the launch's arguments.
  bool varies(const Expr &expr) {
    SmallVector<const Expr *> pending{&expr};
    while (!pending.empty()) {
      const Expr *next = pending.pop_back_val();
      g.step();
      if (next && next->kind == Expr::Kind::Name &&
          (locals.contains(next->name) || parameters.contains(next->name)))
        return true;
      if (next)
        llvm::append_range(pending, next->operands);
    }
    return false;
  }

  Term translate(const Expr &expr) {
    auto nested = g.nest();
    if (expr.kind == Expr::Kind::Unary && expr.op != Operator::Complement) {
      bool isNot = expr.op == Operator::Not;
      return combine(expr, isNot ? "!" : "neg", scalar(expr[0], isNot), isNot);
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

  [[noreturn]] void refuse(const Expr &expr) {
    g.fail(expr.position, "a launch cannot evaluate this; @grid and @require may use integer and "
                          "bool parameters, constants, 'len' and 'aligned'");
  }

  Term binary(const Expr &expr) {
    bool allowsBools = expr.op == Operator::Eq || expr.op == Operator::Ne ||
                       (expr.op >= Operator::And && expr.op <= Operator::Xor);
    Term left = allowsBools ? translate(expr[0]) : scalar(expr[0], isLogical(expr.op));
    if (left.element)
      refuse(expr[0]);
    Term right = scalar(expr[1], left.isBool);
    return combine(expr, spellingOf(expr.op), {left, right}, left.isBool || isComparison(expr.op));
  }

  Term name(const Expr &expr) {
    if (auto local = locals.find(expr.name); local != locals.end())
      return local->second;
    std::int64_t index = parameters.lookup(expr.name);
    Type type = g.emit(expr).type;
    if (type->isBuffer())
      return {.expr = {"len", index}, .element = type->element};
    if (!type->isScalar() || type->isFloat())
      refuse(expr);
    return {{"param", index}, type->isBool()};
  }

  Term buffer(const Expr &expr) {
    Term term = translate(expr);
    if (!term.element)
      g.fail(expr.position, "expected a buffer");
    return term;
  }

  Term call(const Expr &expr) {
    size_t count = expr.operands.size() - 1;
    bool isShadowed = !g.unit.lookup(expr.name, g.frame->file).empty();
    if (expr.name == "aligned" && count == 2 && !isShadowed) {
      Term subject = buffer(expr[1]);
      std::int64_t bytes =
          g.requireInteger(g.evaluateConstant(expr[2]), "an alignment", 1, 1 << 30);
      if (subject.expr.op != "len")
        refuse(expr[1]);
      if (!llvm::isPowerOf2_64(bytes))
        g.fail(expr[2].position, "an alignment must be a power of two");
      Term term = combine(expr, "aligned", integer(bytes), /*isBool=*/true);
      term.expr.value = subject.expr.value;
      return term;
    }

    Operand callee = g.evaluateConstant(expr[0]);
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
    if (function.name == "len" && count == 1) {
      Term term = buffer(expr[1]);
      term.element = nullptr;
      return term;
    }
    if (function.name == "view" && count == 1 && function.generics.size() == 1) {
      Term whole = buffer(expr[1]);
      Type element = g.requireDataType(function.generics.front());
      Term bits = combine(expr, "*", {whole, integer(std::int64_t(whole.element->bits))});
      Term term = combine(expr, "/", {bits, integer(std::int64_t(element->bits))});
      term.element = element;
      return term;
    }
    if ((function.name == "min" || function.name == "max") && count == 2)
      return combine(expr, function.name, {scalar(expr[1], false), scalar(expr[2], false)});
    if (function.name != "select" || count != 3)
      refuse(expr);
    Term condition = scalar(expr[1], true);
    bool isBool = translate(expr[2]).isBool;
    return combine(expr, "select", {condition, scalar(expr[2], isBool), scalar(expr[3], isBool)},
                   isBool);
  }

  /// Substitutes into a function that is only `let`s and a `return`.
  Term expand(const Expr &expr, const Decl &decl) {
    bool isFormula = !decl.body.empty() && decl.body.back()->kind == Stmt::Kind::Return &&
                     decl.body.back()->value &&
                     llvm::all_of(decl.body.drop_back(),
                                  [](const Stmt *stmt) { return stmt->kind == Stmt::Kind::Let; });
    if (!isFormula || !decl.generics.empty())
      g.fail(expr.position,
             "a launch can call only a function that is not generic, and has nothing "
             "but 'let's and a 'return'");
    if (decl.parameters.size() != expr.operands.size() - 1)
      g.fail(expr.position,
             "'" + decl.name + "' takes " + countOf(decl.parameters.size(), "argument"));
    llvm::DenseMap<StringRef, Term> arguments;
    for (auto [parameter, argument] : llvm::zip(decl.parameters, expr.operands.drop_front()))
      arguments[parameter.name] = translate(*argument);

    g.moveTo(expr.position);
    Generator::Activation activation(g, decl, /*isInlined=*/true);
    llvm::SaveAndRestore hidden(parameters, llvm::DenseMap<StringRef, unsigned>());
    llvm::SaveAndRestore inner(locals, std::move(arguments));
    for (const Stmt *let : decl.body.drop_back()) {
      Term value = translate(*let->value);
      locals[let->name] = std::move(value);
    }
    return translate(*decl.body.back()->value);
  }

  Generator &g;
  llvm::DenseMap<StringRef, unsigned> parameters;
  /// Those of the recipe, or of the function that is being expanded.
  LaunchLocals locals;
};

} // namespace

LaunchExpr translateLaunchExpr(Generator &generator, const Expr &expr, bool isCondition) {
  return Translator(generator).scalar(expr, isCondition).expr;
}

LaunchTerm translateLaunchTerm(Generator &generator, const Expr &expr, const LaunchLocals &locals) {
  return Translator(generator, locals).any(expr);
}

} // namespace kernelc::frontend
