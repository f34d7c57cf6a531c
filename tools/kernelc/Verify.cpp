// `kernelc verify`: each device's results against the interpreter's.

#include "Call.h"
#include "Files.h"
#include "Literals.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

namespace kernelc::cli {
namespace {

/// The kinds of float operation in a kernel, which decide what its mode promises.
struct FloatUse {
  /// Operations that IEEE 754 defines to the last bit.
  bool arithmetic = false;
  /// Functions with an error bound, and `mul_add`, which may or may not fuse.
  bool approximations = false;
  /// Sums in an order that the device picks.
  bool atomicSums = false;
};

FloatUse findFloatUse(kc_kernel *instance) {
  kc_blob *blob = nullptr;
  if (kc_kernel_compile(instance, "", KC_OUTPUT_IR, nullptr, &blob) != KC_OK)
    return {true, true, false}; // A bundle no longer says.
  Handle<kc_blob> owner(blob);
  std::string_view ir = static_cast<const char *>(kc_blob_data(blob));

  FloatUse use;
  for (std::size_t start = 0, end = 0; start < ir.size(); start = end + 1) {
    end = std::min(ir.find('\n', start), ir.size());
    std::string line(ir.substr(start, end - start));
    auto has = [&](const std::string &text) { return line.find(text) != std::string::npos; };
    auto isMath = [&](std::initializer_list<std::string> kinds) {
      return std::ranges::any_of(kinds, [&](auto &kind) { return has("kc.math " + kind + " "); });
    };
    use.arithmetic |= isMath({"add", "sub", "mul", "div", "rem", "sqrt", "fma", "ldexp", "floor",
                              "ceil", "trunc", "round", "minimum", "maximum"}) ||
                      (has("kc.collective") && (has("f32") || has("f64")));
    use.approximations |= isMath(
        {"mul_add", "rsqrt", "exp", "exp2", "log", "log2", "pow", "sin", "cos", "tanh", "erf"});
    use.atomicSums |= has("kc.atomic") && has(" addf ");
  }
  return use;
}

/// What a device's results must meet.
struct Standard {
  /// Any NaN is as good as another.
  bool freeNaNs = false;
  /// Relative to a value's magnitude plus the median of its buffer; none for equal bits.
  std::optional<double> tolerance;
};

Standard standardFor(const Invocation &invocation, std::string_view mode, FloatUse use,
                     const kc_device_info &device) {
  bool isIeee = ("," + std::string(device.features) + ",").find(",ieee,") != std::string::npos;
  bool computes = use.arithmetic || use.approximations;
  bool isFixed =
      mode == "exact" || !computes || (mode == "precise" && isIeee && !use.approximations);
  if (isFixed && !use.atomicSums)
    return {mode == "fast" || (mode == "precise" && computes)};
  return {true, invocation.tolerance.value_or(mode == "fast" ? 1e-3 : 1e-5)};
}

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

  /// A rounding difference can flip a comparison, and so change an integer by any amount.
  static constexpr double kIntegerShare = 0.01;

  bool passes() const {
    return wrongFloats == 0 &&
           static_cast<double>(wrongIntegers) <=
               (standard.tolerance ? kIntegerShare * static_cast<double>(values()) : 0);
  }

  std::string describeFailure(const std::string &name) const {
    std::uint64_t index = firstWrong.value_or(0), offset = index * kc_type_bits(expected.type);
    return std::to_string(wrongFloats + wrongIntegers) + " of " + std::to_string(values()) +
           " values differ; " + name + "[" + std::to_string(index) + "] is " +
           formatValue(actual.bytes, offset, actual.type) + ", and the interpreter has " +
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

/// The `mut` buffers after one launch, by argument; the other entries have no type.
std::vector<Array> resultsOn(kc_device *device, const Call &call) {
  DeviceCall launched(call, device);
  launched.launch();
  check(kc_device_finish(device));
  std::vector<Array> results(call.arguments.size());
  for (std::size_t i = 0; i < results.size(); ++i)
    if (call.arguments[i].kind == KC_PARAMETER_MUTABLE_BUFFER)
      results[i] = launched.download(i);
  return results;
}

std::string formatNumber(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%g", value);
  return text;
}

void printRow(const std::string &device, const char *verdict, const std::string &detail) {
  std::printf("%-9s %-8s %s\n", device.c_str(), verdict, detail.c_str());
}

/// Prints the device's row, and says whether it agrees.
bool judge(const char *device, const Call &call, const std::vector<Array> &expected,
           const std::vector<Array> &actual, Standard standard) {
  std::vector<std::string> faults;
  std::uint64_t integers = 0, floats = 0, nans = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!expected[i].type)
      continue;
    Comparison comparison(expected[i], actual[i], standard);
    if (!comparison.passes())
      faults.push_back(comparison.describeFailure(call.arguments[i].name));
    integers += comparison.wrongIntegers;
    floats += comparison.closeFloats;
    nans += comparison.otherNaNs;
  }

  std::string tolerance = "tolerance " + formatNumber(standard.tolerance.value_or(0));
  if (!faults.empty()) {
    printRow(device, "FAILED",
             join(faults, "; ") + " (" + (standard.tolerance ? tolerance : "bits must be equal") +
                 ")");
    return false;
  }
  std::vector<std::string> notes;
  if (floats)
    notes.push_back(std::to_string(floats) + " floats differ within " + tolerance);
  if (integers)
    notes.push_back(std::to_string(integers) + " integers differ, within a tolerance of " +
                    formatNumber(100 * Comparison::kIntegerShare) + "% of them");
  if (notes.empty())
    notes.emplace_back(nans ? "equal bits, but for those of NaNs" : "equal bits");
  printRow(device, "ok", join(notes, "; "));
  return true;
}

} // namespace

void verifyCommand(const Invocation &invocation) {
  Session session(invocation);
  session.silenceKernels();
  Call call(session, invocation);
  kc_kernel *instance = call.instance.get();
  std::vector<Array> expected = resultsOn(session.openDevice("ref", instance).get(), call);
  FloatUse use = findFloatUse(instance);
  std::string mode = kc_kernel_mode(instance);
  std::printf("%s, mode %s, against the interpreter\n", kc_kernel_name(instance), mode.c_str());

  Failures failures;
  auto verify = [&](kc_device *device) {
    const kc_device_info &info = *kc_device_get_info(device);
    if (!judge(info.name, call, expected, resultsOn(device, call),
               standardFor(invocation, mode, use, info)))
      failures.add(std::string(info.name) + " disagrees with the interpreter");
  };
  auto skip = [](const std::string &name, const std::string &why) {
    printRow(name, "skipped", why);
  };
  failures.attempt("", [&] { session.forEachDevice(instance, verify, skip); });
  failures.throwIfAny();
}

} // namespace kernelc::cli
