#include "kernelc/IR/MathKinds.h"

namespace kernelc::kc {
namespace {

/// MathInfo says what each means.
enum Property : uint8_t {
  Floats = 1 << 0,
  Predicate = 1 << 1,
  Signed = 1 << 2,
  Count = 1 << 3,
  Divides = 1 << 4,
  MayTrap = 1 << 5,
  Expensive = 1 << 6,
  MathFunction = 1 << 7,
};

constexpr unsigned kDivision = Divides | MayTrap;
constexpr unsigned kLongFunction = Floats | MathFunction | Expensive;

struct Row {
  MathKind kind;
  unsigned arity;
  unsigned properties = 0;
  MathKind unsignedTwin = kind;
};

constexpr auto kInfos = [] {
  using enum MathKind;
  const Row rows[] = {
      {div_s, 2, Signed | kDivision, div_u},
      {div_u, 2, kDivision},
      {rem_s, 2, Signed | kDivision, rem_u},
      {rem_u, 2, kDivision},
      {shl, 2, Count},
      {shr_s, 2, Signed | Count, shr_u},
      {shr_u, 2, Count},
      {rotl, 2, Count},
      {rotr, 2, Count},
      {min_s, 2, Signed, min_u},
      {min_u, 2},
      {max_s, 2, Signed, max_u},
      {max_u, 2},
      {abs_s, 1, Signed},
      {clz, 1},
      {ctz, 1},
      {popcount, 1},
      {mul_hi_s, 2, Signed, mul_hi_u},
      {mul_hi_u, 2},
      {add_sat_s, 2, Signed, add_sat_u},
      {add_sat_u, 2},
      {sub_sat_s, 2, Signed, sub_sat_u},
      {sub_sat_u, 2},
      {avg_round_s, 2, Signed, avg_round_u},
      {avg_round_u, 2},
      {q15_mul, 2},
      {add_pairs_s, 1, Signed, add_pairs_u},
      {add_pairs_u, 1},
      {dot2_s, 2, Signed},
      {dot4_s, 2, Signed, dot4_u},
      {dot4_u, 2},

      {add, 2, Floats},
      {sub, 2, Floats},
      {mul, 2, Floats},
      {div, 2, Floats},
      {rem, 2, Floats},
      {neg, 1, Floats},
      {abs, 1, Floats},
      {copysign, 2, Floats},
      {sqrt, 1, Floats},
      {fma, 3, Floats},
      {mul_add, 3, Floats},
      {min, 2, Floats},
      {max, 2, Floats},
      {minimum, 2, Floats},
      {maximum, 2, Floats},
      {pmin, 2, Floats},
      {pmax, 2, Floats},
      {floor, 1, Floats},
      {ceil, 1, Floats},
      {trunc, 1, Floats},
      {round, 1, Floats},
      {eq, 2, Floats | Predicate},
      {ne, 2, Floats | Predicate},
      {lt, 2, Floats | Predicate},
      {le, 2, Floats | Predicate},
      {isnan, 1, Floats | Predicate},
      {isinf, 1, Floats | Predicate},

      {rsqrt, 1, Floats | MathFunction},
      {ldexp, 2, kLongFunction | Count},
      {exp, 1, kLongFunction},
      {exp2, 1, kLongFunction},
      {log, 1, kLongFunction},
      {log2, 1, kLongFunction},
      {pow, 2, kLongFunction},
      {sin, 1, kLongFunction},
      {cos, 1, kLongFunction},
      {tanh, 1, kLongFunction},
      {erf, 1, kLongFunction},
      {tan, 1, kLongFunction},
      {asin, 1, kLongFunction},
      {acos, 1, kLongFunction},
      {atan, 1, kLongFunction},
      {atan2, 2, kLongFunction},
      {sinh, 1, kLongFunction},
      {cosh, 1, kLongFunction},
      {log1p, 1, kLongFunction},
      {expm1, 1, kLongFunction},
      {hypot, 2, kLongFunction},
      {cbrt, 1, kLongFunction},
      {erfc, 1, kLongFunction},
      {sigmoid, 1, kLongFunction},

      // It is there to hold optimisers back, so ours leave it in its branch too.
      {opaque, 1, Floats | Expensive},
  };
  std::array<MathInfo, getMaxEnumValForMathKind() + 1> infos;
  for (const Row &row : rows) {
    auto has = [&](Property property) { return (row.properties & property) != 0; };
    infos[static_cast<size_t>(row.kind)] = {.arity = row.arity,
                                            .onFloats = has(Floats),
                                            .isPredicate = has(Predicate),
                                            .isSigned = has(Signed),
                                            .takesCount = has(Count),
                                            .isDivision = has(Divides),
                                            .mayTrap = has(MayTrap),
                                            .isExpensive = has(Expensive),
                                            .isMathFunction = has(MathFunction),
                                            .unsignedTwin = row.unsignedTwin};
  }
  return infos;
}();

static_assert(std::ranges::none_of(kInfos, [](const MathInfo &info) { return info.arity == 0; }),
              "every kind in Enums.td needs a row");

} // namespace

const MathInfo &infoOf(MathKind kind) { return kInfos[static_cast<size_t>(kind)]; }

} // namespace kernelc::kc
