// The identity of each built-in function. lib/Sema has their names and rules, and lib/IRGen their
// IR.

#pragma once

#include <cstdint>

namespace kernelc::sema {

// clang-format off
enum class BuiltinId : std::uint8_t {
  // Types, views and debugging.
  Len, View, Shape, Transposed, Position, LoadOr, RowLength,
  Aligned, Select, Saturate, Bitcast, SizeOf, BitWidth, ExponentBits, FractionBits,
  IsFloat, IsSigned, HasInfinity, HasNaN, MaxOf, MinOf, IsFast, IsExact, Has, StaticAssert, Print,
  Assert,
  // Lane by lane.
  Abs, Min, Max, Minimum, Maximum, Clamp, PMin, PMax, Floor, Ceil, Trunc, Round, CopySign, Sqrt,
  RSqrt, Fma, MulAdd, Ldexp, Exp, Exp2, Log, Log2, Pow, Sin, Cos, Tanh, Erf,
  Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Log1p, Expm1, Hypot, Cbrt, Erfc, Sigmoid,
  IsNaN, IsInf, Clz, Ctz,
  PopCount, MulHi, RotL, RotR, BitSelect, AddSat, SubSat, AvgRound, Q15Mul,
  // Across lanes.
  Shuffle, Swizzle, Low, High, Concat, WidenLow, WidenHigh, NarrowSat, Any, All, Bitmask, Sum, Dot,
  Dot2, Dot4, AddPairs, MaxLane, MinLane,
  // Formulas of the others.
  Cross, Length, Distance, Normalize, Reflect, Mix, SmoothStep, Fract, Sign, CeilDiv,
  // Across work-items.
  GlobalId, GlobalSize, LocalId, GroupId, GroupCount, LaneId, SubgroupId, Barrier, Fence,
  AtomicLoad, AtomicStore, AtomicExchange, AtomicCas, AtomicAdd, AtomicSub, AtomicMin, AtomicMax,
  AtomicAnd, AtomicOr, AtomicXor,
  GroupSum, GroupMin, GroupMax, GroupScan, GroupAny, GroupAll, GroupBroadcast, GroupArgMax,
  SubgroupSum, SubgroupMin, SubgroupMax, SubgroupScan, SubgroupBallot, SubgroupShuffle,
  SubgroupShuffleXor, SubgroupShuffleUp, SubgroupShuffleDown,
  TileLoad, TileStore, TileAdd, TileMma, TileFill, TileSum, TileMin, TileMax,
  // Only in the prelude.
  RawConvert, Intrinsic,
};
// clang-format on

} // namespace kernelc::sema
