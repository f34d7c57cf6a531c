// Promotion, the implicit conversions, and casts.

#include "Pitfalls.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;

Type Generator::promoted(Type type) {
  // A routine of the prelude stands for one lane of a vector, so it works at the lane's width.
  return unit.isLibrary && type->isInteger() ? type : types.compute(type);
}

static Type innermost(Type type) { return type->isArray() ? innermost(type->element) : type; }

Type Generator::defaultType(const Operand &operand) {
  if (operand.hasType())
    return operand.type;
  if (operand.is(Kind::Literal))
    return types.number(operand.literal->isFloat ? Scalar::F32 : Scalar::I32);
  if (!operand.is(Kind::List))
    return nullptr;

  // As in `select`, elements of one type keep it, and others meet as operands do.
  ArrayRef<Operand> parts = operand.list->parts;
  step(parts.size());
  const Operand *typed = llvm::find_if(parts, [](const Operand &part) { return part.hasType(); });
  Type element = typed != parts.end() ? typed->type : nullptr;
  if (!element) {
    for (const Operand &part : parts)
      if (Type type = defaultType(part); !element || innermost(type)->isFloat())
        element = type;
  } else if (element->isNumber() &&
             llvm::any_of(parts, [&](const Operand &part) { return part.type != element; })) {
    element = commonType(parts, "an array");
  }
  return checkedSize(types.array(element, parts.size()), operand.position);
}

Operand Generator::settle(const Operand &operand) {
  Type type = defaultType(operand);
  if (!type)
    fail(operand.position, "expected a value, found " + operand.describe());
  if (operand.hasType())
    return read(operand);
  Operand value = coerce(operand, type, "the value");
  value.hasLostDigits = losesDigits(*this, operand, value);
  return value;
}

Operand Generator::settleNumber(const Operand &operand, const Twine &user) {
  Type type = defaultType(operand);
  if (!type || !type->isNumber())
    fail(operand.position, user + " needs a scalar or a vector, not " + operand.describe());
  return settle(operand);
}

Operand Generator::settleInteger(const Operand &operand, const Twine &what) {
  Type type = defaultType(operand);
  if (!type || !type->isScalar() || !type->isInteger())
    fail(operand.position, what + " must be an integer, not " + operand.describe());
  if (operand.is(Kind::Literal))
    return materialize(operand, roomyType(*operand.literal));
  return convert(operand, type->isNarrow() ? types.integer(32, type->isSigned()) : type);
}

static bool convertsImplicitly(Type from, Type to) {
  if (!from->isNumber() || !to->isNumber() || (from->isVector() && from->count != to->count))
    return false;
  if (isLossless(from->scalar, to->scalar))
    return true;
  if (!to->isNarrow())
    return false;
  return to->isFloat() ? isLossless(from->scalar, Scalar::F32)
                       : from->isInteger() && from->laneBits() <= 32;
}

/// A literal for a narrow integer place is an `i32` or `u32` that the place then wraps.
static Operand wrapLiteral(Generator &g, const Operand &literal, Type type) {
  Type wide = g.types.integer(32, literal.literal->highest <= INT32_MAX);
  Operand value = g.materialize(literal, wide);
  Operand result = g.convert(value, type);
  __int128 span = __int128(1) << type->laneBits();
  if (std::optional<__int128> known = value.integer();
      known && (*known < -span / 2 || *known >= span))
    g.warn(literal.position, toString(*known) + " becomes " +
                                 toString(result.integer().value_or(0)) + " in " + quoted(type));
  return result;
}

Operand Generator::coerce(const Operand &operand, Type type, const Twine &target) {
  if ((operand.hasType() || operand.is(Kind::Matrix)) && operand.type == type)
    return read(operand);
  if (operand.is(Kind::Literal) && type->isNumber()) {
    bool wraps = type->isInteger() && promoted(type) != type && !operand.literal->isFloat;
    return wraps ? wrapLiteral(*this, operand, type) : materialize(operand, type);
  }
  if (operand.hasType() && convertsImplicitly(operand.type, type))
    return convert(operand, type);

  bool isUntypedList = operand.is(Kind::List) && !operand.type;
  if (isUntypedList && type->isBuffer() && !type->isMutable)
    return asView(coerce(operand, types.array(type->element, operand.list->parts.size()), target),
                  target);
  if (isUntypedList && type->isArray() && type->count == operand.list->parts.size()) {
    std::vector<Operand> parts;
    parts.reserve(type->count);
    for (const Operand &part : operand.list->parts)
      parts.push_back(coerce(part, type->element, "an element"));
    Operand result = list(type, std::move(parts));
    result.position = operand.position;
    return result;
  }
  if (type->isBuffer() && operand.hasType() &&
      (operand.type->isBuffer() || operand.type->isArray()) &&
      operand.type->element == type->element) {
    Operand result = asView(operand, target);
    if (type->isMutable && !result.type->isMutable)
      fail(operand.position,
           "expected " + quoted(type) + " for " + target + ", but this is read-only");
    Place place = *result.place;
    place.isWritable = type->isMutable;
    return view(type, place, result.value);
  }

  std::string hint;
  if (operand.hasType() && operand.type->isNumber() && type->isNumber() &&
      (operand.type->isScalar() || operand.type->count == type->count))
    hint = type->isBool() ? "; compare it, as in 'x != 0'"
                          : "; convert it with " + type->str() + "(...)";
  fail(operand.position,
       "expected " + quoted(type) + " for " + target + ", found " + operand.describe() + hint);
}

/// The type in which a literal is evaluated before a cast to `type`.
static Type typeBeforeCast(Generator &g, const Literal &literal, Type type, bool saturates) {
  if (literal.isFloat)
    return type->laneBits() == 64 ? g.types.number(Scalar::F64) : g.roomyType(literal);
  Type wanted = g.types.compute(g.types.number(type->scalar));
  return !saturates && wanted->isInteger() && g.fits(literal, wanted) ? wanted
                                                                      : g.roomyType(literal);
}

Operand Generator::convert(const Operand &operand, Type type, bool saturates) {
  Operand source = operand;
  if (operand.is(Kind::Literal)) {
    if (type->scalar == Scalar::F32 && operand.literal->needsF64 && !saturates)
      fail(operand.position, "this number does not fit in 'f32'");
    source = materialize(operand, typeBeforeCast(*this, *operand.literal, type, saturates));
    // A cast may well be meant to round `N / 2` down, but not to make nothing of `1 / 3`.
    if (type->isFloat() && source.integer() == 0)
      warnOfTruncation(*this, operand);
  } else if (!operand.is(Kind::Number)) {
    source = settleNumber(operand, "a conversion to " + quoted(type));
  }
  Type from = source.type;
  if (from == type)
    return source;
  if (from->isVector() && from->count != type->count)
    fail(operand.position, "cannot convert " + quoted(from) + " to " + quoted(type) +
                               ", which has another number of lanes");

  if (source.hasLostDigits && type->scalar == Scalar::F64)
    warn(operand.position, "this was rounded to 'f32' when it got its name, and 'f64' cannot bring "
                           "the digits back; declare it with a type");

  Type to = types.withLane(from, type->scalar);
  Value value;
  if (from == to) {
    value = ssa(source);
  } else if (to->isBool()) {
    value = ssa(emitBinary(Operator::Ne, source, integerLiteral(0)));
  } else if (from->isBool()) {
    Type counted = types.withLane(from, to->isFloat() ? Scalar::U32 : to->scalar);
    value = ssa(convert(number(counted, builder.resize(ssa(source), counted->ir)), to));
  } else if (from->isInteger() && to->isInteger() &&
             (!saturates || isLossless(from->scalar, to->scalar))) {
    value = builder.resize(ssa(source), to->ir, from->isSigned());
  } else {
    // Every conversion from a float to an integer clamps, and a lossless one has no need to.
    saturates &= !isLossless(from->scalar, to->scalar) && !(from->isFloat() && to->isInteger());
    value =
        builder.fold<kc::ConvertOp>(to->ir, ssa(source), from->isInteger() && from->isSigned(),
                                    to->isInteger() && to->isSigned(), saturates, /*raw=*/false);
  }
  Operand result = number(type, builder.splat(value, type->count));
  result.position = operand.position;
  return result;
}

Type Generator::commonType(ArrayRef<Operand> operands, const Twine &user) {
  SmallVector<Type, 4> typed;
  unsigned lanes = 1;
  bool hasFloatLiteral = false;
  for (const Operand &operand : operands) {
    if (operand.is(Kind::Literal)) {
      hasFloatLiteral |= operand.literal->isFloat;
      continue;
    }
    if (!operand.hasType() || !operand.type->isNumber())
      fail(operand.position, user + " needs scalars or vectors, not " + operand.describe());
    if (operand.type->isVector() && lanes != 1 && operand.type->count != lanes)
      fail(here, user + " cannot mix " + quoted(typed.front()) + " and " + quoted(operand.type) +
                     ", which have different numbers of lanes");
    lanes = std::max(lanes, operand.type->count);
    // Vectors come first, so that they keep their lane type if it will do.
    if (!llvm::is_contained(typed, operand.type))
      typed.insert(operand.type->isVector() ? typed.begin() : typed.end(), operand.type);
  }
  if (typed.empty())
    return nullptr;

  auto holdsAll = [&](Scalar candidate) {
    return llvm::all_of(typed, [&](Type type) { return isLossless(type->scalar, candidate); });
  };
  for (Type type : typed)
    if (Scalar lane = promoted(type)->scalar;
        holdsAll(lane) && (!hasFloatLiteral || infoOf(lane).isFloat()))
      return types.number(lane, lanes);
  if (hasFloatLiteral && holdsAll(Scalar::F32))
    return types.number(Scalar::F32, lanes);
  fail(here, user + " cannot mix " + quoted(typed.front()) + " and " +
                 (typed.size() > 1 ? quoted(typed.back()) : "a float literal") +
                 "; convert one of them");
}

} // namespace kernelc::frontend
