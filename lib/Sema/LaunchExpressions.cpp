#include "LaunchExpressions.h"

#include "Builtins.h"
#include "Constants.h"
#include "Conversions.h"
#include "Enums.h"
#include "Expressions.h"
#include "LaunchViews.h"
#include "Operators.h"
#include "Pitfalls.h"
#include "Places.h"

namespace kernelc::sema {

using Kind = Operand::Kind;

static bool isInteger(Type type) { return type->isScalar() && type->isInteger(); }

bool isLaunchInteger(const Operand &operand) {
  return operand.isLiteral() ? !operand.literal->isFloat
                             : operand.hasType() && isInteger(operand.type);
}

static bool isBool(const Operand &operand) {
  return operand.hasType() && operand.type->isScalar() && operand.type->isBool();
}

/// The type that arithmetic on integers carries: the widest, and of those an unsigned one.
static Type commonInteger(Context &c, ArrayRef<Operand> operands) {
  Type common = c.types.number(Scalar::I32);
  auto rank = [](Type type) { return std::pair(type->laneBits(), !type->isSigned()); };
  for (const Operand &operand : operands)
    if (operand.hasType() && rank(operand.type) > rank(common))
      common = operand.type;
  return common;
}

static std::string describe(const Operand &operand) {
  if (operand.isView())
    return operand.isTensor() ? "a tensor; its sizes are 'shape(...)'"
                              : "a buffer; its length is 'len(...)'";
  return isBool(operand) ? "a bool" : isLaunchInteger(operand) ? "an integer" : operand.describe();
}

Formula LaunchTranslator::integer(const Operand &operand) {
  if (!isLaunchInteger(operand))
    c.fail(operand.range, "expected an integer, found " + describe(operand));
  return values.formulaOf(operand);
}

Formula LaunchTranslator::condition(const Operand &operand) {
  if (!isBool(operand))
    c.fail(operand.range, "expected a bool, found " + describe(operand));
  return values.formulaOf(operand);
}

/// Arithmetic on integer constants is left to the launch, where it cannot wrap. But in
/// `scale * (N + 1)` the sum is a literal, which takes the type of `scale`.
Operand LaunchTranslator::typed(const Expr &syntax, const Operand &operand) {
  bool isUnfolded = isLaunchInteger(operand) && !operand.isConstant() && !varies(syntax);
  return isUnfolded ? evaluateConstant(c, syntax) : operand;
}

Operand LaunchTranslator::convertTo(const Expr &syntax, const Operand &operand, Type type,
                                    const Twine &target) {
  if (isInteger(type) && isLaunchInteger(operand))
    return values.bind(integer(operand), type).at(operand.range);
  return coerce(c, typed(syntax, operand), type, target).at(operand.range);
}

Local LaunchTranslator::named(const Operand &operand) {
  if (isLaunchInteger(operand) || isBool(operand))
    return {Local::Kind::Let, values.bind(values.formulaOf(operand), defaultType(c, operand))};
  Operand value = settle(c, operand);
  if (value.type->isScalar() && !value.isConstant())
    value = values.bind(values.formulaOf(value), value.type);
  return {Local::Kind::Let, value};
}

void LaunchTranslator::declare(const Stmt &stmt) {
  Operand value = translate(*stmt.value);
  if (stmt.type)
    value = convertTo(*stmt.value, value, evaluateType(c, *stmt.type),
                      stmt.parts.empty() ? "'" + stmt.name.str() + "'" : "the tuple");
  Local local = named(value);
  std::uint32_t slot = c.source.names().of(stmt).slot;
  if (stmt.parts.empty()) {
    (*c.frame)[slot] = local;
    return;
  }
  const Operand &tuple = local.operand;
  if (!tuple.type->isTuple || tuple.type->partCount() != stmt.parts.size())
    c.fail(stmt.value->range, "expected a tuple of " + countOf(stmt.parts.size(), "part") +
                                  ", found " + tuple.describe());
  for (size_t index = 0; index < stmt.parts.size(); ++index)
    (*c.frame)[slot + index] = named(read(c, partOf(c, tuple, index)));
}

/// Whether `call` is a `len` or a `shape` that its argument's type answers.
bool LaunchTranslator::isFixedSize(const Expr &call) {
  const Builtin *builtin = c.meaningOf(call[0]).builtin;
  const Local *local = builtin && call.operands.size() > 1 ? c.localOf(call[1]) : nullptr;
  if (!local || !local->operand.hasType())
    return false;
  Type type = local->operand.type;
  if (builtin->id == BuiltinId::Len)
    return type->isTensor() ? type->sizes.front() != 0 : type->element && !type->isView();
  if (builtin->id != BuiltinId::Shape || call.operands.size() != 3 || !type->isTensor())
    return false;
  return type->sizes[requireInteger(c, evaluateConstant(c, call[2]),
                                    "a dimension of " + quoted(type),
                                    {0, std::ssize(type->sizes) - 1})] != 0;
}

bool LaunchTranslator::varies(const Expr &expr) {
  SmallVector<const Expr *> pending{&expr};
  while (!pending.empty()) {
    const Expr *next = pending.pop_back_val();
    c.step();
    if (!next || (next->kind == Expr::Kind::Call && isFixedSize(*next)))
      continue;
    if (const Local *local = c.localOf(*next); local && local->kind != Local::Kind::Constant)
      return true;
    llvm::append_range(pending, next->operands);
  }
  return false;
}

Operand LaunchTranslator::translate(const Expr &expr) {
  auto nested = c.budget.nest(expr.range);
  llvm::SaveAndRestore here(c.here, expr.range);
  return read(c, translateByKind(expr).at(expr.range));
}

Operand LaunchTranslator::translateByKind(const Expr &expr) {
  if (expr.kind == Expr::Kind::Unary && expr.op != Operator::Complement)
    return unary(expr);
  if (expr.kind == Expr::Kind::Binary && !isComparison(expr.op) && !isLogical(expr.op))
    return binary(expr);
  if (!varies(expr))
    return evaluateConstant(c, expr);
  switch (expr.kind) {
  case Expr::Kind::Binary:
    return binary(expr);
  case Expr::Kind::Call:
    return call(expr);
  case Expr::Kind::Member:
    return checkMember(c, translate(expr[0]), expr);
  case Expr::Kind::If:
    return choice(expr.operands);
  case Expr::Kind::Index:
  case Expr::Kind::Slice:
  case Expr::Kind::Subscripts:
    return subscript(expr);
  default:
    return check(c, expr);
  }
}

Operand LaunchTranslator::unary(const Expr &expr) {
  Operand operand = translate(expr[0]);
  if (expr.op == Operator::Not && (isBool(operand) || isLaunchInteger(operand)))
    return values.bind(combine(c, LaunchOp::Not, condition(operand)), operand.type);
  if (isLaunchInteger(operand))
    return values.bind(combine(c, LaunchOp::Neg, integer(operand)), commonInteger(c, operand));
  return applyUnary(c, expr.op, operand);
}

Operand LaunchTranslator::binary(const Expr &expr) {
  Operand left = translate(expr[0]);
  Operand right = translate(expr[1]);
  bool allowsBools = expr.op == Operator::Eq || expr.op == Operator::Ne ||
                     (expr.op >= Operator::And && expr.op <= Operator::Xor);
  if (isLogical(expr.op) || (allowsBools && isBool(left) && isBool(right)))
    return values.bind(combine(c, launchOpOf(expr.op), {condition(left), condition(right)}),
                       c.types.boolean());
  if ((isLaunchInteger(left) && isLaunchInteger(right)) || left.isView() || right.isView())
    return values.bind(combine(c, launchOpOf(expr.op), {integer(left), integer(right)}),
                       isComparison(expr.op) ? c.types.boolean()
                       : isShift(expr.op)    ? commonInteger(c, left)
                                             : commonInteger(c, {left, right}));
  return applyBinary(c, expr.op, typed(expr[0], left), typed(expr[1], right));
}

/// `parts` are a condition and the two values.
Operand LaunchTranslator::choice(ArrayRef<const Expr *> parts) {
  Operand test = translate(*parts[0]);
  Operand first = translate(*parts[1]);
  Operand second = translate(*parts[2]);
  bool areIntegers = isLaunchInteger(first) && isLaunchInteger(second);
  // A choice of two literals is a literal, which may yet become a float.
  if (isBool(test) && areIntegers && !(first.isLiteral() && second.isLiteral()))
    return values.bind(
        combine(c, LaunchOp::Select, {condition(test), integer(first), integer(second)}),
        commonInteger(c, {first, second}));
  if (first.isView() || second.isView())
    c.fail(c.here, "a launch cannot choose between views; put each step under an 'if'");
  return applySelect(c, test, typed(*parts[1], first), typed(*parts[2], second));
}

std::optional<Formula> LaunchTranslator::bound(const Expr *syntax) {
  if (!syntax)
    return std::nullopt;
  Operand operand = translate(*syntax);
  if (syntax->kind == Expr::Kind::Unary)
    refuseNegativeIndex(c, *syntax, typed(*syntax, operand));
  return integer(operand);
}

Operand LaunchTranslator::subscript(const Expr &expr) {
  Operand base = translate(expr[0]);
  if (!base.isView() && expr.kind == Expr::Kind::Index) {
    Operand index = typed(expr[1], translate(expr[1]));
    refuseNegativeIndex(c, expr[1], index);
    return indexInto(c, base, index);
  }
  LaunchView view = values.viewOf(base);
  ArrayRef<const Expr *> subscripts = expr.operands.drop_front();
  size_t rank = view.sizes.size();
  if (size_t count = expr.kind == Expr::Kind::Slice ? 1 : subscripts.size(); count != rank)
    c.fail(expr.range,
           base.describe() + " has " + countOf(rank, "dimension") + ", and so takes " +
               countOf(rank, "subscript") + ", not " + Twine(count) +
               (count < rank ? "; '..' keeps a whole dimension, as in 'x[r, ..]'" : ""));
  auto slice = [&](unsigned dimension, ArrayRef<const Expr *> bounds) {
    std::optional<Formula> begin = bound(bounds[0]);
    return sliceView(c, view, dimension, begin, bound(bounds[1]));
  };
  if (expr.kind == Expr::Kind::Slice)
    return values.bind(slice(0, subscripts));

  // From the last, so that the other dimensions keep their numbers.
  for (size_t dimension = rank; dimension-- > 0;) {
    const Expr *syntax = subscripts[dimension];
    if (syntax->kind == Expr::Kind::Range)
      view = slice(dimension, syntax->operands);
    else if (view.sizes.size() == 1)
      refuseElementAtLaunch(c, expr.range);
    else if (std::optional<Formula> index = bound(syntax))
      view = indexView(c, view, dimension, *index);
  }
  return values.bind(std::move(view));
}

Operand LaunchTranslator::call(const Expr &expr) {
  Operand callee = evaluateConstant(c, expr[0]);
  if (callee.is(Kind::Type) && callee.type->isScalar() && expr.operands.size() == 2) {
    Operand operand = translate(expr[1]);
    if (callee.type->isInteger() && isEnum(operand))
      operand = numberOf(c, operand);
    if (callee.type->isInteger() && (isLaunchInteger(operand) || isBool(operand)))
      return values.bind(values.formulaOf(operand), callee.type);
    return convert(c, operand, callee.type);
  }
  if (!callee.is(Kind::Function))
    return check(c, expr);
  const Function &function = *callee.function;
  if (function.wrapped)
    refuseAtLaunch(c, expr.range);
  return function.decl ? expand(expr, *function.decl) : callBuiltin(expr, function);
}

Operand LaunchTranslator::callBuiltin(const Expr &expr, const Function &function) {
  const Builtin &builtin = *function.builtin;
  ArrayRef<const Expr *> syntax = expr.operands.drop_front();
  auto isWithin = [](size_t count, Builtin::Count allowed) {
    return count >= allowed.least && count <= allowed.most;
  };
  // That reports the wrong number.
  if (!isWithin(syntax.size(), builtin.arguments) ||
      !isWithin(function.generics.size(), builtin.generics))
    return check(c, expr);
  if (std::optional<Operand> result = callOnView(expr, function))
    return *result;
  if (builtin.id == BuiltinId::Select)
    return choice(syntax);
  if (builtin.needsSyntax())
    refuseAtLaunch(c, expr.range);

  Operands arguments;
  for (const Expr *argument : syntax)
    arguments.push_back(translate(*argument));
  auto apply = [&] {
    return builtin.check(
        c, {builtin.id, function.name, expr.range, function.generics, arguments, &expr});
  };
  using enum BuiltinId;
  if (llvm::all_of(arguments, isLaunchInteger) &&
      llvm::is_contained({Min, Max, Clamp, Abs, Sign, CeilDiv}, builtin.id)) {
    // Any integer may be negative here, whatever type it carries.
    Type type = commonInteger(c, arguments);
    for (Operand &argument : arguments)
      argument = values.bind(integer(argument), c.types.number(Scalar::I64));
    return values.bind(values.formulaOf(apply()), type);
  }
  for (auto [argument, written] : llvm::zip(arguments, syntax))
    argument = typed(*written, argument);
  return apply();
}

std::optional<Operand> LaunchTranslator::callOnView(const Expr &expr, const Function &function) {
  using enum BuiltinId;
  BuiltinId id = function.builtin->id;
  if (!llvm::is_contained({Len, Shape, RowLength, Aligned, Transposed, View}, id))
    return std::nullopt;
  Operand subject = translate(expr[1]);
  if (id == Len && subject.hasType() && !subject.isView() && subject.type->element)
    return c.constant(c.types.u32(), subject.type->count);
  const LaunchView &view = values.viewOf(subject);
  auto size = [&](const Formula &formula) { return values.bind(formula, c.types.u32()); };
  auto require = [&](bool holds, const Twine &wanted) {
    if (!holds)
      c.fail(subject.range,
             "'" + function.name + "' needs " + wanted + ", not " + subject.describe());
  };
  // These ask how the host gave a buffer, which a launch knows only of a whole one.
  auto number = [&] {
    if (!view.argument || view.argument->expr.op != LaunchOp::Param)
      c.fail(subject.range,
             "'" + function.name + "' needs a parameter or a scratch buffer, not a view of one");
    return view.argument->expr.value;
  };

  switch (id) {
  case Len:
    if (view.sizes.size() > 1)
      c.fail(expr.range,
             subject.describe() + " has no one length; its sizes are 'shape(x, 0)' and so on");
    return size(view.sizes.front());
  case Shape:
    require(subject.isTensor(), "a tensor");
    return size(view.sizes[requireInteger(c, evaluateConstant(c, expr[2]),
                                          "a dimension of " + quoted(view.type),
                                          {0, std::ssize(view.sizes) - 1})]);
  case RowLength:
    return size(subject.isTensor() ? view.sizes.back() : Formula{{LaunchOp::RowLength, number()}});
  case Aligned: {
    std::int64_t bytes =
        requireInteger(c, evaluateConstant(c, expr[2]), "an alignment", {1, 1 << 30});
    if (!llvm::isPowerOf2_64(bytes))
      c.fail(expr[2].range, "an alignment must be a power of two");
    Formula test = combine(c, LaunchOp::Aligned, integerFormula(bytes));
    test.expr.value = number();
    return values.bind(test, c.types.boolean());
  }
  case Transposed:
    require(view.sizes.size() > 1, "a tensor of two dimensions or more");
    return values.bind(transposeView(c, view));
  default:
    require(!subject.isTensor(), "a buffer");
    return values.bind(reinterpretView(c, view, requireDataType(c, function.generics.front())));
  }
}

/// Substitutes into a function that is only `let`s and a `return`.
Operand LaunchTranslator::expand(const Expr &expr, const Decl &decl) {
  bool isFormula = !decl.body.empty() && decl.body.back()->kind == Stmt::Kind::Return &&
                   decl.body.back()->value && decl.type &&
                   llvm::all_of(decl.body.drop_back(),
                                [](const Stmt *stmt) { return stmt->kind == Stmt::Kind::Let; });
  if (!isFormula || !decl.generics.empty())
    c.fail(expr.range, "a launch can call only a function that is not generic, and has nothing "
                       "but 'let's and a 'return'");
  if (decl.parameters.size() != expr.operands.size() - 1)
    c.fail(expr.range, "'" + decl.name + "' takes " + countOf(decl.parameters.size(), "argument"));

  auto depth = c.budget.call(expr.range);
  Frame frame{.decl = &decl, .caller = c.frame, .calls = {&c.frame->calls, expr.range}};
  auto typeOf = [&](const Expr &syntax) {
    Context::Entry inFunction(c, frame);
    return evaluateType(c, syntax);
  };
  for (auto [slot, parameter] : llvm::enumerate(decl.parameters)) {
    const Expr &syntax = expr[slot + 1];
    Operand argument = convertTo(syntax, translate(syntax), typeOf(*parameter.type),
                                 "parameter '" + parameter.name + "' of '" + decl.name + "'");
    if (argument.isView()) {
      LaunchView view = values.viewOf(argument);
      view.type = argument.type;
      for (auto [size, name] : llvm::zip(view.sizes, parameter.type->operands))
        if (const Meaning &meaning = c.meaningOf(*name);
            meaning.kind == Meaning::Kind::Dimension &&
            frame[meaning.slot].kind == Local::Kind::Failed)
          frame[meaning.slot] = {Local::Kind::Let, values.bind(size, c.types.u32())};
      argument = values.bind(std::move(view));
    }
    frame[slot] = named(argument);
  }

  Type type = typeOf(*decl.type);
  Context::Entry inFunction(c, frame);
  for (const Stmt *let : decl.body.drop_back())
    declare(*let);
  const Expr &result = *decl.body.back()->value;
  return convertTo(result, translate(result), type, "the result");
}

LaunchExpr translateLaunchExpr(Context &c, const Expr &expr, bool isCondition) {
  LaunchTranslator translator(c);
  return (isCondition ? translator.condition(expr) : translator.integer(expr)).expr;
}

} // namespace kernelc::sema
