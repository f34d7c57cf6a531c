// The built-ins that move, combine or reduce the lanes of vectors.

#include "Builtins.h"
#include "Constants.h"
#include "Conversions.h"
#include "Lanes.h"
#include "Literals.h"
#include "Operators.h"
#include "Places.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace kernelc::sema {
namespace {

using Id = BuiltinId;

Operand requireVector(Context &c, const BuiltinCall &call, const Operand &operand) {
  if (!operand.isNumber() || !operand.type->isVector())
    c.fail(operand.range, call.user() + " needs a vector, not " + operand.describe());
  return operand;
}

void requireSameType(Context &c, const BuiltinCall &call, const Operand &a, const Operand &b) {
  if (!b.hasType() || b.type != a.type)
    c.fail(b.range,
           call.user() + " needs two of one type, not " + a.describe() + " and " + b.describe());
}

Operand requireHalves(Context &c, const BuiltinCall &call, const Operand &operand) {
  if (operand.type->isTriple())
    c.fail(operand.range, call.user() + " needs 2, 4, 8 or 16 lanes, not " + operand.describe() +
                              "; pick lanes by name, as in 'v.xy'");
  return operand;
}

Operand checkHalf(Context &c, const BuiltinCall &call) {
  return halfOf(c, requireHalves(c, call, requireVector(c, call, call[0])), call.id == Id::High);
}

Operand checkConcat(Context &c, const BuiltinCall &call) {
  Operand first = requireHalves(c, call, settleNumber(c, call[0], call.user()));
  Operand second = call[1].isLiteral() ? materialize(c, call[1], first.type) : call[1];
  requireSameType(c, call, first, second);
  unsigned count = first.type->count * 2;
  if (!isLaneCount(count))
    c.fail(call.range, "a vector has at most 16 lanes, and this would have 32");
  return pickLanes(c, first, second, llvm::to_vector(llvm::seq(count)));
}

Type doubled(Context &c, const BuiltinCall &call, Type type) {
  if (type->isBool() || type->laneBits() == 64)
    c.fail(call.range, call.user() + " has no wider type for the lanes of " + quoted(type));
  if (type->isFloat())
    return c.types.number(type->isNarrow() ? Scalar::F32 : Scalar::F64, type->count / 2);
  return c.types.integer(type->laneBits() * 2, type->isSigned(), type->count / 2);
}

Operand checkWiden(Context &c, const BuiltinCall &call) {
  Operand vector = requireHalves(c, call, requireVector(c, call, call[0]));
  Type wide = doubled(c, call, vector.type);
  return convert(c, halfOf(c, vector, call.id == Id::WidenHigh), wide);
}

Operand checkNarrow(Context &c, const BuiltinCall &call) {
  Type type = requireDataType(c, call.generics.front());
  Operand both = checkConcat(c, call);
  if (!type->isNumber() || type->isBool())
    c.fail(call.range, call.user() + " needs an integer or float type, not " + quoted(type));
  return convert(c, both, type->isVector() ? type : c.types.withLane(both.type, type->scalar),
                 /*saturates=*/true);
}

/// The last argument has an integer for each lane of the one or two vectors before it.
Operand checkSwizzle(Context &c, const BuiltinCall &call) {
  Type type = requireVector(c, call, call[0]).type;
  const Operand &indices = call.arguments.back();
  if (!indices.isNumber() || !indices.type->isInteger() || indices.type->count != type->count)
    c.fail(indices.range, "expected " + Twine(type->count) +
                              " integer lanes as the indices, found " + indices.describe());
  auto operands = llvm::map_to_vector(call.arguments, std::mem_fn(&Operand::node));
  operands.back() = convert(c, indices,
                            c.types.integer(std::max(indices.type->laneBits(), 8U),
                                            indices.type->isSigned(), type->count))
                        .node;
  return addBuiltin(c, Node::Kind::AcrossLanes, Id::Swizzle, type, operands);
}

Operand checkShuffle(Context &c, const BuiltinCall &call) {
  Operand first = requireVector(c, call, call[0]);
  bool hasSecond = call.arguments.size() > 2 && call[1].hasType() && call[1].type->isVector();
  if (hasSecond)
    requireSameType(c, call, first, call[1]);
  Operands indices(call.arguments.drop_front(hasSecond ? 2 : 1));
  Operand only = indices.size() == 1 ? indices.front() : Operand();
  if (only.hasType() && only.type->isVector())
    return checkSwizzle(c, call);

  if (only.is(Operand::Kind::List)) {
    indices = Operands(ArrayRef(only.list->parts));
  } else if (only.hasType() && only.type->isAggregate() && isLaneCount(only.type->partCount())) {
    indices.clear();
    for (size_t index = 0; index < only.type->partCount(); ++index)
      indices.push_back(partOf(c, only, index).at(only.range));
  }
  if (!isLaneCount(indices.size()))
    c.fail(call.range, "'shuffle' needs 2, 3, 4, 8 or 16 lane numbers, as in 'shuffle(v, [1, 0])'");
  SmallVector<const Node *, 18> operands{first.node, call[hasSecond ? 1 : 0].node};
  for (const Operand &index : indices)
    operands.push_back(requireConstantOnceInlined(c, index, "a lane's number",
                                                  first.type->count * (hasSecond ? 2 : 1) - 1));
  return c.add({Node::Kind::Shuffle, c.types.number(first.type->scalar, indices.size()), operands});
}

Operand checkAnyOrAll(Context &c, const BuiltinCall &call) {
  Operand operand = settleNumber(c, call[0], call.user());
  if (operand.type->isFloat())
    c.fail(operand.range, call.user() + " needs bools or integers, not " + operand.describe());
  return addBuiltin(c, Node::Kind::AcrossLanes, call.id, c.types.boolean(),
                    convert(c, operand, c.types.withLane(operand.type, Scalar::Bool)).node);
}

Operand checkBitmask(Context &c, const BuiltinCall &call) {
  Operand operand = requireVector(c, call, settleNumber(c, call[0], call.user()));
  if (Type type = operand.type; !type->isBool()) {
    Type bits = c.types.integer(type->laneBits(), /*isSigned=*/true, type->count);
    operand = applyBinary(c, Operator::Lt, c.add({Node::Kind::Bitcast, bits, operand.node}),
                          integerLiteral(c, 0));
  }
  return addBuiltin(c, Node::Kind::AcrossLanes, call.id, c.types.u32(), operand.node);
}

/// `dot2` or `dot4`, if one of them applies.
std::optional<Operand> packedDot(Context &c, const Operand &a, const Operand &b) {
  Type type = a.type;
  bool isBytes = type->isInteger() && type->laneBits() == 8 && type->count >= 4;
  if (type != b.type || type->isTriple() || (!isBytes && type->scalar != Scalar::I16))
    return std::nullopt;
  return addBuiltin(c, Node::Kind::AcrossLanes, isBytes ? Id::Dot4 : Id::Dot2,
                    c.types.number(Scalar::I32, type->count / (isBytes ? 4 : 2)), {a.node, b.node});
}

Operand requireNumbers(Context &c, const BuiltinCall &call, const Operand &operand) {
  if (requireVector(c, call, operand).type->isBool())
    c.fail(operand.range, call.user() + " needs integers or floats, not " + operand.describe());
  return operand;
}

Operand checkSum(Context &c, const BuiltinCall &call) {
  return sumOfLanes(c, requireNumbers(c, call, call[0]));
}

Operand checkExtremeLane(Context &c, const BuiltinCall &call) {
  return foldLanes(c, requireNumbers(c, call, call[0]), [&](const Operand &a, const Operand &b) {
    return addBuiltin(c, Node::Kind::Lanewise, call.id == Id::MaxLane ? Id::Max : Id::Min, a.type,
                      {a.node, b.node});
  });
}

Operand checkDot(Context &c, const BuiltinCall &call) {
  Operands factors;
  for (const Operand &argument : call.arguments) {
    Type type = requireNumbers(c, call, argument).type;
    bool isNibbles = type->isInteger() && type->laneBits() == 4;
    factors.push_back(isNibbles ? convert(c, argument, c.types.withLane(type, Scalar::I8))
                                : argument);
  }
  if (std::optional<Operand> partial = packedDot(c, factors[0], factors[1]))
    return sumOfLanes(c, *partial);
  // Narrow integers multiply in the compute type too, unless the other side already holds them.
  for (auto [factor, other] : {std::tie(factors[0], factors[1]), std::tie(factors[1], factors[0])})
    if (factor.type->isInteger() && factor.type->isNarrow() && other.type->isInteger() &&
        (other.type->isNarrow() || other.type->isSigned()))
      factor = convert(c, factor, c.types.withLane(factor.type, Scalar::I32));
  return sumOfLanes(c,
                    applyLanewise(c, factors, Numbers, call.user(),
                                  [&](Type type, ArrayRef<const Node *> inputs) {
                                    return c.add({Node::Kind::Binary, type, inputs, Operator::Mul});
                                  }));
}

Operand checkPackedDot(Context &c, const BuiltinCall &call) {
  requireSameType(c, call, requireHalves(c, call, requireVector(c, call, call[0])), call[1]);
  bool wantsBytes = call.id == Id::Dot4;
  std::optional<Operand> result;
  if (call[0].type->laneBits() == (wantsBytes ? 8 : 16))
    result = packedDot(c, call[0], call[1]);
  if (!result)
    c.fail(call.range, call.user() + " needs " +
                           (wantsBytes ? "4 or more lanes of 'i8' or 'u8'" : "lanes of 'i16'") +
                           ", not " + call[0].describe());
  return *result;
}

Operand checkAddPairs(Context &c, const BuiltinCall &call) {
  Operand vector = requireHalves(c, call, requireVector(c, call, call[0]));
  Type type = vector.type;
  if (!type->isInteger() || (type->laneBits() != 8 && type->laneBits() != 16))
    c.fail(vector.range,
           call.user() + " needs lanes of 8- or 16-bit integers, not " + vector.describe());
  if (type->count > 2 || type->laneBits() == 16)
    return addBuiltin(c, Node::Kind::AcrossLanes, call.id, doubled(c, call, type), vector.node);
  // The result is a narrow scalar, on which there is no arithmetic.
  return convert(c, sumOfLanes(c, vector), doubled(c, call, type));
}

} // namespace

ArrayRef<Builtin> vectorBuiltins() {
  static constexpr Builtin table[] = {
      {"shuffle", Id::Shuffle, checkShuffle, {2, 18}},
      {"swizzle", Id::Swizzle, checkSwizzle, 2},
      {"low", Id::Low, checkHalf, 1},
      {"high", Id::High, checkHalf, 1},
      {"concat", Id::Concat, checkConcat, 2},
      {"widen_low", Id::WidenLow, checkWiden, 1},
      {"widen_high", Id::WidenHigh, checkWiden, 1},
      {"narrow_sat", Id::NarrowSat, checkNarrow, 2, 1},
      {"any", Id::Any, checkAnyOrAll, 1},
      {"all", Id::All, checkAnyOrAll, 1},
      {"bitmask", Id::Bitmask, checkBitmask, 1},
      {"sum", Id::Sum, checkSum, 1},
      {"max_lane", Id::MaxLane, checkExtremeLane, 1},
      {"min_lane", Id::MinLane, checkExtremeLane, 1},
      {"dot", Id::Dot, checkDot, 2},
      {"dot2", Id::Dot2, checkPackedDot, 2},
      {"dot4", Id::Dot4, checkPackedDot, 2},
      {"add_pairs", Id::AddPairs, checkAddPairs, 1},
  };
  return table;
}

} // namespace kernelc::sema
