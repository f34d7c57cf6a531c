// The built-ins that work lane by lane on scalars and vectors.

#include "Builtins.h"

#include "kernelc/IR/MathKinds.h"

namespace kernelc::frontend {
namespace {

using Kind = Operand::Kind;
using kc::MathKind;

MathKind bySign(MathKind signedKind, Type type) {
  return type->isSigned() ? signedKind : kc::infoOf(signedKind).unsignedTwin;
}

Operand emitFloatFunction(Generator &g, const BuiltinCall &call) {
  return g.applyLanewise(call.arguments, Generator::Floats, call.user(),
                         [&g, kind = call.variant<MathKind>()](Type, ArrayRef<Value> inputs) {
                           return g.math(kind, inputs);
                         });
}

Value extremum(Generator &g, MathKind floatKind, Type type, ArrayRef<Value> inputs) {
  bool isLower = floatKind == MathKind::min || floatKind == MathKind::minimum;
  if (type->isFloat())
    return g.math(floatKind, inputs);
  return g.math(bySign(isLower ? MathKind::min_s : MathKind::max_s, type), inputs);
}

Operand emitExtremum(Generator &g, const BuiltinCall &call) {
  return g.applyLanewise(call.arguments, Generator::Numbers, call.user(),
                         [&g, kind = call.variant<MathKind>()](Type type, ArrayRef<Value> inputs) {
                           return extremum(g, kind, type, inputs);
                         });
}

Operand emitClamp(Generator &g, const BuiltinCall &call) {
  return g.applyLanewise(call.arguments, Generator::Numbers, call.user(),
                         [&g](Type type, ArrayRef<Value> in) {
                           Value raised = extremum(g, MathKind::max, type, {in[0], in[1]});
                           return extremum(g, MathKind::min, type, {raised, in[2]});
                         });
}

Operand emitAbs(Generator &g, const BuiltinCall &call) {
  return g.applyLanewise(call.arguments, Generator::Numbers, call.user(),
                         [&g](Type type, ArrayRef<Value> inputs) {
                           if (!type->isSigned())
                             return inputs[0];
                           return g.math(type->isFloat() ? MathKind::abs : MathKind::abs_s, inputs);
                         });
}

Operand emitMulAdd(Generator &g, const BuiltinCall &call) {
  return g.applyLanewise(
      call.arguments, Generator::Numbers, call.user(), [&g](Type type, ArrayRef<Value> in) {
        return type->isFloat() ? g.math(MathKind::mul_add, in)
                               : g.builder.add(g.builder.mul(in[0], in[1]), in[2]);
      });
}

/// An integer is never NaN or infinite, which generic code finds convenient.
Operand emitClassify(Generator &g, const BuiltinCall &call) {
  Operand operand = g.settleNumber(call[0], call.user());
  if (operand.type->isInteger())
    return g.constant(g.types.withLane(operand.type, Scalar::Bool), 0);
  BuiltinCall settled = call;
  settled.arguments = operand;
  return emitFloatFunction(g, settled);
}

/// Gives `count`, an integer of any type, the lanes of `shape`.
Operand countFor(Generator &g, const Operand &count, Type shape, Scalar lane, bool saturates) {
  if (Type type = g.defaultType(count); !type || !type->isInteger())
    g.fail(count.position, "expected an integer, found " + count.describe());
  return g.convert(count, g.types.withLane(shape, lane), saturates);
}

Operand emitLdexp(Generator &g, const BuiltinCall &call) {
  Operand exponent = call[1].is(Kind::Literal) ? g.settleInteger(call[1], "an exponent") : call[1];
  Operand value = call[0];
  if (exponent.hasType() && exponent.type->isVector()) {
    value = g.settleNumber(value, call.user());
    value = g.convert(value, g.types.withLane(exponent.type, value.type->scalar));
  }
  Operand result = g.applyLanewise(
      value, Generator::Floats, call.user(), [&g, exponent](Type type, ArrayRef<Value> in) {
        Value power = g.ssa(countFor(g, exponent, type, Scalar::I32, /*saturates=*/true));
        return g.math(MathKind::ldexp, {in[0], power});
      });
  if (result.is(Kind::Literal))
    result.literal->isConstant &= exponent.isConstant();
  return result;
}

void refuseNibbles(Generator &g, const BuiltinCall &call, Type type) {
  if (type && type->laneBits() == 4)
    g.fail(call.position, call.user() + " needs lanes of 8 bits or more, not " + quoted(type));
}

Operand emitBitFunction(Generator &g, const BuiltinCall &call) {
  refuseNibbles(g, call, g.commonType(call.arguments, call.user()));
  auto kind = call.variant<MathKind>();
  // What these give depends on the width, which the context must not change.
  Operands arguments(call.arguments);
  if (llvm::all_of(arguments, [](const Operand &operand) { return operand.is(Kind::Literal); }))
    arguments[0] = g.settle(arguments[0]);
  return g.applyLanewise(
      arguments, Generator::Integers, call.user(), [&g, kind](Type type, ArrayRef<Value> inputs) {
        return g.math(kind == MathKind::mul_hi_s ? bySign(kind, type) : kind, inputs);
      });
}

Operand emitRotate(Generator &g, const BuiltinCall &call) {
  Operand value = g.settleNumber(call[0], call.user());
  Type type = g.promoted(value.type);
  refuseNibbles(g, call, type);
  if (!type->isInteger())
    g.fail(value.position, call.user() + " needs integers, not " + value.describe());
  Value count = g.ssa(countFor(g, call[1], type, type->scalar, /*saturates=*/false));
  return g.number(type, g.math(call.variant<MathKind>(), {g.ssa(g.convert(value, type)), count}));
}

/// These are about a type's range, so narrow scalars of one type keep it, as lanes do.
Operand emitSaturating(Generator &g, const BuiltinCall &call) {
  auto kind = call.variant<MathKind>();
  Type type = g.commonType(call.arguments, call.user());
  Type first = call[0].hasType() ? call[0].type : call[1].type;
  if (first && first->isInteger() && first->isScalar() &&
      llvm::all_of(call.arguments,
                   [&](const Operand &x) { return !x.hasType() || x.type == first; }))
    type = first;
  if (!type)
    type = g.types.number(kind == MathKind::q15_mul ? Scalar::I16 : Scalar::I32);
  if (kind == MathKind::q15_mul ? type->scalar != Scalar::I16 : !type->isInteger())
    g.fail(call.position, call.user() + " needs " +
                              (kind == MathKind::q15_mul ? "'i16'" : "integers") + ", not " +
                              quoted(type));

  // The IR computes on no narrow scalar and no 4-bit lane. A wider result is exact, and clamped
  // after.
  Type wide = type->laneBits() == 4 ? g.types.withLane(type, Scalar::I8) : type;
  wide = g.promoted(wide);
  Values inputs;
  for (const Operand &operand : call.arguments)
    inputs.push_back(
        g.ssa(g.convert(operand.is(Kind::Literal) ? g.materialize(operand, type) : operand, wide)));
  if (wide == type)
    return g.number(type, g.math(kind == MathKind::q15_mul ? kind : bySign(kind, type), inputs));

  Builder &b = g.builder;
  auto roundedShift = [&](Value value, unsigned count) {
    Value raised = b.add(value, b.like(value, 1U << (count - 1)));
    return g.math(MathKind::shr_s, {raised, b.like(value, count)});
  };
  Value exact = kind == MathKind::add_sat_s   ? b.add(inputs[0], inputs[1])
                : kind == MathKind::sub_sat_s ? b.sub(inputs[0], inputs[1])
                : kind == MathKind::q15_mul   ? roundedShift(b.mul(inputs[0], inputs[1]), 15)
                                              : roundedShift(b.add(inputs[0], inputs[1]), 1);
  return g.convert(g.number(wide, exact), type, /*saturates=*/true);
}

Operand emitBitSelect(Generator &g, const BuiltinCall &call) {
  return g.applyLanewise(call.arguments, Generator::Integers, call.user(),
                         [&b = g.builder](Type, ArrayRef<Value> in) {
                           return b.bitOr(b.bitAnd(in[1], in[0]), b.bitAnd(in[2], b.bitNot(in[0])));
                         });
}

Operand emitRawConvert(Generator &g, const BuiltinCall &call) {
  Operand source = g.settleNumber(call[0], call.user());
  Type from = source.type;
  Type to = g.types.withLane(from, g.requireDataType(call.generics.front())->scalar);
  if (from == to || (!from->isFloat() && !to->isFloat()))
    return g.convert(source, to);
  return g.number(to, g.builder.fold<kc::ConvertOp>(to->ir, g.ssa(source),
                                                    from->isInteger() && from->isSigned(),
                                                    to->isInteger() && to->isSigned(),
                                                    /*saturate=*/false, /*raw=*/true));
}

std::optional<MathKind> libraryKind(StringRef name) {
  if (!name.consume_front("__raw_") && !name.consume_front("__"))
    return std::nullopt;
  return kc::symbolizeMathKind(name);
}

/// The operation exactly as named, whatever the signs of its operands' types.
Operand emitLibraryMath(Generator &g, const BuiltinCall &call) {
  MathKind kind = libraryKind(call.name).value_or(MathKind::opaque);
  kc::MathInfo info = kc::infoOf(kind);
  if (call.arguments.size() != info.arity)
    g.fail(call.position, call.user() + " takes " + countOf(info.arity, "argument"));
  bool takesCount = info.takesCount;
  Operands operands(call.arguments.drop_back(takesCount ? 1 : 0));
  if (!g.commonType(operands, call.user()))
    operands[0] = g.convert(operands[0], g.types.number(info.onFloats ? Scalar::F32 : Scalar::U32));
  unsigned accepts = kind == MathKind::opaque ? Generator::Numbers
                     : info.onFloats          ? Generator::Floats
                                              : Generator::Integers;
  return g.applyLanewise(operands, accepts, call.user(), [&](Type type, ArrayRef<Value> values) {
    Values inputs(values);
    if (takesCount)
      inputs.push_back(
          g.ssa(countFor(g, call[1], type, type->isFloat() ? Scalar::I32 : type->scalar,
                         /*saturates=*/false)));
    return call.name.starts_with("__raw_") ? g.builder.raw(kind, inputs, g.frame->mode)
                                           : g.math(kind, inputs);
  });
}

} // namespace

ArrayRef<Builtin> mathBuiltins() {
  static const Builtin table[] = {
      {"abs", emitAbs, 1},
      {"min", emitExtremum, 2, MathKind::min},
      {"max", emitExtremum, 2, MathKind::max},
      {"minimum", emitExtremum, 2, MathKind::minimum},
      {"maximum", emitExtremum, 2, MathKind::maximum},
      {"clamp", emitClamp, 3},
      {"pmin", emitFloatFunction, 2, MathKind::pmin},
      {"pmax", emitFloatFunction, 2, MathKind::pmax},
      {"floor", emitFloatFunction, 1, MathKind::floor},
      {"ceil", emitFloatFunction, 1, MathKind::ceil},
      {"trunc", emitFloatFunction, 1, MathKind::trunc},
      {"round", emitFloatFunction, 1, MathKind::round},
      {"copysign", emitFloatFunction, 2, MathKind::copysign},
      {"sqrt", emitFloatFunction, 1, MathKind::sqrt},
      {"rsqrt", emitFloatFunction, 1, MathKind::rsqrt},
      {"fma", emitFloatFunction, 3, MathKind::fma},
      {"mul_add", emitMulAdd, 3},
      {"ldexp", emitLdexp, 2},
      {"exp", emitFloatFunction, 1, MathKind::exp},
      {"exp2", emitFloatFunction, 1, MathKind::exp2},
      {"log", emitFloatFunction, 1, MathKind::log},
      {"log2", emitFloatFunction, 1, MathKind::log2},
      {"pow", emitFloatFunction, 2, MathKind::pow},
      {"sin", emitFloatFunction, 1, MathKind::sin},
      {"cos", emitFloatFunction, 1, MathKind::cos},
      {"tanh", emitFloatFunction, 1, MathKind::tanh},
      {"erf", emitFloatFunction, 1, MathKind::erf},
      {"isnan", emitClassify, 1, MathKind::isnan},
      {"isinf", emitClassify, 1, MathKind::isinf},
      {"clz", emitBitFunction, 1, MathKind::clz},
      {"ctz", emitBitFunction, 1, MathKind::ctz},
      {"popcount", emitBitFunction, 1, MathKind::popcount},
      {"mul_hi", emitBitFunction, 2, MathKind::mul_hi_s},
      {"rotl", emitRotate, 2, MathKind::rotl},
      {"rotr", emitRotate, 2, MathKind::rotr},
      {"bitselect", emitBitSelect, 3},
      {"add_sat", emitSaturating, 2, MathKind::add_sat_s},
      {"sub_sat", emitSaturating, 2, MathKind::sub_sat_s},
      {"avg_round", emitSaturating, 2, MathKind::avg_round_s},
      {"q15_mul", emitSaturating, 2, MathKind::q15_mul},
  };
  return table;
}

const Builtin *findLibraryBuiltin(StringRef name) {
  static const Builtin convert{"__raw_convert", emitRawConvert, 1, {}, 1};
  static const Builtin math{"__", emitLibraryMath, {1, 3}};
  return name == convert.name ? &convert : libraryKind(name) ? &math : nullptr;
}

} // namespace kernelc::frontend
