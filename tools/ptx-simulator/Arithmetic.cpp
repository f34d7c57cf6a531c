// The instructions that only compute. Floats are f32, and round to nearest.

#include "Machine.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace simulator {
namespace {

using U = std::uint64_t;
using S = std::int64_t;

/// The operands come extended from the instruction's type.
using IntegerRule = U (*)(Type type, U a, U b, U c);
using FloatRule = float (*)(float a, float b, float c);

bool isLess(Type type, U a, U b) { return type.isSigned ? S(a) < S(b) : a < b; }

U multiplyHigh(Type type, U a, U b) {
  return type.isSigned ? U(__int128(S(a)) * S(b) >> type.bits) : U(__uint128_t(a) * b >> type.bits);
}

U divide(Type type, U a, U b) {
  if (b == 0)
    return kPoison;
  return type.isSigned ? U(__int128(S(a)) / S(b)) : a / b;
}

U shiftRight(Type type, U a, U count) {
  count = std::uint32_t(count);
  if (type.isSigned)
    return S(a) >> std::min<U>(count, 63);
  return count < 64 ? a >> count : 0;
}

U extractField(Type type, U a, U first, U length) {
  Type field{unsigned(length & 0xff), type.isSigned};
  return field.bits == 0 ? 0 : field.extend(shiftRight(type, a, first & 0xff));
}

U permute(Type, U a, U b, U selectors) {
  U result = 0;
  for (unsigned byte = 0; byte < 4; ++byte, selectors >>= 4) {
    auto chosen = std::int8_t((b << 32 | a) >> 8 * (selectors & 7));
    result |= U(std::uint8_t((selectors & 8) != 0 ? chosen >> 7 : chosen)) << 8 * byte;
  }
  return result;
}

const std::map<std::string, IntegerRule> kIntegerRules = {
    {"add", [](Type, U a, U b, U) { return a + b; }},
    {"sub", [](Type, U a, U b, U) { return a - b; }},
    {"neg", [](Type, U a, U, U) { return -a; }},
    {"abs", [](Type, U a, U, U) { return S(a) < 0 ? -a : a; }},
    {"mul.lo", [](Type, U a, U b, U) { return a * b; }},
    {"mul.wide", [](Type, U a, U b, U) { return a * b; }},
    {"mul.hi", [](Type type, U a, U b, U) { return multiplyHigh(type, a, b); }},
    {"mad.lo", [](Type, U a, U b, U c) { return a * b + c; }},
    {"div", [](Type type, U a, U b, U) { return divide(type, a, b); }},
    {"rem", [](Type type, U a, U b, U) { return a - divide(type, a, b) * b; }},
    {"min", [](Type type, U a, U b, U) { return isLess(type, a, b) ? a : b; }},
    {"max", [](Type type, U a, U b, U) { return isLess(type, a, b) ? b : a; }},
    {"min.relu", [](Type, U a, U b, U) { return U(std::max(std::min(S(a), S(b)), S(0))); }},
    {"max.relu", [](Type, U a, U b, U) { return U(std::max({S(a), S(b), S(0)})); }},
    {"and", [](Type, U a, U b, U) { return a & b; }},
    {"or", [](Type, U a, U b, U) { return a | b; }},
    {"xor", [](Type, U a, U b, U) { return a ^ b; }},
    {"not", [](Type, U a, U, U) { return ~a; }},
    {"shl", [](Type, U a, U b, U) { return std::uint32_t(b) < 64 ? a << std::uint32_t(b) : 0; }},
    {"shr", [](Type type, U a, U b, U) { return shiftRight(type, a, b); }},
    {"shf.l.wrap", [](Type, U a, U b, U c) { return (b << 32 | a) << c % 32 >> 32; }},
    {"shf.r.wrap", [](Type, U a, U b, U c) { return (b << 32 | a) >> c % 32; }},
    {"clz", [](Type type, U a, U, U) { return U(type.bits - std::bit_width(a)); }},
    {"popc", [](Type, U a, U, U) { return U(std::popcount(a)); }},
    {"selp", [](Type, U a, U b, U c) { return (c & 1) != 0 ? a : b; }},
    {"bfe", extractField},
    {"prmt", permute},
    {"setp.eq", [](Type, U a, U b, U) { return U(a == b); }},
    {"setp.ne", [](Type, U a, U b, U) { return U(a != b); }},
    {"setp.lt", [](Type type, U a, U b, U) { return U(isLess(type, a, b)); }},
    {"setp.gt", [](Type type, U a, U b, U) { return U(isLess(type, b, a)); }},
    {"setp.le", [](Type type, U a, U b, U) { return U(!isLess(type, b, a)); }},
    {"setp.ge", [](Type type, U a, U b, U) { return U(!isLess(type, a, b)); }}};

float flush(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

const std::map<std::string, FloatRule> kFloatRules = {
    {"add", [](float a, float b, float) { return a + b; }},
    {"sub", [](float a, float b, float) { return a - b; }},
    {"mul", [](float a, float b, float) { return a * b; }},
    {"div", [](float a, float b, float) { return a / b; }},
    {"fma", [](float a, float b, float c) { return std::fma(a, b, c); }},
    {"ex2.approx.ftz", [](float a, float, float) { return flush(std::exp2(flush(a))); }},
    {"rcp.approx.ftz", [](float a, float, float) { return flush(1 / flush(a)); }},
    {"rsqrt.approx.ftz",
     [](float a, float, float) { return float(1 / std::sqrt(double(flush(a)))); }},
    {"neg", [](float a, float, float) { return -a; }},
    {"abs", [](float a, float, float) { return std::abs(a); }},
    {"min.NaN",
     [](float a, float b, float) { return std::isunordered(a, b) ? NAN : std::min(a, b); }},
    {"max.NaN",
     [](float a, float b, float) { return std::isunordered(a, b) ? NAN : std::max(a, b); }},
    {"min", [](float a, float b, float) { return std::fmin(a, b); }},
    {"max", [](float a, float b, float) { return std::fmax(a, b); }}};

/// The results for less, equal, greater and unordered, from the low bit up.
const std::map<std::string, unsigned> kFloatComparisons = {
    {"setp.lt", 1},   {"setp.eq", 2},   {"setp.le", 3},   {"setp.gt", 4},  {"setp.ne", 5},
    {"setp.ge", 6},   {"setp.num", 7},  {"setp.nan", 8},  {"setp.ltu", 9}, {"setp.equ", 10},
    {"setp.leu", 11}, {"setp.gtu", 12}, {"setp.neu", 13}, {"setp.geu", 14}};

/// `compute` gets the first three inputs.
template <class Compute>
Step computing(const Instruction &instruction, Compute compute) {
  std::vector<Operand> operands = instruction.operands;
  operands.resize(4);
  return [=](Thread &thread) {
    thread.set(operands[0],
               compute(thread.get(operands[1]), thread.get(operands[2]), thread.get(operands[3])));
    return true;
  };
}

/// It may join registers, or split one.
Step decodeMove(const Instruction &instruction) {
  unsigned results = instruction.firstCount;
  unsigned inputs = instruction.operands.size() - results;
  unsigned bits = instruction.types[0].bits;
  return [=, &operands = instruction.operands](Thread &thread) {
    U whole = 0;
    for (unsigned index = 0; index < inputs; ++index)
      whole |= Type{bits / inputs}.extend(thread.get(operands[results + index]))
               << index * bits / inputs;
    for (unsigned index = 0; index < results; ++index)
      thread.set(operands[index], whole >> index * bits / results);
    return true;
  };
}

Step decodeConversion(const Instruction &instruction) {
  Type to = instruction.types[0];
  Type from = instruction.types[1];
  if (!to.isFloat() && !from.isFloat())
    return computing(instruction, [=](U a, U, U) { return to.extend(from.extend(a)); });
  if (!to.isFloat() && to.bits < 64 && instruction.has("rzi"))
    return computing(instruction, [=](U a, U, U) {
      double limit = std::ldexp(1, int(to.bits) - to.isSigned);
      double number = from.decode(a);
      return std::isnan(number) ? 0 : U(S(std::clamp(number, -limit * to.isSigned, limit - 1)));
    });
  if (!to.isFloat() || (to.bits <= from.bits && !instruction.has("rn")))
    return {};
  return computing(instruction, [=, saturates = instruction.has("satfinite")](U a, U b, U) {
    auto convert = [&](U value) { return to.encode(from.decode(value), saturates); };
    if (to.lanes == 1)
      return convert(a);
    return from.lanes == 1 ? convert(a) << to.bits | convert(b)
                           : convert(a >> from.bits) << to.bits | convert(a);
  });
}

Step decodeDotProduct(const Instruction &instruction) {
  Type left{8, instruction.types[0].isSigned};
  Type right{8, instruction.types[1].isSigned};
  return computing(instruction, [=](U a, U b, U sum) {
    for (unsigned shift = 0; shift < 32; shift += 8)
      sum += left.extend(a >> shift) * right.extend(b >> shift);
    return sum;
  });
}

} // namespace

Step decodeArithmetic(const Instruction &instruction) {
  if (instruction.types.size() == 2)
    return instruction.name() == "cvt"    ? decodeConversion(instruction)
           : instruction.name() == "dp4a" ? decodeDotProduct(instruction)
                                          : Step();
  if (instruction.types.empty())
    return {};
  if (instruction.name() == "mov")
    return decodeMove(instruction);

  Type type = instruction.types[0];
  std::string name = instruction.opcode.substr(0, instruction.opcode.rfind('.'));
  name.resize(name.size() - (name.ends_with(".rn") ? 3 : 0));
  if (auto rule = kIntegerRules.find(name);
      rule != kIntegerRules.end() && (!type.isFloat() || name == "selp"))
    return computing(instruction, [=, apply = rule->second](U a, U b, U c) {
      auto lane = [&](unsigned shift) {
        Type one{type.bits, type.isSigned};
        return apply(one, one.extend(a >> shift), one.extend(b >> shift), one.extend(c >> shift));
      };
      return type.lanes == 1 ? lane(0)
                             : lane(type.bits) << type.bits | Type{type.bits}.extend(lane(0));
    });
  if (auto rule = kFloatRules.find(name); rule != kFloatRules.end() && type.bits == 32)
    return computing(instruction, [=, apply = rule->second](U a, U b, U c) {
      return type.encode(
          apply(float(type.decode(a)), float(type.decode(b)), float(type.decode(c))));
    });
  if (auto rule = kFloatComparisons.find(name); rule != kFloatComparisons.end())
    return computing(instruction, [=, results = rule->second](U a, U b, U) {
      std::partial_ordering order = type.decode(a) <=> type.decode(b);
      return U(results >> (order < 0 ? 0 : order == 0 ? 1 : order > 0 ? 2 : 3) & 1);
    });
  return {};
}

} // namespace simulator
