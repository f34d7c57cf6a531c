// The built-ins that work lane by lane on scalars and vectors.

#include "Builtins.h"
#include "Constants.h"
#include "Conversions.h"
#include "Literals.h"
#include "Operators.h"

namespace kernelc::sema {
namespace {

using Id = BuiltinId;

/// A built-in whose arguments and result all have one type.
template <unsigned Accepted>
Operand checkUniform(Context &c, const BuiltinCall &call) {
  return applyLanewise(c, call.arguments, Accepted, call.user(),
                       [&c, id = call.id](Type type, ArrayRef<const Node *> inputs) {
                         return addBuiltin(c, Node::Kind::Lanewise, id, type, inputs);
                       });
}

/// An integer is never NaN or infinite, which generic code finds convenient.
Operand checkClassify(Context &c, const BuiltinCall &call) {
  Operand operand = settleNumber(c, call[0], call.user());
  Type mask = c.types.withLane(operand.type, Scalar::Bool);
  if (operand.type->isInteger())
    return c.constant(mask, 0);
  return applyLanewise(c, operand, Floats, call.user(), [&](Type, ArrayRef<const Node *> inputs) {
    return addBuiltin(c, Node::Kind::Lanewise, call.id, mask, inputs);
  });
}

/// Converts `count`, an integer of any type.
const Node *countAs(Context &c, const Operand &count, Type type, bool saturates) {
  if (Type given = defaultType(c, count); !given || !given->isInteger())
    c.fail(count.range, "expected an integer, found " + count.describe());
  return convert(c, count, type, saturates).node;
}

Operand checkLdexp(Context &c, const BuiltinCall &call) {
  Operand exponent = call[1].isLiteral() ? settleInteger(c, call[1], "an exponent") : call[1];
  Operand value = call[0];
  if (exponent.hasType() && exponent.type->isVector()) {
    value = settleNumber(c, value, call.user());
    value = convert(c, value, c.types.withLane(exponent.type, value.type->scalar));
  }
  Operand result = applyLanewise(
      c, value, Floats, call.user(), [&c, exponent](Type type, ArrayRef<const Node *> inputs) {
        const Node *power =
            countAs(c, exponent, c.types.withLane(type, Scalar::I32), /*saturates=*/true);
        return addBuiltin(c, Node::Kind::Lanewise, Id::Ldexp, type, {inputs[0], power});
      });
  if (result.isLiteral())
    result.literal->dependOn(exponent);
  return result;
}

void refuseNibbles(Context &c, const BuiltinCall &call, Type type) {
  if (type && type->laneBits() == 4)
    c.fail(call.range, call.user() + " needs lanes of 8 bits or more, not " + quoted(type));
}

Operand checkBitFunction(Context &c, const BuiltinCall &call) {
  refuseNibbles(c, call, commonType(c, call.arguments, call.user()));
  // What these give depends on the width, which the context must not change.
  Operands arguments(call.arguments);
  if (llvm::all_of(arguments, std::mem_fn(&Operand::isLiteral)))
    arguments[0] = settle(c, arguments[0]);
  BuiltinCall settled = call;
  settled.arguments = arguments;
  return checkUniform<Integers>(c, settled);
}

Operand checkRotate(Context &c, const BuiltinCall &call) {
  Operand value = settleNumber(c, call[0], call.user());
  Type type = promoted(c, value.type);
  refuseNibbles(c, call, type);
  if (!type->isInteger())
    c.fail(value.range, call.user() + " needs integers, not " + value.describe());
  const Node *count = countAs(c, call[1], type, /*saturates=*/false);
  return addBuiltin(c, Node::Kind::Lanewise, call.id, type, {convert(c, value, type).node, count});
}

/// What a saturating built-in gives before it is clamped, in a type wide enough to hold that.
Operand unclamped(Context &c, Id id, Type wide, ArrayRef<const Node *> inputs) {
  auto apply = [&](Operator op, ArrayRef<const Node *> operands) {
    return c.add({Node::Kind::Binary, wide, operands, op});
  };
  Operand exact = apply(id == Id::SubSat   ? Operator::Sub
                        : id == Id::Q15Mul ? Operator::Mul
                                           : Operator::Add,
                        inputs);
  if (id == Id::AddSat || id == Id::SubSat)
    return exact;
  unsigned shift = id == Id::Q15Mul ? 15 : 1;
  Operand raised = apply(Operator::Add, {exact.node, c.nodes.constant(wide, 1U << (shift - 1))});
  return apply(Operator::Shr, {raised.node, c.nodes.constant(wide, shift)});
}

/// These are about a type's range, so narrow scalars of one type keep it, as lanes do.
Operand checkSaturating(Context &c, const BuiltinCall &call) {
  bool isQ15 = call.id == Id::Q15Mul;
  Type type = commonType(c, call.arguments, call.user());
  Type first = call[0].hasType() ? call[0].type : call[1].type;
  if (first && first->isInteger() && first->isScalar() &&
      llvm::all_of(call.arguments,
                   [&](const Operand &x) { return !x.hasType() || x.type == first; }))
    type = first;
  if (!type)
    type = c.types.number(isQ15 ? Scalar::I16 : Scalar::I32);
  if (isQ15 ? type->scalar != Scalar::I16 : !type->isInteger())
    c.fail(call.range,
           call.user() + " needs " + (isQ15 ? "'i16'" : "integers") + ", not " + quoted(type));

  // There is no arithmetic on a narrow scalar or a 4-bit lane.
  Type wide = promoted(c, type->laneBits() == 4 ? c.types.withLane(type, Scalar::I8) : type);
  SmallVector<const Node *> inputs;
  for (const Operand &operand : call.arguments)
    inputs.push_back(
        convert(c, operand.isLiteral() ? materialize(c, operand, type) : operand, wide).node);
  if (wide == type)
    return addBuiltin(c, Node::Kind::Lanewise, call.id, type, inputs);
  return convert(c, unclamped(c, call.id, wide, inputs), type, /*saturates=*/true);
}

Operand checkRawConvert(Context &c, const BuiltinCall &call) {
  Operand source = settleNumber(c, call[0], call.user());
  Type from = source.type;
  Type to = c.types.withLane(from, requireDataType(c, call.generics.front())->scalar);
  if (from == to || (!from->isFloat() && !to->isFloat()))
    return convert(c, source, to);
  return c.add({Node::Kind::RawConvert, to, source.node});
}

/// The operation exactly as named, whatever the signs of its operands' types.
Operand checkIntrinsic(Context &c, const BuiltinCall &call) {
  StringRef name = call.name.drop_front(2);
  bool isRaw = name.consume_front("raw_");
  std::optional<Intrinsic> found = c.evaluator.findIntrinsic(name);
  if (!found)
    c.fail(call.range, "unknown name " + call.user());
  Intrinsic intrinsic = *found;
  if (call.arguments.size() != intrinsic.arity)
    c.fail(call.range, call.user() + " takes " + countOf(intrinsic.arity, "argument"));
  Operands operands(call.arguments.drop_back(intrinsic.takesCount ? 1 : 0));
  if (!commonType(c, operands, call.user()))
    operands[0] =
        convert(c, operands[0], c.types.number(intrinsic.onFloats ? Scalar::F32 : Scalar::U32));
  unsigned accepts = (intrinsic.onFloats ? Floats : 0) | (intrinsic.onIntegers ? Integers : 0);
  return applyLanewise(
      c, operands, accepts, call.user(), [&](Type type, ArrayRef<const Node *> in) {
        SmallVector<const Node *> inputs(in);
        if (intrinsic.takesCount)
          inputs.push_back(countAs(c, call[1],
                                   type->isFloat() ? c.types.withLane(type, Scalar::I32) : type,
                                   /*saturates=*/false));
        return c.add({.kind = isRaw ? Node::Kind::RawIntrinsic : Node::Kind::Intrinsic,
                      .type = intrinsic.isPredicate ? c.types.withLane(type, Scalar::Bool) : type,
                      .operands = inputs,
                      .number = intrinsic.number});
      });
}

} // namespace

ArrayRef<Builtin> mathBuiltins() {
  static constexpr Builtin table[] = {
      {"abs", Id::Abs, checkUniform<Numbers>, 1},
      {"min", Id::Min, checkUniform<Numbers>, 2},
      {"max", Id::Max, checkUniform<Numbers>, 2},
      {"minimum", Id::Minimum, checkUniform<Numbers>, 2},
      {"maximum", Id::Maximum, checkUniform<Numbers>, 2},
      {"clamp", Id::Clamp, checkUniform<Numbers>, 3},
      {"pmin", Id::PMin, checkUniform<Floats>, 2},
      {"pmax", Id::PMax, checkUniform<Floats>, 2},
      {"floor", Id::Floor, checkUniform<Floats>, 1},
      {"ceil", Id::Ceil, checkUniform<Floats>, 1},
      {"trunc", Id::Trunc, checkUniform<Floats>, 1},
      {"round", Id::Round, checkUniform<Floats>, 1},
      {"copysign", Id::CopySign, checkUniform<Floats>, 2},
      {"sqrt", Id::Sqrt, checkUniform<Floats>, 1},
      {"rsqrt", Id::RSqrt, checkUniform<Floats>, 1},
      {"fma", Id::Fma, checkUniform<Floats>, 3},
      {"mul_add", Id::MulAdd, checkUniform<Numbers>, 3},
      {"ldexp", Id::Ldexp, checkLdexp, 2},
      {"exp", Id::Exp, checkUniform<Floats>, 1},
      {"exp2", Id::Exp2, checkUniform<Floats>, 1},
      {"log", Id::Log, checkUniform<Floats>, 1},
      {"log2", Id::Log2, checkUniform<Floats>, 1},
      {"pow", Id::Pow, checkUniform<Floats>, 2},
      {"sin", Id::Sin, checkUniform<Floats>, 1},
      {"cos", Id::Cos, checkUniform<Floats>, 1},
      {"tanh", Id::Tanh, checkUniform<Floats>, 1},
      {"erf", Id::Erf, checkUniform<Floats>, 1},
      {"tan", Id::Tan, checkUniform<Floats>, 1},
      {"asin", Id::Asin, checkUniform<Floats>, 1},
      {"acos", Id::Acos, checkUniform<Floats>, 1},
      {"atan", Id::Atan, checkUniform<Floats>, 1},
      {"atan2", Id::Atan2, checkUniform<Floats>, 2},
      {"sinh", Id::Sinh, checkUniform<Floats>, 1},
      {"cosh", Id::Cosh, checkUniform<Floats>, 1},
      {"log1p", Id::Log1p, checkUniform<Floats>, 1},
      {"expm1", Id::Expm1, checkUniform<Floats>, 1},
      {"hypot", Id::Hypot, checkUniform<Floats>, 2},
      {"cbrt", Id::Cbrt, checkUniform<Floats>, 1},
      {"erfc", Id::Erfc, checkUniform<Floats>, 1},
      {"sigmoid", Id::Sigmoid, checkUniform<Floats>, 1},
      {"isnan", Id::IsNaN, checkClassify, 1},
      {"isinf", Id::IsInf, checkClassify, 1},
      {"clz", Id::Clz, checkBitFunction, 1},
      {"ctz", Id::Ctz, checkBitFunction, 1},
      {"popcount", Id::PopCount, checkBitFunction, 1},
      {"mul_hi", Id::MulHi, checkBitFunction, 2},
      {"rotl", Id::RotL, checkRotate, 2},
      {"rotr", Id::RotR, checkRotate, 2},
      {"bitselect", Id::BitSelect, checkUniform<Integers>, 3},
      {"add_sat", Id::AddSat, checkSaturating, 2},
      {"sub_sat", Id::SubSat, checkSaturating, 2},
      {"avg_round", Id::AvgRound, checkSaturating, 2},
      {"q15_mul", Id::Q15Mul, checkSaturating, 2},
  };
  return table;
}

const Builtin *findLibraryBuiltin(StringRef name) {
  static constexpr Builtin convert{"__raw_convert", Id::RawConvert, checkRawConvert, 1, 1};
  static constexpr Builtin intrinsic{"__", Id::Intrinsic, checkIntrinsic, {1, 3}};
  return name == convert.name ? &convert : name.starts_with("__") ? &intrinsic : nullptr;
}

} // namespace kernelc::sema
