#include "Results.h"

#include "Data/Literals.h"

#include <algorithm>
#include <cmath>

namespace kernelc::cli {
namespace {

/// An error beyond this is no rounding, and a tolerance that hid it would hide anything.
constexpr double kLargestRounding = 0.1;

/// "y[7]", or for a tensor "y[1, 3]".
std::string nameElement(const Argument &argument, std::uint64_t index) {
  Shape position = argument.isTensor ? argument.data.shape : Shape(1);
  for (std::size_t d = position.size(); d-- > 1; index /= argument.data.shape[d])
    position[d] = index % argument.data.shape[d];
  position[0] = index;
  return argument.name + "[" + joinSizes(position) + "]";
}

std::string describeFailure(const Comparison &comparison, const Argument &argument,
                            const Array &expected, const Array &actual,
                            const std::string &reference) {
  std::uint64_t index = comparison.firstWrong.value_or(0);
  std::uint64_t offset = index * kc_type_bits(expected.type);
  return std::to_string(comparison.wrongFloats + comparison.wrongIntegers) + " of " +
         std::to_string(comparison.values) + " values differ; " + nameElement(argument, index) +
         " is " + formatValue(actual.bytes, offset, actual.type) + ", and " + reference + " has " +
         formatValue(expected.bytes, offset, expected.type);
}

std::string describeDemand(const Standard &standard, double neededTolerance) {
  if (!standard.tolerance)
    return "bits must be equal";
  std::string text = formatNumber("tolerance %g", *standard.tolerance);
  if (neededTolerance > kLargestRounding)
    return text;
  // Two digits, rounded up.
  double unit = std::pow(10, std::floor(std::log10(neededTolerance)) - 1);
  return text + formatNumber("; --tolerance %.2g would pass",
                             (std::floor(neededTolerance / unit) + 1) * unit);
}

} // namespace

std::vector<Array> resultsOn(const Device &device, const Call &call, const Kernel &candidate) {
  DeviceCall launched(call, device, candidate);
  launched.launch();
  device.finish();
  std::vector<Array> results(call.arguments.size());
  for (std::size_t i = 0; i < results.size(); ++i)
    if (call.arguments[i].kind == KC_PARAMETER_MUTABLE_BUFFER)
      results[i] = launched.download(i);
  return results;
}

Differences compareResults(const Call &call, const std::vector<Array> &expected,
                           const std::vector<Array> &actual, Standard standard,
                           const std::string &reference) {
  Differences differences;
  std::vector<std::string> faults;
  double neededTolerance = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!expected[i].type)
      continue;
    Comparison comparison(expected[i].type, expected[i].length(), expected[i].bytes,
                          actual[i].bytes, standard);
    if (!comparison.passes())
      faults.push_back(
          describeFailure(comparison, call.arguments[i], expected[i], actual[i], reference));
    neededTolerance =
        std::max(neededTolerance, comparison.integersPass ? comparison.neededTolerance : HUGE_VAL);
    differences.integers += comparison.wrongIntegers;
    differences.floats += comparison.closeFloats;
    differences.nans += comparison.otherNaNs;
  }
  if (!faults.empty())
    differences.fault = join(faults, "; ") + " (" + describeDemand(standard, neededTolerance) + ")";
  return differences;
}

} // namespace kernelc::cli
