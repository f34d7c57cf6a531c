// The built-ins that move, combine or reduce the lanes of vectors.

#include "Builtins.h"

namespace kernelc::frontend {
namespace {

using Kind = Operand::Kind;
using kc::MathKind;

Operand requireVector(Generator &g, const BuiltinCall &call, const Operand &operand) {
  if (!operand.is(Kind::Number) || !operand.type->isVector())
    g.fail(operand.position, call.user() + " needs a vector, not " + operand.describe());
  return operand;
}

void requireSameType(Generator &g, const BuiltinCall &call, const Operand &a, const Operand &b) {
  if (!b.hasType() || b.type != a.type)
    g.fail(b.position,
           call.user() + " needs two of one type, not " + a.describe() + " and " + b.describe());
}

Operand pick(Generator &g, const Operand &a, const Operand &b, ArrayRef<std::int32_t> lanes) {
  Value first = g.ssa(a);
  return g.number(g.types.number(a.type->scalar, lanes.size()),
                  g.builder.shuffle(first, &a == &b ? first : g.ssa(b), lanes));
}

Operand half(Generator &g, const Operand &vector, bool isHigh) {
  auto count = std::int32_t(vector.type->count / 2);
  std::int32_t first = isHigh ? count : 0;
  return pick(g, vector, vector, llvm::to_vector(llvm::seq(first, first + count)));
}

Operand emitHalf(Generator &g, const BuiltinCall &call) {
  return half(g, requireVector(g, call, call[0]), call.variant<bool>());
}

Operand emitConcat(Generator &g, const BuiltinCall &call) {
  Operand first = g.settleNumber(call[0], call.user());
  Operand second = call[1].is(Kind::Literal) ? g.materialize(call[1], first.type) : call[1];
  requireSameType(g, call, first, second);
  if (!isLaneCount(std::uint64_t(first.type->count) * 2))
    g.fail(call.position, "a vector has at most 16 lanes, and this would have 32");
  return pick(g, first, second, llvm::to_vector(llvm::seq<std::int32_t>(first.type->count * 2)));
}

Type doubled(Generator &g, const BuiltinCall &call, Type type) {
  if (type->isBool() || type->laneBits() == 64)
    g.fail(call.position, call.user() + " has no wider type for the lanes of " + quoted(type));
  if (type->isFloat())
    return g.types.number(type->isNarrow() ? Scalar::F32 : Scalar::F64, type->count / 2);
  return g.types.integer(type->laneBits() * 2, type->isSigned(), type->count / 2);
}

Operand emitWiden(Generator &g, const BuiltinCall &call) {
  Operand vector = requireVector(g, call, call[0]);
  Type wide = doubled(g, call, vector.type);
  return g.convert(half(g, vector, call.variant<bool>()), wide);
}

Operand emitNarrow(Generator &g, const BuiltinCall &call) {
  Type type = g.requireDataType(call.generics.front());
  Operand both = emitConcat(g, call);
  if (!type->isNumber() || type->isBool())
    g.fail(call.position, call.user() + " needs an integer or float type, not " + quoted(type));
  return g.convert(both, type->isVector() ? type : g.types.withLane(both.type, type->scalar),
                   /*saturates=*/true);
}

/// `indices` has an integer for each lane of `vector`.
Operand requireIndices(Generator &g, const Operand &vector, const Operand &indices) {
  if (!indices.is(Kind::Number) || !indices.type->isInteger() ||
      indices.type->count != vector.type->count)
    g.fail(indices.position, "expected " + Twine(vector.type->count) +
                                 " integer lanes as the indices, found " + indices.describe());
  return g.convert(indices, g.types.integer(std::max(indices.type->laneBits(), 8U),
                                            indices.type->isSigned(), indices.type->count));
}

/// Moves the lanes as integers, since the IR does little with bools and 4-bit lanes.
Operand withPlainLanes(Generator &g, ArrayRef<Operand> vectors,
                       llvm::function_ref<Value(ArrayRef<Value>)> move) {
  Type type = vectors.front().type;
  mlir::Type bits = bitsType(type->ir);
  mlir::Type plain = g.types.integer(std::max(type->laneBits(), 8U), false, type->count)->ir;
  Value moved = move(llvm::map_to_vector(vectors, [&](const Operand &vector) {
    return g.builder.resize(g.builder.bitcast(g.ssa(vector), bits), plain);
  }));
  if (type->isBool())
    return g.number(type, g.builder.ne(moved, g.builder.like(moved, 0)));
  return g.number(type, g.builder.bitcast(g.builder.resize(moved, bits), type->ir));
}

Operand emitSwizzle(Generator &g, const BuiltinCall &call) {
  Operand vector = requireVector(g, call, call[0]);
  Value indices = g.ssa(requireIndices(g, vector, call[1]));
  return withPlainLanes(g, vector, [&](ArrayRef<Value> in) -> Value {
    return g.builder.make<kc::SwizzleOp>(in[0].getType(), in[0], indices);
  });
}

Operand emitShuffle(Generator &g, const BuiltinCall &call) {
  Operand first = requireVector(g, call, call[0]);
  bool hasSecond = call.arguments.size() > 2 && call[1].hasType() && call[1].type->isVector();
  if (hasSecond)
    requireSameType(g, call, first, call[1]);
  ArrayRef<Operand> indices = call.arguments.drop_front(hasSecond ? 2 : 1);

  if (indices.size() == 1 && indices[0].hasType() && indices[0].type->isVector()) {
    if (!hasSecond)
      return emitSwizzle(g, call);
    // Each swizzle gives zero where the other has the lane.
    Value lanes = g.ssa(requireIndices(g, first, indices[0]));
    return withPlainLanes(g, {first, call[1]}, [&](ArrayRef<Value> in) {
      Builder &b = g.builder;
      Value low = b.make<kc::SwizzleOp>(in[0].getType(), in[0], lanes);
      Value high = b.make<kc::SwizzleOp>(in[1].getType(), in[1],
                                         b.sub(lanes, b.like(lanes, first.type->count)));
      return b.bitOr(low, high);
    });
  }

  if (indices.size() == 1 && indices[0].is(Kind::List))
    indices = indices[0].list->parts;
  if (!isLaneCount(indices.size()))
    g.fail(call.position, "'shuffle' needs 2, 4, 8 or 16 lane numbers, as in 'shuffle(v, [1, 0])'");
  SmallVector<std::int32_t> lanes;
  for (const Operand &index : indices)
    lanes.push_back(std::int32_t(g.requireInteger(index, "a lane's number", 0,
                                                  first.type->count * (hasSecond ? 2 : 1) - 1)));
  return pick(g, first, hasSecond ? call[1] : first, lanes);
}

Operand emitMask(Generator &g, const BuiltinCall &call) {
  auto kind = call.variant<kc::MaskKind>();
  Operand operand = g.settleNumber(call[0], call.user());
  Type type = operand.type;
  Type mask = g.types.withLane(type, Scalar::Bool);
  if (kind != kc::MaskKind::bits) {
    if (type->isFloat())
      g.fail(operand.position, call.user() + " needs bools or integers, not " + operand.describe());
    Value lanes = g.ssa(g.convert(operand, mask));
    return g.number(g.types.boolean(),
                    kind == kc::MaskKind::any ? g.builder.any(lanes) : g.builder.all(lanes));
  }
  requireVector(g, call, operand);
  if (!type->isBool()) {
    Type bits = g.types.integer(type->laneBits(), /*isSigned=*/true, type->count);
    operand = g.number(bits, g.builder.bitcast(g.ssa(operand), bits->ir));
    operand = g.emitBinary(Operator::Lt, operand, g.integerLiteral(0));
  }
  return g.number(g.types.u32(),
                  g.builder.fold<kc::MaskOp>(g.builder.getI32Type(), kind, g.ssa(operand)));
}

/// Adds the high half to the low half until one lane is left.
Operand sumOfLanes(Generator &g, Operand vector) {
  vector = g.convert(
      vector,
      g.types.withLane(vector.type, g.types.compute(g.types.number(vector.type->scalar))->scalar));
  while (vector.type->isVector()) {
    Operand low = half(g, vector, /*isHigh=*/false);
    Operand high = half(g, vector, /*isHigh=*/true);
    vector = g.emitBinary(Operator::Add, low, high);
  }
  return vector;
}

/// Applies an operation that sees each of its lanes as `parts` lanes of `operands`.
Operand packed(Generator &g, MathKind kind, ArrayRef<Operand> operands, unsigned parts,
               bool isSigned) {
  Type narrow = operands.front().type;
  Type wide = g.types.integer(narrow->laneBits() * parts, isSigned, narrow->count / parts);
  Values inputs;
  for (const Operand &operand : operands)
    inputs.push_back(g.builder.bitcast(g.ssa(operand), wide->ir));
  return g.number(wide, g.math(kind, inputs));
}

std::optional<Operand> packedDot(Generator &g, const Operand &a, const Operand &b) {
  Type type = a.type;
  if (type != b.type || !type->isInteger())
    return std::nullopt;
  if (type->scalar == Scalar::I16)
    return packed(g, MathKind::dot2_s, {a, b}, 2, /*isSigned=*/true);
  if (type->laneBits() == 8 && type->count >= 4)
    return packed(g, type->isSigned() ? MathKind::dot4_s : MathKind::dot4_u, {a, b}, 4,
                  /*isSigned=*/true);
  return std::nullopt;
}

Operand requireNumbers(Generator &g, const BuiltinCall &call, const Operand &operand) {
  if (requireVector(g, call, operand).type->isBool())
    g.fail(operand.position, call.user() + " needs integers or floats, not " + operand.describe());
  return operand;
}

Operand emitSum(Generator &g, const BuiltinCall &call) {
  return sumOfLanes(g, requireNumbers(g, call, call[0]));
}

Operand emitDot(Generator &g, const BuiltinCall &call) {
  Operands factors;
  for (const Operand &argument : call.arguments) {
    Type type = requireNumbers(g, call, argument).type;
    bool isNibbles = type->isInteger() && type->laneBits() == 4;
    factors.push_back(isNibbles ? g.convert(argument, g.types.withLane(type, Scalar::I8))
                                : argument);
  }
  if (std::optional<Operand> partial = packedDot(g, factors[0], factors[1]))
    return sumOfLanes(g, *partial);
  // Narrow integers multiply in the compute type too, unless the other side already holds them.
  for (auto [factor, other] : {std::tie(factors[0], factors[1]), std::tie(factors[1], factors[0])})
    if (factor.type->isInteger() && factor.type->isNarrow() && other.type->isInteger() &&
        (other.type->isNarrow() || other.type->isSigned()))
      factor = g.convert(factor, g.types.withLane(factor.type, Scalar::I32));
  Operand product =
      g.applyLanewise(factors, Generator::Numbers, call.user(), [&](Type type, ArrayRef<Value> in) {
        return g.arithmetic(Operator::Mul, type, in[0], in[1]);
      });
  return sumOfLanes(g, product);
}

Operand emitPackedDot(Generator &g, const BuiltinCall &call) {
  requireSameType(g, call, requireVector(g, call, call[0]), call[1]);
  bool wantsBytes = call.variant<bool>();
  std::optional<Operand> result;
  if (call[0].type->laneBits() == (wantsBytes ? 8 : 16))
    result = packedDot(g, call[0], call[1]);
  if (!result)
    g.fail(call.position, call.user() + " needs " +
                              (wantsBytes ? "4 or more lanes of 'i8' or 'u8'" : "lanes of 'i16'") +
                              ", not " + call[0].describe());
  return *result;
}

Operand emitAddPairs(Generator &g, const BuiltinCall &call) {
  Operand vector = requireVector(g, call, call[0]);
  Type type = vector.type;
  if (!type->isInteger() || (type->laneBits() != 8 && type->laneBits() != 16))
    g.fail(vector.position,
           call.user() + " needs lanes of 8- or 16-bit integers, not " + vector.describe());
  if (type->count > 2 || type->laneBits() == 16)
    return packed(g, type->isSigned() ? MathKind::add_pairs_s : MathKind::add_pairs_u, vector, 2,
                  type->isSigned());
  // The result is a narrow scalar, on which the IR does not compute.
  return g.convert(sumOfLanes(g, vector), doubled(g, call, type));
}

} // namespace

ArrayRef<Builtin> vectorBuiltins() {
  static const Builtin table[] = {
      {"shuffle", emitShuffle, {2, 18}},
      {"swizzle", emitSwizzle, 2},
      {"low", emitHalf, 1, false},
      {"high", emitHalf, 1, true},
      {"concat", emitConcat, 2},
      {"widen_low", emitWiden, 1, false},
      {"widen_high", emitWiden, 1, true},
      {"narrow_sat", emitNarrow, 2, {}, 1},
      {"any", emitMask, 1, kc::MaskKind::any},
      {"all", emitMask, 1, kc::MaskKind::all},
      {"bitmask", emitMask, 1, kc::MaskKind::bits},
      {"sum", emitSum, 1},
      {"dot", emitDot, 2},
      {"dot2", emitPackedDot, 2, false},
      {"dot4", emitPackedDot, 2, true},
      {"add_pairs", emitAddPairs, 1},
  };
  return table;
}

} // namespace kernelc::frontend
