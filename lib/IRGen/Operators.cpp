// The unary and binary operators, and `select`.

#include "Generator.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;
using kc::MathKind;
using mlir::arith::CmpIPredicate;

static bool isLiteral(const Operand &operand) { return operand.is(Kind::Literal); }

static std::string nameOf(Operator op) { return "'" + spellingOf(op).str() + "'"; }

/// The IR has no 4-bit arithmetic, so such lanes are computed as bytes and then wrapped.
static Value computeLanes(Generator &g, Type type, ArrayRef<Value> inputs,
                          const Lanewise &compute) {
  if (type->laneBits() != 4)
    return compute(type, inputs);
  Type bytes = g.types.integer(8, type->isSigned(), type->count);
  Value result = compute(bytes, llvm::map_to_vector(inputs, [&](Value input) {
                           return g.builder.resize(input, bytes->ir, type->isSigned());
                         }));
  return laneBits(result.getType()) == 1 ? result : g.builder.resize(result, type->ir);
}

Operand Generator::applyLanewise(ArrayRef<Operand> operands, unsigned accepts, StringRef user,
                                 const Lanewise &compute) {
  auto apply = [this](ArrayRef<Operand> inputs, Type type, const Lanewise &function) {
    Values values;
    for (const Operand &input : inputs)
      values.push_back(ssa(isLiteral(input) ? materialize(input, type) : convert(input, type)));
    return computeLanes(*this, type, values, function);
  };
  auto refuse = [&](const Operand &operand) {
    StringRef wanted = (accepts & Numbers) == Numbers ? "integers or floats"
                       : accepts == Floats            ? "floats"
                       : accepts == Integers          ? "integers"
                       : accepts == Bools             ? "bools"
                                                      : "integers or bools";
    fail(operand.position, user + " needs " + wanted + ", not " + operand.describe());
  };

  Type type = commonType(operands, user);
  if (!type) {
    for (const Operand &operand : operands)
      if ((accepts & (operand.literal->isFloat ? Floats : Numbers)) == 0)
        refuse(operand);
    return derivedLiteral(operands, (accepts & Integers) == 0, /*isConstant=*/true,
                          [apply, inputs = Operands(operands), compute](Type wanted) {
                            return apply(inputs, wanted, compute);
                          });
  }
  auto convertsToF32 = [](const Operand &operand) {
    return isLiteral(operand) || isLossless(operand.type->scalar, Scalar::F32);
  };
  if (accepts == Floats && type->isInteger() && llvm::all_of(operands, convertsToF32))
    type = types.withLane(type, Scalar::F32);
  if ((accepts & (type->isBool() ? Bools : type->isFloat() ? Floats : Integers)) == 0)
    refuse(*llvm::find_if(operands, [&](const Operand &operand) {
      return isLiteral(operand) ? operand.literal->isFloat
                                : operand.type->isFloat() == type->isFloat();
    }));
  Value result = apply(operands, type, compute);
  Operand value =
      number(result.getType() == type->ir ? type : types.withLane(type, Scalar::Bool), result);
  value.hasLostDigits = value.constant && value.type->scalar == Scalar::F32 &&
                        llvm::any_of(operands, std::mem_fn(&Operand::hasLostDigits));
  return value;
}

Value Generator::negation(Value condition) {
  if (auto compare = condition.getDefiningOp<mlir::arith::CmpIOp>())
    return builder.compare(mlir::arith::invertPredicate(compare.getPredicate()), compare.getLhs(),
                           compare.getRhs());
  return builder.bitNot(condition);
}

static Value floatArithmetic(Generator &g, Operator op, Value a, Value b) {
  if (op == Operator::Gt || op == Operator::Ge)
    return g.math(op == Operator::Gt ? MathKind::lt : MathKind::le, {b, a});
  static constexpr std::pair<Operator, MathKind> kKinds[] = {
      {Operator::Add, MathKind::add}, {Operator::Sub, MathKind::sub},
      {Operator::Mul, MathKind::mul}, {Operator::Div, MathKind::div},
      {Operator::Rem, MathKind::rem}, {Operator::Eq, MathKind::eq},
      {Operator::Ne, MathKind::ne},   {Operator::Lt, MathKind::lt},
      {Operator::Le, MathKind::le}};
  return g.math(llvm::find_if(kKinds, [&](auto row) { return row.first == op; })->second, {a, b});
}

Value Generator::arithmetic(Operator op, Type type, Value a, Value b) {
  if (type->isFloat())
    return floatArithmetic(*this, op, a, b);
  auto bySign = [&](auto ifSigned, auto ifUnsigned) {
    return type->isSigned() ? ifSigned : ifUnsigned;
  };
  switch (op) {
  case Operator::Add:
    return builder.add(a, b);
  case Operator::Sub:
    return builder.sub(a, b);
  case Operator::Mul:
    return builder.mul(a, b);
  case Operator::Div:
    return math(bySign(MathKind::div_s, MathKind::div_u), {a, b});
  case Operator::Rem:
    return math(bySign(MathKind::rem_s, MathKind::rem_u), {a, b});
  case Operator::Shl:
    return math(MathKind::shl, {a, b});
  case Operator::Shr:
    return math(bySign(MathKind::shr_s, MathKind::shr_u), {a, b});
  case Operator::And:
    return builder.bitAnd(a, b);
  case Operator::Or:
    return builder.bitOr(a, b);
  case Operator::Xor:
    return builder.bitXor(a, b);
  case Operator::Eq:
    return type->isBool() ? negation(builder.bitXor(a, b)) : builder.eq(a, b);
  case Operator::Ne:
    return type->isBool() ? builder.bitXor(a, b) : builder.ne(a, b);
  case Operator::Lt:
    return builder.compare(bySign(CmpIPredicate::slt, CmpIPredicate::ult), a, b);
  case Operator::Le:
    return builder.compare(bySign(CmpIPredicate::sle, CmpIPredicate::ule), a, b);
  case Operator::Gt:
    return builder.compare(bySign(CmpIPredicate::sgt, CmpIPredicate::ugt), a, b);
  case Operator::Ge:
    return builder.compare(bySign(CmpIPredicate::sge, CmpIPredicate::uge), a, b);
  default:
    llvm_unreachable("not a binary operator on values");
  }
}

Operand Generator::emitUnary(Operator op, const Operand &operand) {
  if (op == Operator::Negate && isLiteral(operand) && operand.literal->isPlain) {
    const Literal &literal = *operand.literal;
    return literal.isFloat ? floatLiteral(-literal.asF32, -literal.asF64)
                           : integerLiteral(-literal.lowest);
  }
  Type type = defaultType(operand);
  if (op == Operator::Not && type && type->isInteger())
    fail(here, "'!' needs a bool, not " + operand.describe() + "; the complement is '~'");
  unsigned accepts = op == Operator::Negate ? Numbers : op == Operator::Not ? Bools : Integers;
  return applyLanewise(
      operand, accepts, nameOf(op), [this, op](Type lanes, ArrayRef<Value> inputs) {
        if (op != Operator::Negate)
          return negation(inputs[0]);
        return lanes->isFloat() ? math(MathKind::neg, inputs)
                                : builder.sub(builder.like(inputs[0], 0), inputs[0]);
      });
}

/// The count has any integer type, and takes no part in deciding the result's.
static Operand emitShift(Generator &g, Operator op, const Operand &left, const Operand &right) {
  for (const Operand *operand : {&left, &right})
    if (Type type = g.defaultType(*operand); !type || !type->isInteger())
      g.fail(operand->position, nameOf(op) + " needs integers, not " + operand->describe());
  Operand count = isLiteral(right) ? g.settleInteger(right, "a count") : right;
  auto shift = [&g, op, left, count](Type type) {
    Value amount = g.ssa(g.convert(count, type));
    if (type->laneBits() == 4)
      amount = g.builder.resize(
          g.builder.bitAnd(g.builder.resize(amount, g.builder.getI8Type()),
                           g.builder.constant(withLaneType(type->ir, g.builder.getI8Type()), 3)),
          type->ir);
    Value value = g.ssa(isLiteral(left) ? g.materialize(left, type) : g.convert(left, type));
    return computeLanes(g, type, {value, amount}, [&](Type lanes, ArrayRef<Value> inputs) {
      return g.arithmetic(op, lanes, inputs[0], inputs[1]);
    });
  };
  if (isLiteral(left) && count.type->isScalar())
    return g.derivedLiteral(left, /*isFloat=*/false, count.isConstant(), shift);
  Type type = isLiteral(left) ? count.type : g.promoted(left.type);
  if (type->isScalar())
    type = g.types.withLane(count.type, type->scalar);
  return g.number(type, shift(type));
}

Operand Generator::emitBinary(Operator op, const Operand &left, const Operand &right) {
  bool isEquality = op == Operator::Eq || op == Operator::Ne;
  if (isEquality && left.is(Kind::Type) && right.is(Kind::Type))
    return boolean((left.type == right.type) == (op == Operator::Eq));
  if (isShift(op))
    return emitShift(*this, op, left, right);
  if (isComparison(op) && isLiteral(left) && isLiteral(right)) {
    Type type = roomyType(*derivedLiteral({left, right}, false, true, nullptr).literal);
    return emitBinary(op, materialize(left, type), right);
  }
  bool isBitwise = op == Operator::And || op == Operator::Or || op == Operator::Xor;
  unsigned accepts = isBitwise ? Integers | Bools : isEquality ? Numbers | Bools : Numbers;
  return applyLanewise(
      {left, right}, accepts, nameOf(op),
      [this, op](Type type, ArrayRef<Value> in) { return arithmetic(op, type, in[0], in[1]); });
}

Operand Generator::emitSelect(const Operand &condition, const Operand &ifTrue,
                              const Operand &ifFalse) {
  if (!condition.is(Kind::Number) || !condition.type->isBool())
    fail(condition.position, "'select' needs a bool first, not " + condition.describe());
  auto choose = [this, condition](const Operand &a, const Operand &b, Type type) {
    auto lanes = [&](const Operand &operand) {
      return ssa(isLiteral(operand) ? materialize(operand, type) : convert(operand, type));
    };
    Value first = lanes(a);
    Value second = lanes(b);
    return builder.select(builder.splat(ssa(condition), type->count), first, second);
  };

  Type type = ifTrue.hasType()    ? ifTrue.type
              : ifFalse.hasType() ? ifFalse.type
                                  : defaultType(ifTrue);
  if (type && type->isAggregate() && condition.type->isScalar()) {
    if (type->leaves > 64 && routine.kind != Routine::Kind::Constant) {
      Operand a = coerce(ifTrue, type, "'select'"), b = coerce(ifFalse, type, "'select'");
      if (std::optional<bool> known = condition.truth())
        return hold(*known ? a : b);
      // A `select` for each element of a long array would take the code generators minutes.
      Operand copy = allocate(type, kc::Space::local, {});
      builder.ifThen(condition.value, [&] { store(copy, a); });
      builder.ifThen(negation(condition.value), [&] { store(copy, b); });
      return place(type, {.address = copy.place->address, .isStable = true});
    }
    Operand first = explode(coerce(ifTrue, type, "'select'"));
    Operand second = explode(coerce(ifFalse, type, "'select'"));
    std::vector<Operand> parts;
    for (auto [a, b] : llvm::zip(first.list->parts, second.list->parts))
      parts.push_back(emitSelect(condition, a, b));
    return list(type, std::move(parts));
  }
  if (isLiteral(ifTrue) && isLiteral(ifFalse)) {
    Operand literal = derivedLiteral({ifTrue, ifFalse}, /*isFloat=*/false, condition.isConstant(),
                                     [=](Type wanted) { return choose(ifTrue, ifFalse, wanted); });
    if (condition.type->isScalar())
      return literal;
    type = defaultType(literal);
  } else {
    Type common = commonType({ifTrue, ifFalse}, "'select'");
    bool keepsType =
        ifTrue.hasType() && ifFalse.hasType() && ifTrue.type->scalar == ifFalse.type->scalar;
    type = keepsType ? types.withLane(common, type->scalar) : common;
  }
  if (condition.type->isVector() && type->isVector() && condition.type->count != type->count)
    fail(condition.position, "'select' cannot mix " + quoted(condition.type) + " and " +
                                 quoted(type) + ", which have different numbers of lanes");
  type = types.number(type->scalar, std::max(type->count, condition.type->count));
  return number(type, choose(ifTrue, ifFalse, type));
}

} // namespace kernelc::frontend
