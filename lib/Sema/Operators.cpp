#include "Operators.h"

#include "Conversions.h"
#include "Enums.h"
#include "Literals.h"
#include "Mats.h"

namespace kernelc::sema {

static std::string nameOf(Operator op) { return "'" + spellingOf(op).str() + "'"; }

static Operand applyIn(Context &c, Type type, ArrayRef<Operand> operands, const Lanewise &compute) {
  SmallVector<const Node *, 3> inputs;
  for (const Operand &operand : operands)
    inputs.push_back(asOperandOf(c, operand, type));
  return compute(type, inputs);
}

Operand applyLanewise(Context &c, ArrayRef<Operand> operands, unsigned accepts, StringRef user,
                      const Lanewise &compute) {
  auto refuse = [&](const Operand &operand) {
    StringRef wanted = (accepts & Numbers) == Numbers ? "integers or floats"
                       : accepts == Floats            ? "floats"
                       : accepts == Integers          ? "integers"
                       : accepts == Bools             ? "bools"
                                                      : "integers or bools";
    c.fail(operand.range, user + " needs " + wanted + ", not " + operand.describe());
  };

  Type type = commonType(c, operands, user);
  if (!type) {
    for (const Operand &operand : operands)
      if ((accepts & (operand.literal->isFloat ? Floats : Numbers)) == 0)
        refuse(operand);
    return derivedLiteral(c, operands,
                          {.isFloat = (accepts & Integers) == 0,
                           .evaluate = [&c, inputs = Operands(operands), compute](Type wanted) {
                             return applyIn(c, wanted, inputs, compute);
                           }});
  }
  auto convertsToF32 = [](const Operand &operand) {
    return operand.isLiteral() || isLossless(operand.type->scalar, Scalar::F32);
  };
  if (accepts == Floats && type->isInteger() && llvm::all_of(operands, convertsToF32))
    type = c.types.withLane(type, Scalar::F32);
  if ((accepts & (type->isBool() ? Bools : type->isFloat() ? Floats : Integers)) == 0)
    refuse(*llvm::find_if(operands, [&](const Operand &operand) {
      return operand.isLiteral() ? operand.literal->isFloat
                                 : operand.type->isFloat() == type->isFloat();
    }));
  Operand result = applyIn(c, type, operands, compute);
  result.hasLostDigits = result.isConstant() && result.type->scalar == Scalar::F32 &&
                         llvm::any_of(operands, std::mem_fn(&Operand::hasLostDigits));
  return result;
}

Operand applyUnary(Context &c, Operator op, const Operand &operand) {
  if (op == Operator::Negate && operand.isLiteral() && operand.literal->isPlain) {
    const Literal &literal = *operand.literal;
    return literal.isFloat ? floatLiteral(c, {.asF32 = -literal.asF32, .asF64 = -literal.asF64})
                           : integerLiteral(c, -literal.lowest);
  }
  if (op == Operator::Negate && isMat(operand))
    return negateMat(c, operand);
  Type type = defaultType(c, operand);
  if (op == Operator::Not && type && type->isInteger())
    c.fail(c.here, "'!' needs a bool, not " + operand.describe() + "; the complement is '~'");
  unsigned accepts = op == Operator::Negate ? Numbers : op == Operator::Not ? Bools : Integers;
  return applyLanewise(c, operand, accepts, nameOf(op),
                       [&c, op](Type lanes, ArrayRef<const Node *> inputs) {
                         return c.add({Node::Kind::Unary, lanes, inputs, op});
                       });
}

/// The count has any integer type, and takes no part in deciding the result's.
static Operand applyShift(Context &c, Operator op, const Operand &left, const Operand &right) {
  for (const Operand *operand : {&left, &right})
    if (Type type = defaultType(c, *operand); !type || !type->isInteger())
      c.fail(operand->range, nameOf(op) + " needs integers, not " + operand->describe());
  Operand count =
      right.isLiteral() ? settleInteger(c, right, "a count", /*saturates=*/false) : right;
  auto shift = [&c, op, left, count](Type type) {
    const Node *amount = convert(c, count, type).node;
    return c.add({Node::Kind::Binary, type, {asOperandOf(c, left, type), amount}, op});
  };
  if (left.isLiteral() && count.type->isScalar()) {
    Operand shifted = derivedLiteral(c, left, {.evaluate = shift});
    shifted.literal->dependOn(count);
    return shifted;
  }
  Type type = left.isLiteral() ? count.type : promoted(c, left.type);
  return shift(type->isScalar() ? c.types.withLane(count.type, type->scalar) : type);
}

Operand applyBinary(Context &c, Operator op, const Operand &left, const Operand &right) {
  bool isEquality = op == Operator::Eq || op == Operator::Ne;
  if (isEquality && left.is(Operand::Kind::Type) && right.is(Operand::Kind::Type))
    return c.boolean((left.type == right.type) == (op == Operator::Eq));
  if (isEnum(left) || isEnum(right))
    return compareEnums(c, op, left, right);
  if (isMat(left) || isMat(right))
    return applyToMats(c, op, left, right);
  if (isShift(op))
    return applyShift(c, op, left, right);
  if (isComparison(op) && left.isLiteral() && right.isLiteral())
    return inRoomyType(c, *derivedLiteral(c, {left, right}, {}).literal, [&](Type type) {
      return applyBinary(c, op, materialize(c, left, type), right);
    });
  bool isBitwise = op == Operator::And || op == Operator::Or || op == Operator::Xor;
  unsigned accepts = isBitwise ? Integers | Bools : isEquality ? Numbers | Bools : Numbers;
  return applyLanewise(
      c, {left, right}, accepts, nameOf(op), [&c, op](Type type, ArrayRef<const Node *> inputs) {
        Type result = isComparison(op) ? c.types.withLane(type, Scalar::Bool) : type;
        return c.add({Node::Kind::Binary, result, inputs, op});
      });
}

Type typeOfEither(Context &c, const Operand &one, const Operand &other, const Twine &user) {
  Type type = one.hasType() ? one.type : other.hasType() ? other.type : defaultType(c, one);
  if (isMat(one) && isMat(other) && one.type != other.type)
    return promoted(c, one.type->element->laneBits() < other.type->element->laneBits() ? other.type
                                                                                       : type);
  if (type && (type->isAggregate() || type->isEnum()))
    return type;
  Type common = commonType(c, {one, other}, user);
  bool keepsType = one.hasType() && other.hasType() && one.type->scalar == other.type->scalar;
  return keepsType ? c.types.withLane(common, type->scalar) : common;
}

Operand applySelect(Context &c, const Operand &condition, const Operand &ifTrue,
                    const Operand &ifFalse) {
  if (!condition.isNumber() || !condition.type->isBool())
    c.fail(condition.range, "'select' needs a bool first, not " + condition.describe());
  auto choose = [&c, test = condition.node, ifTrue, ifFalse](Type type) {
    return c.add({Node::Kind::Select,
                  type,
                  {test, asOperandOf(c, ifTrue, type), asOperandOf(c, ifFalse, type)}});
  };

  Type type = nullptr;
  if (ifTrue.isLiteral() && ifFalse.isLiteral()) {
    Operand literal = derivedLiteral(c, {ifTrue, ifFalse}, {.evaluate = choose});
    literal.literal->dependOn(condition);
    if (condition.type->isScalar())
      return literal;
    type = defaultType(c, literal);
  } else {
    type = typeOfEither(c, ifTrue, ifFalse, "'select'");
  }
  if (!type->isNumber() && condition.type->isVector())
    c.fail(ifTrue.range, "'select' needs scalars or vectors, not " + ifTrue.describe());
  if (!type->isNumber())
    return c.add({Node::Kind::Select,
                  type,
                  {condition.node, coerce(c, ifTrue, type, "'select'").node,
                   coerce(c, ifFalse, type, "'select'").node}});
  if (condition.type->isVector() && type->isVector() && condition.type->count != type->count)
    c.fail(condition.range, "'select' cannot mix " + quoted(condition.type) + " and " +
                                quoted(type) + ", which have different numbers of lanes");
  return choose(c.types.number(type->scalar, std::max(type->count, condition.type->count)));
}

} // namespace kernelc::sema
