// The NVIDIA architectures that PTX can be written for, and the instructions that each adds.

#pragma once

#include "kernelc/ABI/Capabilities.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc::codegen {

struct Architecture {
  /// 90 for sm_90.
  unsigned number;
  /// The oldest PTX that we can use for it, which every driver for it accepts: 78 for 7.8.
  unsigned ptxVersion;
  /// The most that a group may ask for.
  unsigned sharedKiB;
};

inline constexpr Architecture kArchitectures[] = {
    {61, 70, 48},   {62, 70, 48},   {70, 70, 96},   {72, 70, 96},  {75, 70, 64},
    {80, 70, 163},  {86, 71, 99},   {87, 74, 163},  {89, 78, 99},  {90, 78, 227},
    {100, 86, 227}, {103, 88, 227}, {110, 90, 227}, {120, 87, 99}, {121, 88, 99},
};

/// The first on which launches can overlap.
inline constexpr unsigned kFirstOverlapArchitecture = 90;

/// A version of PTX that is newer than some GPUs that it adds instructions for. So their drivers
/// may lack it, and a device that has it says so with a feature.
struct LateVersion {
  unsigned number = 0;
  std::optional<Feature> feature;

  bool isIn(const Capabilities &device) const { return !feature || device.has(*feature); }
};

inline constexpr LateVersion kPTX81 = {81, Feature::Ptx81};
inline constexpr LateVersion kPTX84 = {84, Feature::Ptx84};

/// A float conversion in hardware. All round to nearest even, keep subnormals, and make some NaN
/// of a NaN. Those to 8 bits saturate, even from infinity.
struct NativeConversion {
  Scalar from;
  Scalar to;
  unsigned firstArchitecture;
  /// Null where there is only the form for pairs.
  const char *single;
  /// Converts two values at once; null if there is no such form. To f32, it gives two f16.
  const char *pair;
  LateVersion version = {};
};

inline constexpr NativeConversion kNativeConversions[] = {
    {Scalar::F16, Scalar::F32, 70, "cvt.f32.f16", nullptr},
    {Scalar::F32, Scalar::F16, 70, "cvt.rn.f16.f32", nullptr},
    {Scalar::F32, Scalar::F16, 80, nullptr, "cvt.rn.f16x2.f32"},
    {Scalar::F32, Scalar::BF16, 80, nullptr, "cvt.rn.bf16x2.f32"},
    {Scalar::F32, Scalar::F8E4M3, 89, nullptr, "cvt.rn.satfinite.e4m3x2.f32", kPTX81},
    {Scalar::F32, Scalar::F8E5M2, 89, nullptr, "cvt.rn.satfinite.e5m2x2.f32", kPTX81},
    {Scalar::F8E4M3, Scalar::F32, 89, nullptr, "cvt.rn.f16x2.e4m3x2", kPTX81},
    {Scalar::F8E5M2, Scalar::F32, 89, nullptr, "cvt.rn.f16x2.e5m2x2", kPTX81},
};

/// Whether `min.s16x2` is there. PTX 8.0 added it, and 8.1 is the next that devices report.
inline bool hasPairedMinimum(const Architecture &architecture, const Capabilities &device) {
  return architecture.number >= 90 && kPTX81.isIn(device);
}

/// The `raw` form of a math function of f32.
struct Approximation {
  kc::MathKind kind;
  unsigned firstArchitecture;
  const char *instruction;
};

inline constexpr Approximation kApproximations[] = {
    {kc::MathKind::exp2, 61, "ex2.approx.ftz.f32"},
    {kc::MathKind::log2, 61, "lg2.approx.ftz.f32"},
    {kc::MathKind::rsqrt, 61, "rsqrt.approx.ftz.f32"},
    {kc::MathKind::sin, 61, "sin.approx.ftz.f32"},
    {kc::MathKind::cos, 61, "cos.approx.ftz.f32"},
    {kc::MathKind::tanh, 75, "tanh.approx.f32"},
};

/// A type that `mma.sync` multiplies in pieces of 16 by 8 by 32 bytes.
struct WarpProduct {
  Scalar type;
  unsigned firstArchitecture;
  LateVersion version = {};
};

inline constexpr WarpProduct kWarpProducts[] = {
    {Scalar::F16, 80},
    {Scalar::BF16, 80},
    {Scalar::I8, 80},
    {Scalar::F8E4M3, 89, kPTX84},
    {Scalar::F8E5M2, 89, kPTX84},
};

/// The one architecture with `wgmma`. Code that uses it runs on no other.
inline constexpr unsigned kWarpgroupArchitecture = 90;
/// A driver that lacks this version lacks tensor maps too, and so does not report the feature.
inline constexpr unsigned kWarpgroupPTXVersion = 80;

/// Shared memory past this must be dynamic.
inline constexpr uint64_t kStaticSharedBytes = uint64_t{48} * 1024;

} // namespace kernelc::codegen
