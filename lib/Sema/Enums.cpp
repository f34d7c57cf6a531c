#include "Enums.h"

#include "Conversions.h"
#include "Operators.h"
#include "Places.h"

namespace kernelc::sema {

Operand caseOf(Context &c, Type type, const Expr &syntax) {
  c.step(type->cases.size() / 64);
  auto found = llvm::find(type->cases, syntax.name);
  if (found != type->cases.end())
    return c.constant(type, found - type->cases.begin());
  Range name = syntax.range;
  name.begin = name.end - syntax.name.size();
  std::vector<std::string_view> candidates(type->cases.begin(), type->cases.end());
  c.reporter.fail({.range = name,
                   .message = quoted(type) + " has no case '" + syntax.name.str() + "'",
                   .suggestion = std::string(closestName(syntax.name, candidates))});
}

std::string spellCase(StringRef name, Type type, std::uint64_t number) {
  return name.str() + (number < type->cases.size() ? "." + type->cases[number]
                                                   : "(" + std::to_string(number) + ")");
}

Operand numberOf(Context &c, const Operand &value) {
  return c.add({Node::Kind::Bitcast, c.types.u32(), read(c, value).node}).at(value.range);
}

Operand constructEnum(Context &c, Type type, ArrayRef<Operand> arguments) {
  if (arguments.size() != 1)
    c.fail(c.here, quoted(type) + " takes one value, not " + Twine(arguments.size()));
  const Operand &given = arguments.front();
  if (isEnum(given) && given.type == type)
    return given;
  Operand integer = settleInteger(c, given, "the number of a " + quoted(type), /*saturates=*/false);
  return c.add({Node::Kind::Bitcast, type, convert(c, integer, c.types.u32()).node});
}

Operand compareEnums(Context &c, Operator op, const Operand &left, const Operand &right) {
  const Operand &known = isEnum(left) ? left : right;
  if (op != Operator::Eq && op != Operator::Ne)
    c.fail(c.here, "'" + spellingOf(op) + "' does not apply to the enum " + known.describe() +
                       "; convert it with u32(...)");
  Operand first = numberOf(c, coerce(c, left, known.type, "the comparison"));
  return applyBinary(c, op, first, numberOf(c, coerce(c, right, known.type, "the comparison")));
}

} // namespace kernelc::sema
