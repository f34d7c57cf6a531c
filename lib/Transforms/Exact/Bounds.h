// What is known of the size of an f32, and what IEEE arithmetic makes of that. Rounding never
// crosses a power of two, so a bound on a true result also holds for the rounded one.

#pragma once

#include "kernelc/IR/Dialect.h"

#include <array>

namespace kernelc {

/// Away from 1: toward the subnormals, or toward infinity.
enum Side : std::uint8_t { Down, Up };

struct Bounds {
  /// A value that may be infinite or NaN reaches this far up.
  static constexpr int kEndless = 1000;
  /// The least normal number is 2^-kNormal, and the least of all 2^-kSubnormal.
  static constexpr int kNormal = 126, kSubnormal = 149;
  static constexpr int kFractionBits = 23;

  /// The value is zero or NaN, or its magnitude is from 2^-reach[Down] to 2^reach[Up].
  std::array<int, 2> reach = {kSubnormal, kEndless};
  /// It is a multiple of 2^-places. Cancellation can leave nothing smaller.
  int places = kSubnormal;
  bool mayBeZero = true;
  bool mayBeBelowZero = true;
  bool mayBeNegativeZero = true;
  /// Ordinary data takes it far below 1, as it does an `exp`. This is a guess, and proves nothing.
  bool isOftenTiny = false;

  /// From what makes it, if that is a constant or a conversion.
  static Bounds of(mlir::Value value);

  /// The same, with each field as tight as the others allow.
  [[nodiscard]] Bounds tightened() const;
};

Bounds negationOf(Bounds x);
Bounds magnitudeOf(Bounds x);
Bounds eitherOf(const Bounds &a, const Bounds &b);
Bounds sumOf(const Bounds &a, const Bounds &b);
/// x - x.
Bounds cancellationOf(const Bounds &x);
Bounds productOf(const Bounds &a, const Bounds &b);
Bounds squareOf(const Bounds &x);
/// a * b + c, rounded once.
Bounds fusedOf(const Bounds &a, const Bounds &b, const Bounds &c);
/// For a divisor that is finite and not zero.
Bounds quotientOf(const Bounds &a, const Bounds &b);
/// For an x that is finite and not below zero.
Bounds rootOf(Bounds x);

} // namespace kernelc
