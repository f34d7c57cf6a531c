#include "Numbers.h"

#include "Lanes.h"

namespace kernelc::irgen {

using Id = BuiltinId;
using kc::MathKind;
using mlir::arith::CmpIPredicate;

static bool isSignedInteger(Type type) { return type->isInteger() && type->isSigned(); }

Operand convert(Emitter &e, const Operand &source, Type type, bool saturates) {
  Type from = source.type;
  if (from == type)
    return source;
  Builder &b = e.builder;
  Type to = e.types.withLane(from, type->scalar);
  Value value;
  if (from == to) {
    value = e.ssa(source);
  } else if (from->isBool()) {
    Type counted = e.types.withLane(from, to->isFloat() ? Scalar::U32 : to->scalar);
    value = e.ssa(convert(e, e.number(counted, b.resize(e.ssa(source), e.irType(counted))), to));
  } else if (from->isInteger() && to->isInteger() &&
             (!saturates || isLossless(from->scalar, to->scalar))) {
    value = b.resize(e.ssa(source), e.irType(to), from->isSigned());
  } else {
    // Every conversion from a float to an integer clamps, and a lossless one has no need to.
    saturates &= !isLossless(from->scalar, to->scalar) && !(from->isFloat() && to->isInteger());
    value = b.fold<kc::ConvertOp>(e.irType(to), e.ssa(source), isSignedInteger(from),
                                  isSignedInteger(to), saturates, /*raw=*/false);
  }
  return e.number(type, b.splat(value, type->count));
}

Operand convertRaw(Emitter &e, const Operand &source, Type type) {
  return e.number(type,
                  e.builder.fold<kc::ConvertOp>(e.irType(type), e.ssa(source),
                                                isSignedInteger(source.type), isSignedInteger(type),
                                                /*saturate=*/false, /*raw=*/true));
}

Value asU32(Emitter &e, const Operand &integer, bool saturates) {
  return e.ssa(convert(e, integer, e.types.u32(), saturates));
}

Value negation(Emitter &e, Value condition) {
  if (auto compare = condition.getDefiningOp<mlir::arith::CmpIOp>())
    return e.builder.compare(mlir::arith::invertPredicate(compare.getPredicate()), compare.getLhs(),
                             compare.getRhs());
  return e.builder.bitNot(condition);
}

static Value floatArithmetic(Emitter &e, Operator op, Value a, Value b) {
  if (op == Operator::Gt || op == Operator::Ge)
    return e.math(op == Operator::Gt ? MathKind::lt : MathKind::le, {b, a});
  static constexpr std::pair<Operator, MathKind> kKinds[] = {
      {Operator::Add, MathKind::add}, {Operator::Sub, MathKind::sub},
      {Operator::Mul, MathKind::mul}, {Operator::Div, MathKind::div},
      {Operator::Rem, MathKind::rem}, {Operator::Eq, MathKind::eq},
      {Operator::Ne, MathKind::ne},   {Operator::Lt, MathKind::lt},
      {Operator::Le, MathKind::le}};
  return e.math(llvm::find_if(kKinds, [&](auto row) { return row.first == op; })->second, {a, b});
}

Value arithmetic(Emitter &e, Operator op, Type type, Value a, Value b) {
  if (type->isFloat())
    return floatArithmetic(e, op, a, b);
  Builder &builder = e.builder;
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
    return e.math(bySign(MathKind::div_s, MathKind::div_u), {a, b});
  case Operator::Rem:
    return e.math(bySign(MathKind::rem_s, MathKind::rem_u), {a, b});
  case Operator::Shl:
    return e.math(MathKind::shl, {a, b});
  case Operator::Shr:
    return e.math(bySign(MathKind::shr_s, MathKind::shr_u), {a, b});
  case Operator::And:
    return builder.bitAnd(a, b);
  case Operator::Or:
    return builder.bitOr(a, b);
  case Operator::Xor:
    return builder.bitXor(a, b);
  case Operator::Eq:
    return type->isBool() ? negation(e, builder.bitXor(a, b)) : builder.eq(a, b);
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

/// The one kc.math that a built-in is on `type`.
static MathKind mathKindOf(Id id, Type type) {
  struct Row {
    constexpr Row(Id id, MathKind kind) : Row(id, {kind, kind, kind}) {}
    constexpr Row(Id id, std::array<MathKind, 3> kinds) : id(id), kinds(kinds) {}
    Id id;
    /// On floats, on signed integers and on unsigned ones.
    std::array<MathKind, 3> kinds;
  };
  using K = MathKind;
  static constexpr Row kRows[] = {
      {Id::Abs, {K::abs, K::abs_s, K::abs_s}},
      {Id::Min, {K::min, K::min_s, K::min_u}},
      {Id::Max, {K::max, K::max_s, K::max_u}},
      {Id::Minimum, {K::minimum, K::min_s, K::min_u}},
      {Id::Maximum, {K::maximum, K::max_s, K::max_u}},
      {Id::MulHi, {{{}, K::mul_hi_s, K::mul_hi_u}}},
      {Id::AddSat, {{{}, K::add_sat_s, K::add_sat_u}}},
      {Id::SubSat, {{{}, K::sub_sat_s, K::sub_sat_u}}},
      {Id::AvgRound, {{{}, K::avg_round_s, K::avg_round_u}}},
      {Id::PMin, K::pmin},
      {Id::PMax, K::pmax},
      {Id::Floor, K::floor},
      {Id::Ceil, K::ceil},
      {Id::Trunc, K::trunc},
      {Id::Round, K::round},
      {Id::CopySign, K::copysign},
      {Id::Sqrt, K::sqrt},
      {Id::RSqrt, K::rsqrt},
      {Id::Fma, K::fma},
      {Id::MulAdd, K::mul_add},
      {Id::Ldexp, K::ldexp},
      {Id::Exp, K::exp},
      {Id::Exp2, K::exp2},
      {Id::Log, K::log},
      {Id::Log2, K::log2},
      {Id::Pow, K::pow},
      {Id::Sin, K::sin},
      {Id::Cos, K::cos},
      {Id::Tanh, K::tanh},
      {Id::Erf, K::erf},
      {Id::Tan, K::tan},
      {Id::Asin, K::asin},
      {Id::Acos, K::acos},
      {Id::Atan, K::atan},
      {Id::Atan2, K::atan2},
      {Id::Sinh, K::sinh},
      {Id::Cosh, K::cosh},
      {Id::Log1p, K::log1p},
      {Id::Expm1, K::expm1},
      {Id::Hypot, K::hypot},
      {Id::Cbrt, K::cbrt},
      {Id::Erfc, K::erfc},
      {Id::Sigmoid, K::sigmoid},
      {Id::IsNaN, K::isnan},
      {Id::IsInf, K::isinf},
      {Id::Clz, K::clz},
      {Id::Ctz, K::ctz},
      {Id::PopCount, K::popcount},
      {Id::RotL, K::rotl},
      {Id::RotR, K::rotr},
      {Id::Q15Mul, K::q15_mul},
  };
  const Row *row = llvm::find_if(kRows, [&](const Row &next) { return next.id == id; });
  assert(row != std::end(kRows));
  return row->kinds[type->isFloat() ? 0 : type->isSigned() ? 1 : 2];
}

static Value emitBuiltin(Emitter &e, Id id, Type type, ArrayRef<Value> in) {
  Builder &b = e.builder;
  if (id == Id::Abs && !type->isSigned())
    return in[0];
  if (id == Id::MulAdd && !type->isFloat())
    return b.add(b.mul(in[0], in[1]), in[2]);
  if (id == Id::Clamp) {
    Value raised = e.math(mathKindOf(Id::Max, type), {in[0], in[1]});
    return e.math(mathKindOf(Id::Min, type), {raised, in[2]});
  }
  if (id == Id::BitSelect) {
    Value chosen = b.bitAnd(in[1], in[0]);
    return b.bitOr(chosen, b.bitAnd(in[2], b.bitNot(in[0])));
  }
  return e.math(mathKindOf(id, type), in);
}

static Value compute(Emitter &e, const Node &node, Type type, ArrayRef<Value> in) {
  switch (node.kind) {
  case Node::Kind::Unary:
    if (node.op != Operator::Negate)
      return negation(e, in[0]);
    return type->isFloat() ? e.math(MathKind::neg, in)
                           : e.builder.sub(e.builder.like(in[0], 0), in[0]);
  case Node::Kind::Binary:
    return arithmetic(e, node.op, type, in[0], in[1]);
  case Node::Kind::Intrinsic:
    return e.math(MathKind(node.number), in);
  case Node::Kind::RawIntrinsic:
    return e.builder.raw(MathKind(node.number), in, e.frame->mode);
  default:
    return emitBuiltin(e, node.builtin, type, in);
  }
}

Operand emitLanewise(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  Type type = in.front().type;
  Values inputs = llvm::map_to_vector<4>(in, [&](const Operand &input) { return e.ssa(input); });
  if (type->laneBits() != 4)
    return e.number(node.type, compute(e, node, type, inputs));

  // The IR has no 4-bit arithmetic, so such lanes are computed as bytes and then wrapped.
  Builder &b = e.builder;
  Type bytes = e.types.integer(8, type->isSigned(), type->count);
  for (Value &input : inputs)
    input = b.resize(input, e.irType(bytes), type->isSigned());
  if (isShift(node.op))
    inputs[1] = b.bitAnd(inputs[1], b.like(inputs[1], 3));
  Value result = compute(e, node, bytes, inputs);
  return e.number(node.type, node.type->isBool() ? result : b.resize(result, e.irType(type)));
}

/// `in` is one or two vectors, and then the indices.
static Value swizzle(Emitter &e, ArrayRef<Operand> in) {
  Builder &b = e.builder;
  Type type = in.front().type;
  Value indices = e.ssa(in.back());
  // The lanes move as integers, since the IR does little with bools and 4-bit lanes.
  mlir::Type bits = bitsType(e.irType(type));
  mlir::Type plain = e.irType(e.types.integer(std::max(type->laneBits(), 8U), false, type->count));
  Values vectors = llvm::map_to_vector<4>(in.drop_back(), [&](const Operand &vector) {
    return b.resize(b.bitcast(e.ssa(vector), bits), plain);
  });
  Value moved = b.make<kc::SwizzleOp>(plain, vectors[0], indices);
  // Each swizzle gives zero where the other has the lane.
  if (vectors.size() > 1)
    moved = b.bitOr(moved, b.make<kc::SwizzleOp>(plain, vectors[1],
                                                 b.sub(indices, b.like(indices, type->count))));
  return type->isBool() ? b.ne(moved, b.like(moved, 0))
                        : b.bitcast(b.resize(moved, bits), e.irType(type));
}

static Value combineLanes(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  Builder &b = e.builder;
  // These operations see each of their lanes as several narrow ones.
  auto packed = [&](MathKind ifSigned, MathKind ifUnsigned) {
    return e.math(in[0].type->isSigned() ? ifSigned : ifUnsigned,
                  llvm::map_to_vector(in, [&](const Operand &narrow) {
                    return b.bitcast(e.ssa(narrow), e.irType(node.type));
                  }));
  };
  switch (node.builtin) {
  case Id::Swizzle:
    return swizzle(e, in);
  case Id::Any:
    return b.any(e.ssa(in[0]));
  case Id::All:
    return b.all(e.ssa(in[0]));
  case Id::Bitmask:
    return b.fold<kc::MaskOp>(b.getI32Type(), kc::MaskKind::bits, e.ssa(in[0]));
  case Id::Dot2:
    return packed(MathKind::dot2_s, MathKind::dot2_s);
  case Id::Dot4:
    return packed(MathKind::dot4_s, MathKind::dot4_u);
  case Id::AddPairs:
    return packed(MathKind::add_pairs_s, MathKind::add_pairs_u);
  default:
    llvm_unreachable("Sema writes this built-in in terms of others");
  }
}

Operand emitAcrossLanes(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  // kc.swizzle does not fold.
  if (node.kind == Node::Kind::Vector || node.type->isTriple() || in[0].type->isTriple() ||
      (node.builtin == Id::Swizzle && e.routine.isConstant))
    return emitAcrossScalars(e, node, in);
  if (node.kind == Node::Kind::AcrossLanes)
    return e.number(node.type, combineLanes(e, node, in));
  auto lanes = llvm::map_to_vector(in.drop_front(2), [](const Operand &lane) {
    return std::int32_t(lane.integer().value_or(0));
  });
  Value first = e.ssa(in[0]);
  Value second = node.operands[0] == node.operands[1] ? first : e.ssa(in[1]);
  return e.number(node.type, e.builder.shuffle(first, second, lanes));
}

} // namespace kernelc::irgen
