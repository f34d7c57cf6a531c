// The instructions that compute with integers and predicates, or only move bits.

#include "Step.h"

namespace simulator {
namespace {

using U = std::uint64_t;
using S = std::int64_t;

/// `a` and `b` are extended from the instruction's type. The others often have another.
struct Inputs {
  Type type;
  U a, b, c, d;

  bool isLess() const { return type.isLess(a, b); }
};

U multiplyHigh(Inputs x) {
  return x.type.isSigned ? U(__int128(S(x.a)) * S(x.b) >> x.type.bits)
                         : U(__uint128_t(x.a) * x.b >> x.type.bits);
}

U divide(Inputs x) {
  if (x.b == 0)
    return kPoison;
  return x.type.isSigned ? U(__int128(S(x.a)) / S(x.b)) : x.a / x.b;
}

U shiftLeft(U value, std::uint32_t count) { return count < 64 ? value << count : 0; }

U shiftRight(Type type, U value, std::uint32_t count) {
  if (type.isSigned)
    return S(value) >> std::min(count, 63U);
  return count < 64 ? value >> count : 0;
}

U extractField(Inputs x) {
  Type field{std::min(unsigned(x.c & 0xff), 64U), x.type.isSigned};
  return field.bits == 0 ? 0 : field.extend(shiftRight(x.type, x.a, x.b & 0xff));
}

U insertField(Inputs x) {
  U field = shiftLeft(shiftLeft(1, x.d & 0xff) - 1, x.c & 0xff);
  return (x.b & ~field) | (shiftLeft(x.a, x.c & 0xff) & field);
}

U permute(Inputs x) {
  U result = 0;
  for (unsigned byte = 0; byte < 4; ++byte, x.c >>= 4) {
    auto chosen = std::int8_t((x.b << 32 | x.a) >> 8 * (x.c & 7));
    result |= U(std::uint8_t((x.c & 8) != 0 ? chosen >> 7 : chosen)) << 8 * byte;
  }
  return result;
}

/// `d` is a truth table, in which `a` gives the top bit of the index.
U lookUp(Inputs x) {
  U result = 0;
  for (unsigned row = 0; row < 8; ++row)
    if ((x.d >> row & 1) != 0)
      result |= ((row & 4) != 0 ? x.a : ~x.a) & ((row & 2) != 0 ? x.b : ~x.b) &
                ((row & 1) != 0 ? x.c : ~x.c);
  return result;
}

U reverseBits(Inputs x) {
  U result = 0;
  for (unsigned bit = 0; bit < x.type.bits; ++bit)
    result = result << 1 | (x.a >> bit & 1);
  return result;
}

U clampedCount(U count) { return std::min<U>(std::uint32_t(count), 32); }

template <auto rule>
Step applying(const Instruction &instruction) {
  Type type = instruction.types[0];
  if (type.lanes == 1)
    return computing(instruction, [=](U a, U b, U c, U d) {
      return U(rule(Inputs{type, type.extend(a), type.extend(b), c, d}));
    });
  return eachLane(
      [=, &x = instruction.operands](Warp &warp, unsigned lane) {
        auto half = [&](unsigned shift) {
          return type.truncate(rule(Inputs{type, type.extend(warp[x[1]][lane] >> shift),
                                           type.extend(warp[x.back()][lane] >> shift)}))
                 << shift;
        };
        warp[x[0]][lane] = half(0) | half(type.bits);
      },
      Step::Private);
}

#define RULE(name, value) {name, applying<[](Inputs x) { return value; }>}
const std::map<std::string, Step (*)(const Instruction &), std::less<>> kRules = {
    RULE("add", x.a + x.b),
    RULE("sub", x.a - x.b),
    RULE("neg", -x.a),
    RULE("abs", S(x.a) < 0 ? -x.a : x.a),
    RULE("mul.lo", x.a *x.b),
    RULE("mul.wide", x.a *x.b),
    RULE("mul.hi", multiplyHigh(x)),
    RULE("mad.lo", x.c + x.a * x.b),
    RULE("mad.wide", x.c + x.a * x.b),
    RULE("mad.hi", x.c + multiplyHigh(x)),
    RULE("div", divide(x)),
    RULE("rem", x.a - divide(x) * x.b),
    RULE("min", x.isLess() ? x.a : x.b),
    RULE("max", x.isLess() ? x.b : x.a),
    RULE("min.relu", std::max(std::min(S(x.a), S(x.b)), S(0))),
    RULE("max.relu", std::max({S(x.a), S(x.b), S(0)})),
    RULE("and", (x.a & x.b)),
    RULE("or", x.a | x.b),
    RULE("xor", x.a ^ x.b),
    RULE("not", ~x.a),
    RULE("lop3", lookUp(x)),
    RULE("shl", shiftLeft(x.a, x.b)),
    RULE("shr", shiftRight(x.type, x.a, x.b)),
    RULE("shf.l.wrap", (x.b << 32 | x.a) << x.c % 32 >> 32),
    RULE("shf.r.wrap", (x.b << 32 | x.a) >> x.c % 32),
    RULE("shf.l.clamp", (x.b << 32 | x.a) << clampedCount(x.c) >> 32),
    RULE("shf.r.clamp", (x.b << 32 | x.a) >> clampedCount(x.c)),
    RULE("clz", x.type.bits - std::bit_width(x.a)),
    RULE("popc", std::popcount(x.a)),
    RULE("brev", reverseBits(x)),
    RULE("bfe", extractField(x)),
    RULE("bfi", insertField(x)),
    RULE("prmt", permute(x)),
    RULE("setp.eq", x.a == x.b),
    RULE("setp.ne", x.a != x.b),
    RULE("setp.lt", x.isLess()),
    RULE("setp.ge", !x.isLess()),
    RULE("setp.le", x.isLess() || x.a == x.b),
    RULE("setp.gt", !x.isLess() && x.a != x.b)};
#undef RULE

/// It may join registers, or split one.
Step decodeMove(const Instruction &instruction) {
  std::span results = instruction.results();
  std::span inputs = instruction.inputs();
  if (instruction.operands.size() == 2)
    return computing(instruction, [offset = inputs[0].offset](U a, U, U, U) { return a + offset; });
  Type input{unsigned(instruction.types[0].bits / inputs.size())};
  unsigned resultBits = instruction.types[0].bits / results.size();
  return eachLane(
      [=](Warp &warp, unsigned lane) {
        U whole = 0;
        for (unsigned index = 0; index < inputs.size(); ++index)
          whole |= input.truncate(warp[inputs[index]][lane]) << index * input.bits;
        for (unsigned index = 0; index < results.size(); ++index)
          warp[results[index]][lane] = whole >> index * resultBits;
      },
      Step::Private);
}

Step decodeDotProduct(const Instruction &instruction) {
  Type left{8, instruction.types[0].isSigned};
  Type right{8, instruction.types[1].isSigned};
  return computing(instruction, [=](U a, U b, U sum, U) {
    for (unsigned shift = 0; shift < 32; shift += 8)
      sum += left.extend(a >> shift) * right.extend(b >> shift);
    return sum;
  });
}

} // namespace

Decoded decodeInteger(const Instruction &instruction) {
  const std::vector<Type> &types = instruction.types;
  if (instruction.name() == "mov")
    return decodeMove(instruction);
  if (instruction.name() == "selp")
    return computing(instruction, [](U a, U b, U c, U) { return b ^ ((a ^ b) & -(c & 1)); });
  if (types.empty() || std::ranges::any_of(types, &Type::isFloat) || instruction.resultCount != 1)
    return {};
  if (instruction.name() == "dp4a")
    return decodeDotProduct(instruction);
  if (instruction.name() == "cvt" && instruction.parts.size() == 3)
    return computing(instruction, [to = types[0], from = types[1]](U a, U, U, U) {
      return to.extend(from.extend(a));
    });
  auto rule =
      kRules.find(std::string_view(instruction.opcode).substr(0, instruction.opcode.rfind('.')));
  return rule == kRules.end() ? Decoded() : rule->second(instruction);
}

} // namespace simulator
