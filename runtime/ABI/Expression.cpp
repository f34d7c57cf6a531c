#include "Expression.h"

#include "Floats.h"
#include "Support.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace kernelc {
namespace {

using Op = LaunchOp;
using Integer = __int128_t;

// clang-format off
constexpr LaunchOpInfo kOps[] = {
    {Op::Missing, "", 0},           {Op::Const, "const", 0},        {Op::Param, "param", 0},
    {Op::Len, "len", 0},            {Op::Aligned, "aligned", 1},    {Op::Neg, "neg", 1},
    {Op::Not, "!", 1},              {Op::Complement, "~", 1},       {Op::Select, "select", 3},
    {Op::Min, "min", 2},            {Op::Max, "max", 2},            {Op::And, "&&", 2},
    {Op::Or, "||", 2},              {Op::Add, "+", 2},              {Op::Sub, "-", 2},
    {Op::Mul, "*", 2},              {Op::Div, "/", 2},              {Op::Rem, "%", 2},
    {Op::Shl, "<<", 2},             {Op::Shr, ">>", 2},             {Op::BitAnd, "&", 2},
    {Op::BitOr, "|", 2},            {Op::BitXor, "^", 2},           {Op::Eq, "==", 2},
    {Op::Ne, "!=", 2},              {Op::Lt, "<", 2},               {Op::Le, "<=", 2},
    {Op::Gt, ">", 2},               {Op::Ge, ">=", 2},              {Op::Size, "size", 1},
    {Op::RowLength, "rowlength", 0}, {Op::Member, "member", 1},     {Op::Counter, "counter", 0},
    {Op::ToFloat, "tofloat", 2},    {Op::Round, "round", 2},        {Op::ToInteger, "tointeger", 1},
    {Op::FNeg, "fneg", 1},          {Op::FAbs, "fabs", 1},          {Op::FSqrt, "fsqrt", 1},
    {Op::FFloor, "ffloor", 1},      {Op::FCeil, "fceil", 1},        {Op::FAdd, "fadd", 2},
    {Op::FSub, "fsub", 2},          {Op::FMul, "fmul", 2},          {Op::FDiv, "fdiv", 2},
    {Op::FMin, "fmin", 2},          {Op::FMax, "fmax", 2},          {Op::FEq, "feq", 2},
    {Op::FLt, "flt", 2},            {Op::FLe, "fle", 2},            {Op::Slice, "slice", 4},
    {Op::At, "at", 3},              {Op::Transpose, "transpose", 1},
};
// clang-format on
static_assert(std::size(kOps) == static_cast<unsigned>(Op::Transpose) + 1 &&
              std::ranges::is_sorted(kOps, {}, &LaunchOpInfo::op));

[[noreturn]] void overflow() {
  fail(KC_ERROR_ARGUMENT, "a value in @grid or @require is too large to evaluate");
}

Integer add(Integer a, Integer b) {
  Integer result = 0;
  if (__builtin_add_overflow(a, b, &result))
    overflow();
  return result;
}

Integer subtract(Integer a, Integer b) {
  Integer result = 0;
  if (__builtin_sub_overflow(a, b, &result))
    overflow();
  return result;
}

/// Arithmetic on such values takes a fraction of the time, and they are nearly all there are.
bool areWords(Integer a, Integer b) { return (a | b) >> 32 == 0; }

Integer multiply(Integer a, Integer b) {
  if (areWords(a, b))
    return Integer{std::uint64_t(a) * std::uint64_t(b)};
  Integer result = 0;
  if (__builtin_mul_overflow(a, b, &result))
    overflow();
  return result;
}

/// Division by zero is as in a kernel.
Integer divide(Integer a, Integer b) {
  if (b == 0)
    return a;
  if (areWords(a, b))
    return std::uint32_t(a) / std::uint32_t(b);
  return b == -1 ? subtract(0, a) : a / b;
}

Integer remainder(Integer a, Integer b) {
  if (b == 0 || b == -1)
    return 0;
  return areWords(a, b) ? std::uint32_t(a) % std::uint32_t(b) : a % b;
}

Integer shift(Op op, Integer a, Integer count) {
  if (count < 0)
    fail(KC_ERROR_ARGUMENT, "a shift in @grid or @require is by {}", {toString(count)});
  if (op == Op::Shr || a == 0)
    return a >> std::min<Integer>(count, 127);
  if (count > 127)
    overflow();
  // In two steps, since -1 << 127 fits and 2^127 does not.
  return multiply(multiply(a, Integer{1} << count / 2), Integer{1} << (count - count / 2));
}

Integer applyBinary(Op op, Integer a, Integer b) {
  // clang-format off
  switch (op) {
  case Op::Min: return std::min(a, b);
  case Op::Max: return std::max(a, b);
  case Op::Add: return add(a, b);
  case Op::Sub: return subtract(a, b);
  case Op::Mul: return multiply(a, b);
  case Op::Div: return divide(a, b);
  case Op::Rem: return remainder(a, b);
  case Op::Shl:
  case Op::Shr: return shift(op, a, b);
  case Op::BitAnd: return a & b;
  case Op::BitOr: return a | b;
  case Op::BitXor: return a ^ b;
  case Op::Eq: return a == b;
  case Op::Ne: return a != b;
  case Op::Lt: return a < b;
  case Op::Le: return a <= b;
  case Op::Gt: return a > b;
  default: return a >= b;
  }
  // clang-format on
}

/// Processors differ in the sign and payload of the NaNs that they make.
Integer resultOf(double value) {
  constexpr std::int64_t kQuietNaN = 0x7ff8'0000'0000'0000;
  return std::isnan(value) ? kQuietNaN : packFloat(value);
}

Integer toInteger(double value) {
  if (value >= 0x1p64)
    return UINT64_MAX;
  return std::isnan(value) ? 0 : static_cast<Integer>(std::max(value, -0x1p64));
}

/// Ignores a NaN, and puts -0 below +0.
double lesser(double a, double b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

Integer applyToFloats(Op op, double a, double b) {
  // clang-format off
  switch (op) {
  case Op::ToInteger: return toInteger(a);
  case Op::FNeg: return packFloat(-a);
  case Op::FAbs: return packFloat(std::abs(a));
  case Op::FSqrt: return resultOf(std::sqrt(a));
  case Op::FFloor: return resultOf(std::floor(a));
  case Op::FCeil: return resultOf(std::ceil(a));
  case Op::FAdd: return resultOf(a + b);
  case Op::FSub: return resultOf(a - b);
  case Op::FMul: return resultOf(a * b);
  case Op::FDiv: return resultOf(a / b);
  case Op::FMin: return resultOf(lesser(a, b));
  case Op::FMax: return resultOf(-lesser(-a, -b));
  case Op::FEq: return a == b;
  case Op::FLt: return a < b;
  default: return a <= b;
  }
  // clang-format on
}

/// Unsigned, so that a negative one fails every test of its range.
std::uint64_t constantOf(const LaunchExpr &operand) {
  if (operand.op != Op::Const)
    fail(KC_ERROR_BUNDLE, "a launch expression has '{}' where it needs a constant",
         {infoOf(operand.op).name});
  return operand.value;
}

} // namespace

std::span<const LaunchOpInfo> allLaunchOps() { return kOps; }

bool takesFloats(LaunchOp op) { return op >= Op::Round && op <= Op::FLe; }

bool givesFloat(LaunchOp op) { return op >= Op::ToFloat && op <= Op::FMax && op != Op::ToInteger; }

std::optional<Member> Member::find(const DataType &type, std::uint64_t bit) {
  auto within = [](const std::string &step, const DataType &part, std::uint64_t rest) {
    std::optional<Member> member = find(part, rest);
    if (member)
      member->path.insert(0, step);
    return member;
  };
  if (bit >= type.sizeInBits())
    return std::nullopt;
  if (type.kind == DataType::Kind::Scalar)
    return bit == 0 ? std::optional(Member{type.scalar}) : std::nullopt;
  if (type.kind == DataType::Kind::Struct) {
    std::size_t field = 0;
    std::uint64_t start = 0;
    for (; field + 1 < type.fields.size(); ++field) {
      std::uint64_t next = roundUp(start + type.fields[field].type.sizeInBits(),
                                   type.fields[field + 1].type.alignmentInBits());
      if (bit < next)
        break;
      start = next;
    }
    return within("." + type.fields[field].name, type.fields[field].type, bit - start);
  }
  bool isVector = type.kind == DataType::Kind::Vector;
  DataType element = isVector ? DataType{.scalar = type.scalar} : type.fields[0].type;
  std::uint64_t index = bit / element.sizeInBits();
  return within(isVector && type.count <= 4 ? std::string{'.', "xyzw"[index]}
                                            : format("[{}]", {index}),
                element, bit % element.sizeInBits());
}

Integer Member::read(Scalar scalar, const std::uint32_t *words, std::uint64_t bit) {
  const ScalarInfo &info = infoOf(scalar);
  std::uint64_t bits = 0;
  std::memcpy(&bits, reinterpret_cast<const char *>(words) + bit / 8, divideUp(info.bits, 8));
  unsigned unused = 64 - info.bits;
  bits = bits >> bit % 8 << unused;
  if (info.isFloat())
    return packFloat(decodeFloat(scalar, bits >> unused));
  if (info.isSigned)
    return static_cast<std::int64_t>(bits) >> unused;
  return scalar == Scalar::Bool ? bits != 0 : bits >> unused;
}

bool Signature::hasValidImpliedGrid() const {
  auto isBuffer = [&](std::uint64_t index) {
    return index < parameters.size() && parameters[index].isBuffer();
  };
  return !impliedGrid ||
         (grid.size() == 1 && grid[0].op == Op::Len && isBuffer(grid[0].value) &&
          std::ranges::all_of(impliedGrid->buffers, isBuffer, &ImpliedGrid::Buffer::parameter));
}

Expression::Expression(const LaunchExpr &source, std::span<const Parameter> parameters, Kind kind,
                       std::size_t loops)
    : op(source.op), value(source.value) {
  const LaunchOpInfo &info = infoOf(op);
  if (op == Op::Missing || info.operands != source.operands.size())
    fail(KC_ERROR_BUNDLE, "'{}' with {} operands is not a launch expression",
         {info.name, source.operands.size()});
  bool hasOwnKind = op != Op::Const && op != Op::Select && op != Op::Param && op != Op::Member;
  if (op >= Op::Slice || (hasOwnKind && givesFloat(op) != (kind == Kind::Float)))
    fail(KC_ERROR_BUNDLE, "a launch expression has '{}' where it needs {}",
         {info.name, kind == Kind::Float ? "a float" : "an integer"});
  if (namesParameter(op) && (static_cast<std::uint64_t>(value) >= parameters.size() ||
                             !bindParameter(source, parameters[value], kind)))
    fail(KC_ERROR_BUNDLE, "a launch expression applies '{}' to parameter {}", {info.name, value});

  if (op == Op::Counter) {
    if (static_cast<std::uint64_t>(value) >= loops)
      fail(KC_ERROR_BUNDLE, "a launch expression reads counter {} outside its loop", {value});
    op = Op::Param;
    value += std::ssize(parameters);
  } else if (op == Op::ToFloat || op == Op::Round) {
    std::uint64_t type = constantOf(source.operands[1]);
    if (type >= allScalars().size() || !allScalars()[type].isFloat())
      fail(KC_ERROR_BUNDLE, "a launch expression rounds to type {}, which is no float", {type});
    scalar = allScalars()[type].scalar;
  }
  for (const LaunchExpr &operand : source.operands) {
    bool isChoice = op == Op::Select && !operands.empty();
    Kind wanted = isChoice ? kind : takesFloats(op) ? Kind::Float : Kind::Integer;
    operands.emplace_back(operand, parameters, wanted, loops);
  }
}

bool Expression::bindParameter(const LaunchExpr &source, const Parameter &parameter, Kind kind) {
  if (op == Op::Size) {
    place = constantOf(source.operands[0]);
    // A flat parameter has one dimension, whatever shape it was given with.
    if (!parameter.isTensor())
      op = Op::Len;
    return parameter.isBuffer() && place < std::max<std::size_t>(parameter.shape.size(), 1);
  }
  if (op != Op::Param && op != Op::Member)
    return parameter.isBuffer();
  if (parameter.isBuffer() || (op == Op::Param && parameter.type.kind != DataType::Kind::Scalar))
    return false;
  place = op == Op::Member ? constantOf(source.operands[0]) : 0;
  std::optional<Member> member = Member::find(parameter.type, place);
  if (!member)
    return false;
  scalar = member->scalar;
  // Few launches need the value of a float, so it is decoded only here.
  if (kind == Kind::Float)
    op = Op::Member;
  return infoOf(scalar).isFloat() == (kind == Kind::Float);
}

TensorExpressions::TensorExpressions(const TensorMap &map, const Layout &layout)
    : TensorExpressions(
          map, std::vector<Parameter>(layout.words.size(), {.type = {.scalar = Scalar::U32}})) {}

Integer Expression::evaluate(const ArgumentFacts *arguments) const {
  auto operand = [&](unsigned index) { return operands[index].evaluate(arguments); };
  switch (op) {
  case Op::Const:
    return value;
  case Op::Param:
  case Op::Len:
    return arguments[value].value;
  case Op::Aligned: {
    Integer bytes = operand(0);
    std::uint64_t start = arguments[value].startBit;
    return bytes > 0 && start % 8 == 0 && remainder(start / 8, bytes) == 0;
  }
  case Op::Size:
    return arguments[value].shape[place];
  case Op::RowLength:
    return arguments[value].shape.back();
  case Op::Member:
    return Member::read(scalar, arguments[value].words, place);
  case Op::ToFloat:
    return packFloat(decodeFloat(scalar, encodeIntegerAsFloat(scalar, operand(0))));
  case Op::Round:
    return packFloat(decodeFloat(scalar, encodeFloat(scalar, unpackFloat(operand(0)))));
  case Op::Neg:
    return subtract(0, operand(0));
  case Op::Not:
    return !operand(0);
  case Op::Complement:
    return ~operand(0);
  case Op::Select:
    return operand(operand(0) ? 1 : 2);
  case Op::And:
    return operand(0) && operand(1);
  case Op::Or:
    return operand(0) || operand(1);
  default:
    Integer left = operand(0);
    if (takesFloats(op))
      return applyToFloats(op, unpackFloat(left),
                           operands.size() == 2 ? unpackFloat(operand(1)) : 0);
    return applyBinary(op, left, operand(1));
  }
}

CachedExpression::CachedExpression(Expression source) : expression(std::move(source)) {
  constexpr std::size_t kCostOfLookup = 32;
  if (std::size_t size = addReads(expression);
      size < kCostOfLookup + 2 * reads.size() || hasComputedAlignment)
    reads.clear();
}

std::size_t CachedExpression::addReads(const Expression &part) {
  // Each read is evaluated whether or not the expression would reach it, so none may throw.
  if (part.op == Op::Aligned && part.operands[0].op != Op::Const)
    hasComputedAlignment = true;
  if (namesParameter(part.op) && !std::ranges::count(reads, part))
    reads.push_back(part);
  std::size_t size = 1;
  for (const Expression &operand : part.operands)
    size += addReads(operand);
  return size;
}

Integer CachedExpression::evaluate(const ArgumentFacts *arguments) const {
  if (reads.empty())
    return expression.evaluate(arguments);
  key.clear();
  for (const Expression &read : reads)
    key.push_back(read.evaluate(arguments));
  if (auto known = values.find(key); known != values.end())
    return known->second;
  constexpr std::size_t kMaxValues = 256;
  if (values.size() == kMaxValues)
    values.clear();
  return values.emplace(key, expression.evaluate(arguments)).first->second;
}

} // namespace kernelc
