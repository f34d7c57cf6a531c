#include "kernelc/ABI/Comparison.h"

#include <algorithm>
#include <cmath>

namespace kernelc {
namespace {

/// A rounding difference can flip a comparison, and so change an integer by any amount.
constexpr double kIntegerShare = 0.01;
/// The median of more values than this is taken from a sample.
constexpr std::uint64_t kMaxSample = 1 << 20;

/// Where terms cancel, the error follows their size and not the result's. The buffer's typical
/// magnitude stands in for that size.
double medianMagnitude(const kc_type *type, std::uint64_t length, std::string_view bytes) {
  std::vector<Leaf> leaves = leavesOf(type);
  std::erase_if(leaves, [](const Leaf &leaf) { return !isFloat(leaf.type); });
  std::vector<double> magnitudes;
  // Odd, so that the sample is not one column of a matrix whose side is a power of two.
  std::uint64_t step = length * leaves.size() / kMaxSample | 1;
  for (std::uint64_t index = 0; index < length; index += step)
    for (const Leaf &leaf : leaves) {
      double value = kc_float_decode(
          leaf.type, loadBits(bytes, index * kc_type_bits(type) + leaf.bitOffset, leaf.type));
      if (std::isnormal(value))
        magnitudes.push_back(std::abs(value));
    }
  auto median = magnitudes.begin() + std::ssize(magnitudes) / 2;
  std::ranges::nth_element(magnitudes, median);
  return magnitudes.empty() ? 0 : *median;
}

/// The least tolerance that passes `got`.
double errorOf(const kc_type *type, std::uint64_t want, std::uint64_t got, double scale) {
  double wanted = kc_float_decode(type, want);
  double error = std::abs(kc_float_decode(type, got) - wanted);
  if (!std::isfinite(error))
    return HUGE_VAL;
  // However small an error is, a store can round it up to a whole step of a narrow type.
  bool isOneStep = kc_type_bits(type) < 32 && (want + 1 == got || got + 1 == want);
  return isOneStep || error == 0 ? 0 : error / (std::abs(wanted) + scale);
}

} // namespace

Standard Standard::acrossDevices(const kc_kernel *kernel, std::uint32_t floatUse, bool roundsAlike,
                                 std::optional<double> tolerance) {
  bool isFast = floatUse & KC_FLOAT_FAST || std::string_view(kc_kernel_mode(kernel)) == "fast";
  std::uint32_t fixed = KC_FLOAT_EXACT | (roundsAlike ? KC_FLOAT_PRECISE : 0);
  if (floatUse & ~fixed)
    return {true, tolerance.value_or(isFast ? 1e-3 : 1e-5), kIntegerShare};
  return {isFast || floatUse & KC_FLOAT_PRECISE};
}

Standard Standard::acrossConstants(const kc_kernel *kernel, std::uint32_t floatUse,
                                   std::optional<double> tolerance) {
  Standard standard = acrossDevices(kernel, floatUse, /*roundsAlike=*/false, tolerance);
  // The commonest fault of a tile size, a ragged edge left out, changes few values.
  standard.integerShare = 0;
  return standard;
}

Comparison::Comparison(const kc_type *type, std::uint64_t length, std::string_view expected,
                       std::string_view actual, const Standard &standard) {
  std::vector<Leaf> leaves = leavesOf(type);
  values = length * leaves.size();
  if (expected == actual)
    return;
  double scale = standard.tolerance ? medianMagnitude(type, length, expected) : 0;

  auto isWrongFloat = [&](const kc_type *scalar, std::uint64_t want, std::uint64_t got) {
    if (standard.freeNaNs && std::isnan(kc_float_decode(scalar, want)) &&
        std::isnan(kc_float_decode(scalar, got))) {
      ++otherNaNs;
      return false;
    }
    double error = standard.tolerance ? errorOf(scalar, want, got, scale) : HUGE_VAL;
    if (error <= standard.tolerance.value_or(0)) {
      ++closeFloats;
      return false;
    }
    neededTolerance = std::max(neededTolerance, error);
    return true;
  };
  for (std::uint64_t index = 0, bits = kc_type_bits(type); index < length; ++index)
    for (const Leaf &leaf : leaves) {
      std::uint64_t want = loadBits(expected, index * bits + leaf.bitOffset, leaf.type);
      std::uint64_t got = loadBits(actual, index * bits + leaf.bitOffset, leaf.type);
      if (want == got || (isFloat(leaf.type) && !isWrongFloat(leaf.type, want, got)))
        continue;
      ++(isFloat(leaf.type) ? wrongFloats : wrongIntegers);
      firstWrong = firstWrong.value_or(index);
    }
  integersPass =
      static_cast<double>(wrongIntegers) <= standard.integerShare * static_cast<double>(values);
}

} // namespace kernelc
