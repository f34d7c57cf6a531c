#include "Expression.h"

#include "Support.h"

#include <algorithm>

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

Integer multiply(Integer a, Integer b) {
  Integer result = 0;
  if (__builtin_mul_overflow(a, b, &result))
    overflow();
  return result;
}

/// Division by zero is as in a kernel.
Integer divide(Integer a, Integer b) {
  if (b == 0)
    return a;
  return b == -1 ? subtract(0, a) : a / b;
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
  case Op::Rem: return b == 0 || b == -1 ? 0 : a % b;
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

bool fitsParameter(Op op, const Parameter &parameter) {
  if (op != Op::Param)
    return parameter.isBuffer();
  return !parameter.isBuffer() && parameter.type.kind == DataType::Kind::Scalar &&
         !infoOf(parameter.type.scalar).isFloat();
}

} // namespace

std::span<const LaunchOpInfo> allLaunchOps() { return kOps; }

bool Signature::hasValidImpliedGrid() const {
  auto isBuffer = [&](std::uint64_t index) {
    return index < parameters.size() && parameters[index].isBuffer();
  };
  return !impliedGrid ||
         (grid.size() == 1 && grid[0].op == Op::Len && isBuffer(grid[0].value) &&
          std::ranges::all_of(impliedGrid->buffers, isBuffer, &ImpliedGrid::Buffer::parameter));
}

Expression::Expression(const LaunchExpr &source, std::span<const Parameter> parameters)
    : op(source.op), value(source.value) {
  const LaunchOpInfo &info = infoOf(op);
  if (op == Op::Missing || info.operands != source.operands.size())
    fail(KC_ERROR_BUNDLE, "'{}' with {} operands is not a launch expression",
         {info.name, source.operands.size()});
  if (namesParameter(op) && (static_cast<std::uint64_t>(value) >= parameters.size() ||
                             !fitsParameter(op, parameters[value])))
    fail(KC_ERROR_BUNDLE, "a launch expression applies '{}' to parameter {}", {info.name, value});
  for (const LaunchExpr &operand : source.operands)
    operands.emplace_back(operand, parameters);
}

TensorExpressions::TensorExpressions(const TensorMap &map, const Layout &layout)
    : TensorExpressions(
          map, std::vector<Parameter>(layout.words.size(), {.type = {.scalar = Scalar::U32}})) {}

PlanExpressions::PlanExpressions(const Plan &plan, std::vector<Parameter> parameters) {
  for (const Plan::Scratch &scratch : plan.scratch) {
    lengths.emplace_back(scratch.length, parameters);
    parameters.push_back({scratch.name, Parameter::Kind::MutableBuffer, scratch.type});
  }
  for (const Plan::Step &step : plan.steps) {
    steps.push_back({Expression(step.condition, parameters)});
    for (const LaunchExpr &source : step.arguments) {
      Argument &argument = steps.back().arguments.emplace_back();
      if (source.op == Op::Param && static_cast<std::uint64_t>(source.value) < parameters.size())
        argument.passed = source.value;
      else
        argument.value.emplace(source, parameters);
    }
  }
}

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
    return bytes > 0 && start % 8 == 0 && start / 8 % bytes == 0;
  }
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
    return applyBinary(op, left, operand(1));
  }
}

} // namespace kernelc
