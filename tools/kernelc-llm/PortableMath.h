// Math functions with the same bits on every machine, which those of the C library do not have.
// They use only operations that IEEE 754 defines, and are good to about 1e-15.

#ifndef KERNELC_LLM_PORTABLEMATH_H
#define KERNELC_LLM_PORTABLEMATH_H

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace kernelc::llm::portable {

// A fused multiply-add would round differently, so CMakeLists.txt forbids contraction.

inline double exp(double x) {
  if (std::isnan(x))
    return x;
  // The first part of ln 2 has so few digits that its product with `power` is exact.
  constexpr double kLn2 = 0x1.62e42feep-1, kRestOfLn2 = 0x1.a39ef35793c76p-33;
  x = std::clamp(x, -800.0, 800.0);
  const double power = std::round(x * std::numbers::log2e);
  const double rest = x - power * kLn2 - power * kRestOfLn2;
  double sum = 1;
  for (int n = 14; n > 0; --n)
    sum = 1 + sum * (rest / n);
  return std::ldexp(sum, static_cast<int>(power));
}

/// NaN unless x is positive and finite.
inline double log(double x) {
  if (x <= 0 || !std::isfinite(x))
    return NAN;
  int power = 0;
  const double fraction = std::frexp(x, &power), ratio = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int n = 35; n > 0; n -= 2)
    sum = 1.0 / n + sum * (ratio * ratio);
  return 2 * ratio * sum + power * std::numbers::ln2;
}

/// The error grows with the angle, as that of the angle's own rounding does.
inline std::pair<double, double> cosAndSin(double angle) {
  const double x = std::remainder(angle, 2 * std::numbers::pi);
  double cosine = 1, sine = 1;
  for (int n = 28; n > 0; n -= 2) {
    cosine = 1 - cosine * (x * x / (n * (n - 1)));
    sine = 1 - sine * (x * x / (n * (n + 1)));
  }
  return {cosine, sine * x};
}

} // namespace kernelc::llm::portable

#endif
