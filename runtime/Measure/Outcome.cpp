#include "Outcome.h"

#include "ABI/Support.h"
#include "kernelc/ABI/ValueText.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace kernelc {
namespace {

/// An error beyond this is no rounding, and a tolerance that hid it would hide anything.
constexpr double kLargestRounding = 0.1;

std::string spellNumber(double number) {
  char text[32];
  return {text, std::to_chars(text, std::end(text), number, std::chars_format::general, 6).ptr};
}

/// "y[7]", or for a tensor "y[1, 3]".
std::string nameElement(const kc_parameter &parameter, const View &view, std::uint64_t index) {
  std::string position;
  for (std::uint32_t d = parameter.rank; d-- > 1; index /= view.geometry.sizes[d])
    position.insert(0, format(", {}", {index % view.geometry.sizes[d]}));
  return format("{}[{}{}]", {parameter.name, index, position});
}

/// To two digits.
double roundedUp(double number) {
  double unit = std::pow(10, std::floor(std::log10(number)) - 1);
  return (std::floor(number / unit) + 1) * unit;
}

} // namespace

Outcome compareResults(const Call &call, const Results &expected, const Results &actual,
                       const Standard &standard, std::string_view reference) {
  std::string faults;
  double neededTolerance = 0;
  std::uint64_t integers = 0, floats = 0, nans = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!call.isMutable(i))
      continue;
    const View &view = call.buffer(i);
    Comparison comparison(view.type, view.length, expected[i], actual[i], standard);
    if (!comparison.passes()) {
      std::uint64_t index = comparison.firstWrong.value_or(0), bit = index * view.type->bits;
      appendItem(faults,
                 format("{} of {} values differ; {} is {}, and {} has {}",
                        {comparison.wrongFloats + comparison.wrongIntegers, comparison.values,
                         nameElement(call.kernel.parameters[i], view, index),
                         formatValue(actual[i], bit, view.type), reference,
                         formatValue(expected[i], bit, view.type)}),
                 "; ");
    }
    neededTolerance =
        std::max(neededTolerance, comparison.integersPass ? comparison.neededTolerance : HUGE_VAL);
    integers += comparison.wrongIntegers;
    floats += comparison.closeFloats;
    nans += comparison.otherNaNs;
  }

  std::string demand =
      standard.tolerance ? "tolerance " + spellNumber(*standard.tolerance) : "bits must be equal";
  if (!faults.empty())
    return {KC_VERDICT_WRONG, format("{} ({})", {faults, demand}),
            neededTolerance <= kLargestRounding ? roundedUp(neededTolerance) : 0};

  std::string notes;
  if (floats)
    notes = format("{} floats differ within {}", {floats, demand});
  if (integers)
    appendItem(notes,
               format("{} integers differ, within a tolerance of {}% of them",
                      {integers, spellNumber(100 * standard.integerShare)}),
               "; ");
  if (notes.empty())
    notes = nans ? "equal bits, but for those of NaNs" : "equal bits";
  return {KC_VERDICT_OK, notes};
}

} // namespace kernelc
