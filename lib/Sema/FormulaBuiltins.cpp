// The built-ins that are short formulas of other operations. Each is written out as the manual
// gives it, so mode `exact` has the same bits everywhere and no target needs to know them.

#include "Builtins.h"
#include "Conversions.h"
#include "Lanes.h"
#include "Literals.h"
#include "Operators.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace kernelc::sema {
namespace {

using Id = BuiltinId;

/// A value in a formula. C++ may evaluate an operator's operands in either order, so only one of
/// the two may add nodes, or the IR would depend on the compiler that built this.
struct Term {
  Context *c;
  Operand value;

  Term with(const Operand &other) const { return {c, other}; }
  Term number(int integer) const {
    return with(materialize(*c, integerLiteral(*c, integer), value.type));
  }
  Term apply(Operator op, const Term &right) const {
    return with(applyBinary(*c, op, value, right.value));
  }
  Term operator+(const Term &right) const { return apply(Operator::Add, right); }
  Term operator-(const Term &right) const { return apply(Operator::Sub, right); }
  Term operator*(const Term &right) const { return apply(Operator::Mul, right); }
  Term operator/(const Term &right) const { return apply(Operator::Div, right); }
};

using Terms = ArrayRef<Term>;

Term call(Id id, Terms in) {
  const Term &first = in.front();
  return first.with(
      addBuiltin(*first.c, Node::Kind::Lanewise, id, first.value.type,
                 llvm::map_to_vector(in, [](const Term &term) { return term.value.node; })));
}

Term select(const Term &condition, const Term &ifTrue, const Term &ifFalse) {
  return condition.with(applySelect(*condition.c, condition.value, ifTrue.value, ifFalse.value));
}

Term dot(const Term &a, const Term &b) { return a.with(sumOfLanes(*a.c, (a * b).value)); }

Term cross(Terms in) {
  auto turned = [](const Term &v, ArrayRef<unsigned> lanes) {
    return v.with(pickLanes(*v.c, v.value, v.value, lanes));
  };
  auto product = [&](ArrayRef<unsigned> left, ArrayRef<unsigned> right) {
    Term factor = turned(in[0], left);
    return factor * turned(in[1], right);
  };
  Term first = product({1, 2, 0}, {2, 0, 1});
  return first - product({2, 0, 1}, {1, 2, 0});
}

Term length(Terms in) { return call(Id::Sqrt, dot(in[0], in[0])); }
Term distance(Terms in) { return length(in[0] - in[1]); }
Term normalize(Terms in) { return in[0] * call(Id::RSqrt, dot(in[0], in[0])); }

Term reflect(Terms in) {
  Term along = dot(in[0], in[1]);
  return in[0] - along.number(2) * along * in[1];
}

Term mix(Terms in) {
  Term first = in[0] * (in[2].number(1) - in[2]);
  return first + in[1] * in[2];
}

Term smoothstep(Terms in) {
  Term rise = in[2] - in[0];
  Term t = call(Id::Clamp, {rise / (in[1] - in[0]), rise.number(0), rise.number(1)});
  Term square = t * t;
  return square * (t.number(3) - t.number(2) * t);
}

Term fract(Terms in) { return in[0] - call(Id::Floor, in[0]); }

Term sign(Terms in) {
  const Term &x = in[0];
  Term rest =
      x.value.type->isSigned() ? select(x.apply(Operator::Lt, x.number(0)), x.number(-1), x) : x;
  return select(x.apply(Operator::Gt, x.number(0)), x.number(1), rest);
}

/// `(a + b - 1) / b` could wrap, and would be wrong for a negative quotient.
Term ceilDiv(Terms in) {
  Term zero = in[0].number(0);
  Term quotient = in[0] / in[1];
  Term remainder = in[0].apply(Operator::Rem, in[1]);
  Term roundsUp = remainder.apply(Operator::Ne, zero);
  if (zero.value.type->isSigned())
    roundsUp = roundsUp.apply(Operator::And,
                              remainder.apply(Operator::Xor, in[1]).apply(Operator::Ge, zero));
  return quotient + zero.with(convert(*zero.c, roundsUp.value, zero.value.type));
}

/// Its arguments are first brought to one type.
template <Term (*Formula)(Terms), unsigned Accepted = Floats>
Operand checkLanewise(Context &c, const BuiltinCall &builtin) {
  return applyLanewise(
      c, builtin.arguments, Accepted, builtin.user(), [&c](Type, ArrayRef<const Node *> inputs) {
        return Formula(llvm::map_to_vector(
                           inputs, [&](const Node *input) { return Term{&c, c.valueOf(input)}; }))
            .value;
      });
}

template <Term (*Formula)(Terms), unsigned Accepted = Floats>
Operand checkGeometric(Context &c, const BuiltinCall &builtin) {
  bool needsTriples = builtin.id == Id::Cross;
  for (const Operand &argument : builtin.arguments)
    if (!argument.isNumber() ||
        !(needsTriples ? argument.type->isTriple() : argument.type->isVector()))
      c.fail(argument.range,
             builtin.user() + " needs a vector" + (needsTriples ? " of 3 lanes" : "") + ", not " +
                 argument.describe() +
                 (builtin.id == Id::Length && argument.hasType() && argument.type->element
                      ? "; the number of elements is 'len'"
                      : ""));
  return checkLanewise<Formula, Accepted>(c, builtin);
}

} // namespace

ArrayRef<Builtin> formulaBuiltins() {
  static constexpr Builtin table[] = {
      {"cross", Id::Cross, checkGeometric<cross, Numbers>, 2},
      {"length", Id::Length, checkGeometric<length>, 1},
      {"distance", Id::Distance, checkGeometric<distance>, 2},
      {"normalize", Id::Normalize, checkGeometric<normalize>, 1},
      {"reflect", Id::Reflect, checkGeometric<reflect>, 2},
      {"mix", Id::Mix, checkLanewise<mix>, 3},
      {"smoothstep", Id::SmoothStep, checkLanewise<smoothstep>, 3},
      {"fract", Id::Fract, checkLanewise<fract>, 1},
      {"sign", Id::Sign, checkLanewise<sign, Numbers>, 1},
      {"ceil_div", Id::CeilDiv, checkLanewise<ceilDiv, Integers>, 2},
  };
  return table;
}

} // namespace kernelc::sema
