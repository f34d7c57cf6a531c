#include "Matches.h"

#include "Constants.h"
#include "Conversions.h"
#include "Enums.h"
#include "Expressions.h"
#include "Operators.h"

namespace kernelc::sema {

Match::Match(Context &c, const Stmt &stmt) : c(c) {
  Operand given = checkValue(c, *stmt.value);
  type = defaultType(c, given);
  if (!type || (!type->isEnum() && !(type->isScalar() && type->isInteger())))
    c.fail(given.range, "'match' needs an enum or an integer, not " + given.describe());
  subject = type->isEnum() ? numberOf(c, given) : settleInteger(c, settle(c, given), "the subject");
  count = type->isEnum() ? __int128(type->cases.size()) : __int128(1) << type->laneBits();
  lowest = type->isSigned() ? -count / 2 : 0;

  for (const Arm &arm : stmt.arms) {
    valuesByArm.emplace_back();
    for (const Expr *syntax : arm.values) {
      __int128 value = evaluate(*syntax);
      if (auto [earlier, isNew] = seen.try_emplace(value, syntax->range); !isNew)
        c.fail(syntax->range,
               spell(value) + " already has an arm, on line " + Twine(earlier->second.line));
      valuesByArm.back().push_back(value);
    }
  }
  if (!stmt.arms.back().values.empty())
    requireExhaustive(stmt);
}

__int128 Match::evaluate(const Expr &syntax) const {
  Operand written = evaluateConstant(c, syntax);
  Operand integer = asConstant(c, [&] {
    return type->isEnum() ? numberOf(c, coerce(c, written, type, "an arm"))
                          : settleInteger(c, written, "an arm's value");
  });
  __int128 value = integer.integer().value_or(0);
  if (!type->isEnum() && (value < lowest || value >= lowest + count))
    c.fail(syntax.range, toString(value) + " does not fit in " + quoted(type));
  return value;
}

std::string Match::spell(__int128 value) const {
  return type->isEnum() ? "'" + spellCase(type->name, type, std::uint64_t(value)) + "'"
                        : toString(value);
}

void Match::requireExhaustive(const Stmt &stmt) const {
  constexpr size_t kMaxShown = 8;
  __int128 missing = count - std::distance(seen.begin(), seen.lower_bound(lowest + count));
  if (missing == 0)
    return;
  // From 0 upwards, and then the negative ones.
  std::vector<std::string> shown;
  for (__int128 step = 0; step < count && shown.size() < (type->isEnum() ? kMaxShown : 3); ++step)
    if (__int128 value = step < lowest + count ? step : step - count; !seen.contains(value))
      shown.push_back(spell(value));
  c.fail(stmt.range, "this 'match' has no arm for " + llvm::join(shown, ", ") +
                         (missing > std::ssize(shown) ? " and other values" : "") + "; add " +
                         (missing == 1 ? "it" : "them") + ", or end with '_ => { ... }'");
}

std::optional<size_t> Match::knownArm() const {
  std::optional<__int128> value = subject.integer();
  if (!value && valuesByArm.size() > 1)
    return std::nullopt;
  // The last arm takes whatever the others leave, such as a number that is no case of the enum.
  size_t arm = 0;
  while (arm + 1 < valuesByArm.size() && !llvm::is_contained(valuesByArm[arm], value))
    ++arm;
  return arm;
}

Operand Match::isInArms(size_t begin, size_t end) const {
  Operand result;
  for (size_t arm = begin; arm < end; ++arm)
    for (__int128 value : valuesByArm[arm]) {
      c.step();
      Operand isEqual =
          applyBinary(c, Operator::Eq, subject, c.constant(subject.type, std::uint64_t(value)));
      result = result.node ? applyBinary(c, Operator::Or, result, isEqual) : isEqual;
    }
  return result;
}

} // namespace kernelc::sema
