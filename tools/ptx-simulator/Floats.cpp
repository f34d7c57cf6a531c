// The instructions that compute with floats, or convert to or from them. Arithmetic rounds only to
// nearest, and an approximation is as good as the host's library.

#include "Step.h"

namespace simulator {
namespace {

using U = std::uint64_t;
using S = std::int64_t;

/// Whether each part of the opcode after the name is a type, or one of `known`.
bool hasOnly(const Instruction &instruction, std::initializer_list<std::string_view> known) {
  auto count = std::ranges::count_if(known, [&](auto part) { return instruction.has(part); });
  return 1 + count + instruction.types.size() == instruction.parts.size();
}

/// The modifiers that limit a result.
struct Clamp {
  explicit Clamp(const Instruction &instruction)
      : toUnit(instruction.has("sat")), toPositive(instruction.has("relu")) {}

  double operator()(double number) const {
    if (toUnit)
      return number > 0 ? std::min(number, 1.0) : 0;
    return toPositive && number <= 0 ? 0 : number;
  }

  bool toUnit, toPositive;
};

/// Any type, through f64. That is wide enough not to round twice, short of a fused multiply-add
/// whose product is a tie and whose addend is tiny.
Step throughDoubles(const Instruction &instruction, double (*rule)(double, double, double)) {
  return computing(instruction, [=, type = instruction.types[0], flushes = instruction.has("ftz"),
                                 clamp = Clamp(instruction)](U a, U b, U c, U) {
    auto flush = [&](U value) { return flushes ? type.flush(value) : value; };
    U result = 0;
    for (unsigned shift = 0; shift < type.lanes * type.bits; shift += type.bits) {
      auto number = [&](U value) { return type.decode(flush(value >> shift)); };
      result |= flush(type.encode(clamp(rule(number(a), number(b), number(c))))) << shift;
    }
    return result;
  });
}

template <auto rule>
Step applying(const Instruction &instruction) {
  Type type = instruction.types[0];
  if (type.bits != 32 || type.lanes != 1 || instruction.has("sat"))
    return throughDoubles(instruction, rule);
  if (instruction.has("ftz"))
    return computing(instruction, [](U a, U b, U c, U) {
      return kF32.flush(
          bitsOf(rule(asFloat(kF32.flush(a)), asFloat(kF32.flush(b)), asFloat(kF32.flush(c)))));
    });
  return computing(instruction, [](U a, U b, U c, U) {
    return bitsOf(rule(asFloat(a), asFloat(b), asFloat(c)));
  });
}

/// A NaN loses to a number, and -0 is less than 0.
template <class T>
T greater(T a, T b) {
  return a > b || std::isnan(b) || (a == b && std::signbit(b)) ? a : b;
}

template <class T>
T lesser(T a, T b) {
  return -greater(-a, -b);
}

template <class T>
T orNaN(T result, T a, T b) {
  return std::isunordered(a, b) ? T(NAN) : result;
}

template <class T>
T withSigns(T size, T a, T b) {
  return std::signbit(a) != std::signbit(b) ? -size : size;
}

#define RULE(name, value) {name, applying<[]<class T>(T a, T b, T c) -> T { return value; }>}
const std::map<std::string, Step (*)(const Instruction &)> kRules = {
    RULE("add", a + b),
    RULE("sub", a - b),
    RULE("mul", (a * b)),
    RULE("div", a / b),
    RULE("fma", std::fma(a, b, c)),
    RULE("neg", -a),
    RULE("abs", std::abs(a)),
    RULE("rcp", 1 / a),
    RULE("sqrt", std::sqrt(a)),
    RULE("rsqrt", 1 / std::sqrt(double(a))),
    RULE("ex2", std::exp2(a)),
    RULE("lg2", std::log2(a)),
    RULE("sin", std::sin(a)),
    RULE("cos", std::cos(a)),
    RULE("tanh", std::tanh(a)),
    RULE("min", lesser(a, b)),
    RULE("max", greater(a, b)),
    RULE("min.NaN", orNaN(lesser(a, b), a, b)),
    RULE("max.NaN", orNaN(greater(a, b), a, b)),
    RULE("min.xorsign", withSigns(lesser(std::abs(a), std::abs(b)), a, b)),
    RULE("max.xorsign", withSigns(greater(std::abs(a), std::abs(b)), a, b)),
    RULE("min.NaN.xorsign", orNaN(withSigns(lesser(std::abs(a), std::abs(b)), a, b), a, b)),
    RULE("max.NaN.xorsign", orNaN(withSigns(greater(std::abs(a), std::abs(b)), a, b), a, b))};
#undef RULE

Decoded decodeArithmetic(const Instruction &instruction) {
  std::string name = instruction.name();
  bool isKnown = hasOnly(instruction, {"rn", "ftz", "sat", "relu", "approx", "full"});
  if (name == "min" || name == "max") {
    // Those of three inputs came after sm_90.
    isKnown =
        hasOnly(instruction, {"ftz", "NaN", "xorsign", "abs"}) && instruction.inputs().size() == 2;
    name += instruction.has("NaN") ? ".NaN" : "";
    name += instruction.has("xorsign") ? ".xorsign" : "";
  }
  auto rule = kRules.find(name);
  return rule == kRules.end() || !isKnown ? Decoded() : rule->second(instruction);
}

/// A pair gives two predicates.
Decoded decodeComparison(const Instruction &instruction) {
  // The results for less, equal, greater and unordered, from the low bit up.
  static const std::map<std::string, unsigned> comparisons = {
      {"lt", 1},  {"eq", 2},  {"le", 3},   {"gt", 4},   {"ne", 5},   {"ge", 6},   {"num", 7},
      {"nan", 8}, {"ltu", 9}, {"equ", 10}, {"leu", 11}, {"gtu", 12}, {"neu", 13}, {"geu", 14}};
  Type type = instruction.types[0];
  auto found = comparisons.find(instruction.parts[1]);
  if (found == comparisons.end() || !hasOnly(instruction, {found->first, "ftz"}) ||
      instruction.resultCount != type.lanes)
    return {};
  auto compare = [results = found->second](auto a, auto b) {
    return U(results >> ((a >= b) + (a > b) + 3 * std::isunordered(a, b)) & 1);
  };
  if (type.bits == 32 && type.lanes == 1 && !instruction.has("ftz"))
    return computing(instruction, [=](U a, U b, U, U) { return compare(asFloat(a), asFloat(b)); });
  return eachLane(
      [=, &instruction, flushes = instruction.has("ftz")](Warp &warp, unsigned lane) {
        for (unsigned half = 0; half < type.lanes; ++half) {
          auto number = [&](unsigned index) {
            U value = warp[instruction.inputs()[index]][lane] >> half * type.bits;
            return type.decode(flushes ? type.flush(value) : value);
          };
          warp[instruction.operands[half]][lane] = compare(number(0), number(1));
        }
      },
      Step::Private);
}

/// Rounding a wide integer to f64 and then again could go wrong, unless the first is to odd.
double roundedToOdd(Type type, U value) {
  value = type.extend(value);
  bool isNegative = type.isSigned && S(value) < 0;
  U size = isNegative ? -value : value;
  if (size >> 53 != 0 && size % 2048 != 0)
    size = size / 2048 * 2048 | 2048;
  return isNegative ? -double(size) : double(size);
}

class Conversion {
public:
  explicit Conversion(const Instruction &instruction)
      : to(instruction.types[0]), from(instruction.types[1]), clamp(instruction),
        flushes(instruction.has("ftz")), saturates(instruction.has("satfinite")),
        truncates(instruction.has("rz")) {
    toWhole = instruction.has("rni")   ? +[](double x) { return std::nearbyint(x); }
              : instruction.has("rzi") ? +[](double x) { return std::trunc(x); }
              : instruction.has("rmi") ? +[](double x) { return std::floor(x); }
              : instruction.has("rpi") ? +[](double x) { return std::ceil(x); }
                                       : nullptr;
  }

  /// The first of two inputs goes to the high half.
  U operator()(U a, U b, U, U) const {
    if (to.lanes == 1)
      return convert(a);
    return from.lanes == 1 ? convert(a) << to.bits | convert(b)
                           : convert(a >> from.bits) << to.bits | convert(a);
  }

private:
  U convert(U value) const {
    double number = !from.isFloat() && to.bits < 64
                        ? roundedToOdd(from, value)
                        : from.decode(flushes && from.bits == 32 ? from.flush(value) : value);
    number = toWhole ? toWhole(number) : number;
    if (!to.isFloat())
      return toInteger(number);
    number = clamp(number);
    U result = to.encode(number, saturates);
    if (truncates && std::abs(to.decode(result)) > std::abs(number))
      --result;
    return flushes && to.bits == 32 ? to.flush(result) : result;
  }

  U toInteger(double number) const {
    if (std::isnan(number))
      return from.bits == 64 || to.bits == 64 ? to.extend(to.topBit()) : 0;
    U largest = to.isSigned ? to.topBit() - 1 : to.truncate(UINT64_MAX);
    if (number >= double(largest))
      return largest;
    return number >= 0 ? U(number) : to.isSigned ? S(std::max(number, -double(to.topBit()))) : 0;
  }

  Type to, from;
  Clamp clamp;
  bool flushes, saturates, truncates;
  double (*toWhole)(double);
};

} // namespace

Decoded decodeFloat(const Instruction &instruction) {
  const std::vector<Type> &types = instruction.types;
  if (std::ranges::none_of(types, &Type::isFloat))
    return {};
  if (instruction.name() == "cvt" && types.size() == 2 &&
      hasOnly(instruction,
              {"rn", "rz", "rni", "rzi", "rmi", "rpi", "ftz", "sat", "relu", "satfinite"}))
    return computing(instruction, Conversion(instruction));
  if (types.size() != 1)
    return {};
  if (instruction.name() == "copysign")
    return computing(instruction, [sign = types[0].topBit()](U a, U b, U, U) {
      return (a & sign) | (b & ~sign);
    });
  return instruction.name() == "setp" ? decodeComparison(instruction)
                                      : decodeArithmetic(instruction);
}

} // namespace simulator
