#include "Conversions.h"

#include "Constants.h"
#include "Literals.h"
#include "Mats.h"
#include "Operators.h"
#include "Pitfalls.h"
#include "Places.h"
#include "Tensors.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace kernelc::sema {

using Kind = Operand::Kind;

Type promoted(Context &c, Type type) {
  // A routine of the prelude stands for one lane of a vector, so it works at the lane's width.
  return c.source.isLibrary() && type->isInteger() ? type : c.types.compute(type);
}

static Type innermost(Type type) { return type->isArray() ? innermost(type->element) : type; }

Type defaultType(Context &c, const Operand &operand) {
  if (operand.hasType())
    return operand.type;
  if (operand.isLiteral())
    return c.types.number(operand.literal->isFloat ? Scalar::F32 : Scalar::I32);
  if (!operand.is(Kind::List))
    return nullptr;

  // As in `select`, elements of one type keep it, and others meet as operands do.
  ArrayRef<Operand> parts = operand.list->parts;
  c.step(parts.size());
  if (operand.list->isTuple)
    return checkedSize(c,
                       c.types.tuple(llvm::map_to_vector(
                           parts, [&](const Operand &part) { return defaultType(c, part); })),
                       operand.range);
  const Operand *typed = llvm::find_if(parts, [](const Operand &part) { return part.hasType(); });
  Type element = typed != parts.end() ? typed->type : nullptr;
  if (!element) {
    for (const Operand &part : parts)
      if (Type type = defaultType(c, part); !element || innermost(type)->isFloat())
        element = type;
  } else if (element->isNumber() &&
             llvm::any_of(parts, [&](const Operand &part) { return part.type != element; })) {
    element = commonType(c, parts, "an array");
  }
  return checkedSize(c, c.types.array(element, parts.size()), operand.range);
}

Type commonType(Context &c, ArrayRef<Operand> operands, const Twine &user) {
  SmallVector<Type, 4> typed;
  unsigned lanes = 1;
  bool hasFloatLiteral = false;
  for (const Operand &operand : operands) {
    if (operand.isLiteral()) {
      hasFloatLiteral |= operand.literal->isFloat;
      continue;
    }
    if (!operand.hasType() || !operand.type->isNumber())
      c.fail(operand.range, user + " needs scalars or vectors, not " + operand.describe());
    if (operand.type->isVector() && lanes != 1 && operand.type->count != lanes)
      c.fail(c.here, user + " cannot mix " + quoted(typed.front()) + " and " +
                         quoted(operand.type) + ", which have different numbers of lanes");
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
    if (Scalar lane = promoted(c, type)->scalar;
        holdsAll(lane) && (!hasFloatLiteral || infoOf(lane).isFloat()))
      return c.types.number(lane, lanes);
  if (hasFloatLiteral && holdsAll(Scalar::F32))
    return c.types.number(Scalar::F32, lanes);
  c.fail(c.here, user + " cannot mix " + quoted(typed.front()) + " and " +
                     (typed.size() > 1 ? quoted(typed.back()) : "a float literal") +
                     "; convert one of them");
}

Operand settle(Context &c, const Operand &operand) {
  Type type = defaultType(c, operand);
  if (!type)
    c.fail(operand.range, "expected a value, found " + operand.describe());
  if (operand.hasType())
    return read(c, operand);
  Operand value = coerce(c, operand, type, "the value");
  value.hasLostDigits = losesDigits(c, operand, *value.node);
  return value;
}

Operand settleNumber(Context &c, const Operand &operand, const Twine &user) {
  Type type = defaultType(c, operand);
  if (!type || !type->isNumber())
    c.fail(operand.range, user + " needs a scalar or a vector, not " + operand.describe());
  return settle(c, operand);
}

Operand settleInteger(Context &c, const Operand &operand, const Twine &what, bool saturates) {
  Type type = defaultType(c, operand);
  if (!type || !type->isScalar() || !type->isInteger())
    c.fail(operand.range, what + " must be an integer, not " + operand.describe());
  if (operand.isLiteral())
    return inRoomyType(c, *operand.literal,
                       [&](Type roomy) {
                         return convert(c, materialize(c, operand, roomy),
                                        roomyType(c, *operand.literal), saturates);
                       })
        .at(operand.range);
  return convert(c, operand, type->isNarrow() ? c.types.integer(32, type->isSigned()) : type);
}

bool convertsImplicitly(Type from, Type to) {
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
static Operand wrapLiteral(Context &c, const Operand &literal, Type type) {
  Type wide = c.types.integer(32, literal.literal->highest <= INT32_MAX);
  Operand value = materialize(c, literal, wide);
  Operand result = convert(c, value, type);
  __int128 span = __int128(1) << type->laneBits();
  if (std::optional<__int128> known = value.integer();
      known && (*known < -span / 2 || *known >= span))
    c.warnIfReached(literal.range, toString(*known) + " becomes " +
                                       toString(result.integer().value_or(0)) + " in " +
                                       quoted(type));
  return result;
}

static Operand coerceList(Context &c, const Operand &list, Type type) {
  c.step(type->partCount());
  SmallVector<const Node *> parts;
  for (const Operand &part : list.list->parts)
    parts.push_back(coerce(c, part, type->partType(parts.size()),
                           type->isTuple ? "a part of the tuple" : "an element")
                        .node);
  return c.add({Node::Kind::Aggregate, type, parts}).at(list.range);
}

static Operand coerceTuple(Context &c, const Operand &tuple, Type type) {
  List list{.isTuple = true};
  for (size_t index = 0; index < type->partCount(); ++index)
    list.parts.push_back(snapshot(c, partOf(c, tuple, index)).at(tuple.range));
  return coerceList(c, {.kind = Kind::List, .range = tuple.range, .list = &list}, type);
}

Operand coerce(Context &c, const Operand &operand, Type type, const Twine &target) {
  if ((operand.hasType() || operand.isMatrix()) && operand.type == type)
    return read(c, operand);
  if (operand.isLiteral() && type->isNumber()) {
    bool wraps = type->isInteger() && promoted(c, type) != type && !operand.literal->isFloat;
    return wraps ? wrapLiteral(c, operand, type) : materialize(c, operand, type);
  }
  if (operand.hasType() && convertsImplicitly(operand.type, type))
    return convert(c, operand, type);

  if (type->isMat && isMat(operand) && operand.type->count == type->count &&
      convertsImplicitly(operand.type->element, type->element))
    return convertMat(c, operand, type);
  if (type->isTuple && operand.is(Kind::List) && operand.list->isTuple &&
      operand.list->parts.size() == type->partCount())
    return coerceList(c, operand, type);
  if (type->isTuple && operand.hasType() && operand.type->isTuple &&
      operand.type->partCount() == type->partCount())
    return coerceTuple(c, operand, type);
  if (std::optional<Operand> tensor =
          type->isTensor() ? asTensor(c, operand, type, target) : std::nullopt)
    return *tensor;
  if (operand.is(Kind::List) && !operand.list->isTuple) {
    auto count = std::uint32_t(operand.list->parts.size());
    if (type->isBuffer() && !type->isMutable)
      return asView(c, coerceList(c, operand, c.types.array(type->element, count)), target);
    if (type->isArray() && type->count == count)
      return coerceList(c, operand, type);
  }
  if (type->isBuffer() && operand.hasType() &&
      (operand.type->isBuffer() || operand.type->isArray()) &&
      operand.type->element == type->element) {
    Operand view = asView(c, operand, target);
    if (type->isMutable && !view.type->isMutable)
      c.fail(operand.range,
             "expected " + quoted(type) + " for " + target + ", but this is read-only");
    view.type = type;
    return view;
  }

  std::string hint;
  if (operand.hasType() && operand.type->isNumber() && type->isNumber() &&
      (operand.type->isScalar() || operand.type->count == type->count))
    hint = type->isBool() ? "; compare it, as in 'x != 0'"
                          : "; convert it with " + type->str() + "(...)";
  if (Type given = operand.isLiteral() ? defaultType(c, operand) : operand.type;
      type->isEnum() && given && given->isInteger() && !operand.is(Kind::Type))
    hint = "; write a case, as in '" + type->name + "." + type->cases.front() +
           "', or convert it with " + type->name + "(...)";
  if (operand.hasType() && operand.type->isEnum() && type->isInteger())
    hint = "; convert it with u32(...)";
  if (operand.isTensor() && type->isBuffer())
    hint = "; a tensor's elements may lie apart, so take a tensor, as in '[n]" +
           type->element->str() + "'";
  c.fail(operand.range,
         "expected " + quoted(type) + " for " + target + ", found " + operand.describe() + hint);
}

static Operand castLiteral(Context &c, const Operand &operand, Type type, bool saturates) {
  const Literal &literal = *operand.literal;
  if (type->scalar == Scalar::F32 && literal.needsF64 && !saturates)
    c.fail(operand.range, "this number does not fit in 'f32'");
  auto through = [&](Type first) {
    Operand source = materialize(c, operand, first);
    // A cast may well be meant to round `N / 2` down, but not to make nothing of `1 / 3`.
    if (type->isFloat() && source.integer() == 0)
      warnOfTruncation(c, operand);
    return convert(c, source, type, saturates);
  };
  if (literal.isFloat && type->laneBits() == 64)
    return through(c.types.number(Scalar::F64));
  Type wanted = c.types.compute(c.types.number(type->scalar));
  if (!saturates && wanted->isInteger() && fits(literal, wanted))
    return through(wanted);
  return inRoomyType(c, literal, through).at(operand.range);
}

Operand convert(Context &c, const Operand &operand, Type type, bool saturates) {
  if (operand.isLiteral())
    return castLiteral(c, operand, type, saturates);
  Operand source =
      operand.isNumber() ? operand : settleNumber(c, operand, "a conversion to " + quoted(type));
  Type from = source.type;
  if (from == type)
    return source;
  if (from->isVector() && from->count != type->count)
    c.fail(operand.range, "cannot convert " + quoted(from) + " to " + quoted(type) +
                              ", which has another number of lanes");
  if (source.hasLostDigits && type->scalar == Scalar::F64)
    c.warnIfReached(operand.range, "this was rounded to 'f32' when it got its name, and 'f64' "
                                   "cannot bring the digits back; declare it with a type");

  if (type->isBool() && !from->isBool())
    return convert(c, applyBinary(c, Operator::Ne, source, integerLiteral(c, 0)), type)
        .at(operand.range);
  return c.add({saturates ? Node::Kind::Saturate : Node::Kind::Convert, type, source.node})
      .at(operand.range);
}

const Node *asOperandOf(Context &c, const Operand &operand, Type type) {
  return (operand.isLiteral() ? materialize(c, operand, type) : convert(c, operand, type)).node;
}

} // namespace kernelc::sema
