#include "Comparison.h"

#include "Literals.h"

#include <algorithm>
#include <cmath>

namespace kernelc::cli {
namespace {

/// A rounding difference can flip a comparison, and so change an integer by any amount.
constexpr double kIntegerShare = 0.01;

/// Compares one buffer.
class Comparison {
public:
  Comparison(const Array &expected, const Array &actual, Standard standard)
      : expected(expected), actual(actual), standard(standard), leaves(leavesOf(expected.type)) {
    if (expected.bytes == actual.bytes)
      return;
    measureScale();
    forEachValue([&](std::uint64_t index, const kc_type *type, std::uint64_t offset) {
      compare(index, type, loadBits(expected.bytes, offset, type),
              loadBits(actual.bytes, offset, type));
    });
  }

  bool passes() const {
    return wrongFloats == 0 && static_cast<double>(wrongIntegers) <=
                                   standard.integerShare * static_cast<double>(values());
  }

  std::string describeFailure(const std::string &name, const std::string &reference) const {
    std::uint64_t index = firstWrong.value_or(0), offset = index * kc_type_bits(expected.type);
    return std::to_string(wrongFloats + wrongIntegers) + " of " + std::to_string(values()) +
           " values differ; " + name + "[" + std::to_string(index) + "] is " +
           formatValue(actual.bytes, offset, actual.type) + ", and " + reference + " has " +
           formatValue(expected.bytes, offset, expected.type);
  }

  std::uint64_t wrongIntegers = 0, wrongFloats = 0, otherNaNs = 0, closeFloats = 0;

private:
  std::uint64_t values() const { return expected.length() * leaves.size(); }

  template <typename Visit>
  void forEachValue(Visit visit) const {
    for (std::uint64_t index = 0, length = expected.length(); index < length; ++index)
      for (const Leaf &leaf : leaves)
        visit(index, leaf.type, index * kc_type_bits(expected.type) + leaf.bitOffset);
  }

  /// Where terms cancel, the error follows their size and not the result's. The buffer's typical
  /// magnitude stands in for that size.
  void measureScale() {
    std::vector<double> magnitudes;
    forEachValue([&](std::uint64_t, const kc_type *type, std::uint64_t offset) {
      double value =
          isFloat(type) ? kc_float_decode(type, loadBits(expected.bytes, offset, type)) : 0;
      if (std::isnormal(value))
        magnitudes.push_back(std::abs(value));
    });
    auto median = magnitudes.begin() + std::ssize(magnitudes) / 2;
    std::ranges::nth_element(magnitudes, median);
    scale = magnitudes.empty() ? 0 : *median;
  }

  bool isClose(const kc_type *type, std::uint64_t want, std::uint64_t got) const {
    if (!standard.tolerance)
      return false;
    double wanted = kc_float_decode(type, want);
    double error = std::abs(kc_float_decode(type, got) - wanted);
    // However small an error is, a store can round it up to a whole step of a narrow type.
    bool isOneStep = kc_type_bits(type) < 32 && (want + 1 == got || got + 1 == want);
    return std::isfinite(error) &&
           (isOneStep || error <= *standard.tolerance * (std::abs(wanted) + scale));
  }

  void compare(std::uint64_t index, const kc_type *type, std::uint64_t want, std::uint64_t got) {
    if (want == got)
      return;
    if (isFloat(type) && standard.freeNaNs && std::isnan(kc_float_decode(type, want)) &&
        std::isnan(kc_float_decode(type, got))) {
      ++otherNaNs;
    } else if (isFloat(type) && isClose(type, want, got)) {
      ++closeFloats;
    } else {
      ++(isFloat(type) ? wrongFloats : wrongIntegers);
      firstWrong = firstWrong.value_or(index);
    }
  }

  const Array &expected, &actual;
  Standard standard;
  std::vector<Leaf> leaves;
  double scale = 0;
  std::optional<std::uint64_t> firstWrong;
};

} // namespace

FloatUse findFloatUse(kc_kernel *instance) {
  kc_blob *blob = nullptr;
  if (kc_kernel_compile(instance, "", KC_OUTPUT_IR, nullptr, &blob) != KC_OK)
    return {true, true, false}; // Neither a bundle nor a recipe says.
  Handle<kc_blob> owner(blob);
  std::string_view ir = static_cast<const char *>(kc_blob_data(blob));

  FloatUse use;
  for (std::size_t start = 0, end = 0; start < ir.size(); start = end + 1) {
    end = std::min(ir.find('\n', start), ir.size());
    std::string line(ir.substr(start, end - start));
    auto has = [&](const std::string &text) { return line.find(text) != std::string::npos; };
    // The mode follows the kind, unless it is `precise`.
    auto hasOp = [&](const std::string &op) { return has(op + " ") || has(op + "("); };
    auto isMath = [&](std::initializer_list<std::string> kinds) {
      return std::ranges::any_of(kinds, [&](auto &kind) { return hasOp("kc.math " + kind); });
    };
    use.arithmetic |= isMath({"add", "sub", "mul", "div", "rem", "sqrt", "fma", "ldexp", "floor",
                              "ceil", "trunc", "round", "minimum", "maximum"}) ||
                      (has("kc.collective") && (has("f32") || has("f64")));
    use.approximations |= isMath(
        {"mul_add", "rsqrt", "exp", "exp2", "log", "log2", "pow", "sin", "cos", "tanh", "erf"});
    use.approximations |= hasOp("kc.tile_mma") && has("accumulator<f32");
    use.atomicSums |= hasOp("kc.atomic addf");
  }
  return use;
}

Standard standardFor(const Invocation &invocation, std::string_view mode, FloatUse use,
                     bool roundsAlike) {
  bool computes = use.arithmetic || use.approximations;
  bool isFixed =
      mode == "exact" || !computes || (mode == "precise" && roundsAlike && !use.approximations);
  if (isFixed && !use.atomicSums)
    return {mode == "fast" || (mode == "precise" && computes)};
  return {true, invocation.tolerance.value_or(mode == "fast" ? 1e-3 : 1e-5), kIntegerShare};
}

std::vector<Array> resultsOn(kc_device *device, const Call &call, kc_kernel *candidate) {
  DeviceCall launched(call, device, candidate);
  launched.launch();
  check(kc_device_finish(device));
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
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!expected[i].type)
      continue;
    Comparison comparison(expected[i], actual[i], standard);
    if (!comparison.passes())
      faults.push_back(comparison.describeFailure(call.arguments[i].name, reference));
    differences.integers += comparison.wrongIntegers;
    differences.floats += comparison.closeFloats;
    differences.nans += comparison.otherNaNs;
  }
  if (!faults.empty())
    differences.fault = join(faults, "; ") + " (" +
                        (standard.tolerance ? formatNumber("tolerance %g", *standard.tolerance)
                                            : "bits must be equal") +
                        ")";
  return differences;
}

} // namespace kernelc::cli
