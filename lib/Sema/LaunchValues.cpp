#include "LaunchValues.h"

#include "Builtins.h"
#include "Conversions.h"
#include "Literals.h"

#include "llvm/ADT/bit.h"

#include <cmath>

namespace kernelc::sema {
namespace {

using Op = LaunchOp;

Formula floatFormula(double value) { return {{Op::Const, llvm::bit_cast<std::int64_t>(value)}}; }

Formula constantFormula(Context &c, Scalar scalar, std::uint64_t bits) {
  Operand constant = c.constant(c.types.number(scalar), bits);
  if (std::optional<llvm::APFloat> real = floatOf(constant.node))
    return floatFormula(real->convertToDouble());
  return integerFormula(constant.integer().value_or(bits != 0));
}

/// The operations of one scalar type. A launch has only f64, but that has over twice the digits of
/// f32, so a sum, product, quotient or square root that is rounded again is the f32 one.
class Arithmetic {
public:
  Arithmetic(Context &c, Scalar scalar) : c(c), scalar(scalar), info(infoOf(scalar)) {}

  std::optional<Formula> apply(Operator op, ArrayRef<Formula> x) const {
    if (op == Operator::Complement)
      return std::nullopt;
    if (!info.isFloat())
      return make(launchOpOf(op), x);
    // clang-format off
    switch (op) {
    case Operator::Negate: return make(Op::FNeg, x);
    case Operator::Add: return rounded(Op::FAdd, x);
    case Operator::Sub: return rounded(Op::FSub, x);
    case Operator::Mul: return rounded(Op::FMul, x);
    case Operator::Div: return rounded(Op::FDiv, x);
    case Operator::Eq: return make(Op::FEq, x);
    case Operator::Ne: return make(Op::Not, make(Op::FEq, x));
    case Operator::Lt: return make(Op::FLt, x);
    case Operator::Le: return make(Op::FLe, x);
    case Operator::Gt: return make(Op::FLt, {x[1], x[0]});
    case Operator::Ge: return make(Op::FLe, {x[1], x[0]});
    default: return std::nullopt;
    }
    // clang-format on
  }

  std::optional<Formula> apply(BuiltinId id, ArrayRef<Formula> x) const {
    Op min = info.isFloat() ? Op::FMin : Op::Min;
    Op max = info.isFloat() ? Op::FMax : Op::Max;
    // clang-format off
    switch (id) {
    case BuiltinId::Min: return make(min, x);
    case BuiltinId::Max: return make(max, x);
    case BuiltinId::Clamp: return make(min, {make(max, {x[0], x[1]}), x[2]});
    case BuiltinId::Abs:
      return info.isFloat() ? make(Op::FAbs, x) : make(max, {x[0], make(Op::Neg, x)});
    case BuiltinId::Floor: return make(Op::FFloor, x);
    case BuiltinId::Ceil: return make(Op::FCeil, x);
    case BuiltinId::Sqrt: return rounded(Op::FSqrt, x);
    case BuiltinId::RSqrt: return rounded(Op::FDiv, {floatFormula(1), rounded(Op::FSqrt, x)});
    case BuiltinId::IsNaN: return apply(Operator::Ne, {x[0], x[0]});
    case BuiltinId::IsInf: return make(Op::FEq, {make(Op::FAbs, x), floatFormula(HUGE_VAL)});
    default: return std::nullopt;
    }
    // clang-format on
  }

  /// To this type. Nothing wraps at launch, so a cast between integers changes nothing.
  std::optional<Formula> convert(const Formula &x, Scalar from, bool saturates) const {
    bool isFromFloat = infoOf(from).isFloat();
    if (info.isFloat() && saturates)
      return std::nullopt;
    if (info.isFloat())
      return round(isFromFloat ? Op::Round : Op::ToFloat, x);
    if (!isFromFloat && !saturates)
      return x;
    __int128 span = __int128(1) << info.bits;
    __int128 lowest = info.isSigned ? -span / 2 : 0;
    return apply(BuiltinId::Clamp, {isFromFloat ? make(Op::ToInteger, x) : x,
                                    integerFormula(lowest), integerFormula(lowest + span - 1)});
  }

private:
  Formula make(Op op, ArrayRef<Formula> operands) const { return combine(c, op, operands); }

  Formula round(Op op, const Formula &x) const {
    return make(op, {x, integerFormula(static_cast<unsigned>(scalar))});
  }

  /// The user wrote one operation, so it counts as one.
  Formula rounded(Op op, ArrayRef<Formula> operands) const {
    Formula result = make(op, operands);
    if (scalar != Scalar::F64)
      result.expr = {Op::Round, 0, {result.expr, {Op::Const, static_cast<unsigned>(scalar)}}};
    return result;
  }

  Context &c;
  Scalar scalar;
  const ScalarInfo &info;
};

/// What `node` gives for operands whose lanes are `x`.
Formula lowerArithmetic(Context &c, const Node &node, ArrayRef<Formula> x) {
  Scalar given = node.operands.front()->type->scalar;
  std::optional<Formula> result;
  if (node.kind == Node::Kind::Convert || node.kind == Node::Kind::Saturate)
    result =
        Arithmetic(c, node.type->scalar).convert(x[0], given, node.kind == Node::Kind::Saturate);
  else if (node.kind == Node::Kind::Lanewise)
    result = Arithmetic(c, given).apply(node.builtin, x);
  else
    result = Arithmetic(c, given).apply(node.op, x);
  if (result)
    return *result;

  StringRef name = node.kind == Node::Kind::Saturate ? "saturate" : spellingOf(node.op);
  if (node.kind == Node::Kind::Lanewise)
    for (const Builtin *builtin : allBuiltins())
      if (builtin->id == node.builtin)
        name = builtin->name;
  c.fail(node.range, "a launch cannot evaluate '" + name + "' of " + quoted(c.types.number(given)) +
                         " unless it is a constant; compute it in a kernel, or on the host");
}

/// The number of the field or element of `aggregate` that holds the bit at `offset`.
size_t partAt(Type aggregate, std::uint64_t offset) {
  if (!aggregate->isStruct())
    return offset / aggregate->element->bits;
  return std::ranges::upper_bound(aggregate->members, offset, {}, &Member::offset) -
         aggregate->members.begin() - 1;
}

/// `element(index)`, for an index that is in [first, last], by halving that range.
Formula choose(Context &c, const Formula &index, std::int64_t first, std::int64_t last,
               llvm::function_ref<Formula(std::int64_t)> element) {
  if (first == last)
    return element(first);
  std::int64_t middle = first + (last - first) / 2;
  return combine(c, Op::Select,
                 {combine(c, Op::Le, {index, integerFormula(middle)}),
                  choose(c, index, first, middle, element),
                  choose(c, index, middle + 1, last, element)});
}

/// Calls and `if`s are expanded from their syntax. That misses those in what only a kernel's rules
/// check: the parts of a vector, an array, a tuple or a struct, and the subject of a `match`.
[[noreturn]] void refuseInside(Context &c, const Node &node, StringRef what) {
  c.fail(node.range, "a launch cannot evaluate " + what + " here; name its result with 'let'");
}

} // namespace

Formula integerFormula(__int128 value) {
  if (value <= INT64_MAX)
    return {{Op::Const, std::int64_t(value)}};
  return {{Op::Sub, 0, {{Op::Const, std::int64_t(value + INT64_MIN)}, {Op::Const, INT64_MIN}}}};
}

/// The operand that is the result whatever the others are, if constants settle that.
static const Formula *findSettled(LaunchOp op, ArrayRef<Formula> operands) {
  auto is = [&](size_t index, std::int64_t value) {
    return operands[index].expr.op == Op::Const && operands[index].expr.value == value;
  };
  switch (op) {
  case Op::Select:
    return is(0, 1) ? &operands[1] : is(0, 0) ? &operands[2] : nullptr;
  case Op::And:
    return is(0, 0) ? &operands[0] : nullptr;
  case Op::Mul:
    return is(0, 1) ? &operands[1] : is(1, 1) ? &operands[0] : nullptr;
  default:
    return nullptr;
  }
}

Formula combine(Context &c, LaunchOp op, ArrayRef<Formula> operands) {
  if (const Formula *settled = findSettled(op, operands))
    return *settled;
  Formula result{{op}};
  for (const Formula &operand : operands) {
    result.expr.operands.push_back(operand.expr);
    result.size += operand.size;
    result.depth = std::max(result.depth, operand.depth + 1);
  }
  c.step(result.size);
  if (result.size > kMaxLaunchSteps || result.depth > kMaxLaunchNesting)
    c.fail(c.here, "this expression is past the limits for a launch: " + Twine(kMaxLaunchSteps) +
                       " operations, nested " + Twine(kMaxLaunchNesting) + " deep");
  return result;
}

LaunchOp launchOpOf(Operator op) {
  using enum LaunchOp;
  static constexpr std::pair<Operator, LaunchOp> kOps[] = {
      {Operator::Add, Add},    {Operator::Sub, Sub},        {Operator::Mul, Mul},
      {Operator::Div, Div},    {Operator::Rem, Rem},        {Operator::Shl, Shl},
      {Operator::Shr, Shr},    {Operator::And, BitAnd},     {Operator::Or, BitOr},
      {Operator::Xor, BitXor}, {Operator::Eq, Eq},          {Operator::Ne, Ne},
      {Operator::Lt, Lt},      {Operator::Le, Le},          {Operator::Gt, Gt},
      {Operator::Ge, Ge},      {Operator::LogicalAnd, And}, {Operator::LogicalOr, Or},
      {Operator::Negate, Neg}, {Operator::Not, Not},
  };
  return std::ranges::find(kOps, op, &std::pair<Operator, LaunchOp>::first)->second;
}

LaunchView wholeView(Type type, std::int64_t number) {
  LaunchView view{.type = type, .argument = Formula{{Op::Param, number}}};
  if (!type->isTensor())
    view.sizes.push_back({{Op::Len, number}});
  for (auto [dimension, size] : llvm::enumerate(type->sizes))
    view.sizes.push_back(size != 0 ? integerFormula(size)
                                   : Formula{{Op::Size, number, {integerFormula(dimension).expr}}});
  return view;
}

void refuseAtLaunch(Context &c, Range range) {
  c.fail(range, "a launch cannot evaluate this; it has only arithmetic on value parameters, "
                "constants and the sizes of buffers");
}

void refuseElementAtLaunch(Context &c, Range range) {
  c.fail(range, "a launch cannot read a buffer's elements; only a kernel and its @grid can, and a "
                "step can pass them one as a slice, as in 'x[i..i + 1]'");
}

LaunchValues::LaunchValues(Context &c) : c(c) {
  for (const NamedDimension &named : c.frame->dimensions)
    scalars[named.input] = {{Op::Size, named.parameter, {{Op::Const, named.dimension}}}};
  const Decl &decl = *c.frame->decl;
  for (auto [index, parameter] : llvm::enumerate(decl.parameters)) {
    Operand input = (*c.frame)[decl.generics.size() + index].operand;
    if (!input.isView()) {
      parameters[input.node] = std::int64_t(index);
      continue;
    }
    LaunchView &view = views[input.node] = wholeView(input.type, std::int64_t(index));
    // A kernel reads a named size from its first place, so a @require helps only if it does too.
    if (c.isTensorType(*parameter.type))
      for (auto [size, syntax] : llvm::zip(view.sizes, parameter.type->operands))
        if (const Meaning &meaning = c.meaningOf(*syntax); meaning.kind == Meaning::Kind::Dimension)
          size = scalars[(*c.frame)[meaning.slot].operand.node];
  }
}

Operand LaunchValues::bind(Formula formula, Type scalar) {
  Operand input = c.input(scalar, "");
  scalars[input.node] = std::move(formula);
  return input;
}

Operand LaunchValues::bind(LaunchView view) {
  Operand input = c.input(view.type, "");
  views[input.node] = std::move(view);
  return input;
}

Formula LaunchValues::formulaOf(const Operand &operand) {
  if (!operand.isLiteral())
    return lower(*operand.node, 0);
  if (operand.isConstant())
    return lower(*settleInteger(c, operand, "a constant").node, 0);
  Type widest = c.types.integer(64, operand.literal->highest <= INT64_MAX);
  return lower(*materialize(c, operand, widest).node, 0);
}

const LaunchView &LaunchValues::viewOf(const Operand &operand) const {
  if (!operand.isView())
    c.fail(operand.range, "expected a buffer, found " + operand.describe());
  auto found = views.find(operand.node);
  if (found == views.end())
    refuseAtLaunch(c, operand.range);
  return found->second;
}

std::optional<std::int64_t> LaunchValues::parameterOf(const Operand &operand) const {
  auto found = parameters.find(operand.node);
  return found == parameters.end() ? std::nullopt : std::optional(found->second);
}

Formula LaunchValues::lowerLane(const Node &node, std::uint64_t lane) {
  return lower(node, node.type->isVector() ? lane * node.type->laneBits() : 0);
}

Formula LaunchValues::lowerInput(const Node &node, std::uint64_t offset) {
  auto parameter = parameters.find(&node);
  // The other Inputs are the results of an `if`.
  if (parameter == parameters.end() && !scalars.contains(&node))
    refuseInside(c, node, "an 'if'");
  if (parameter == parameters.end())
    return scalars.at(&node);
  if (node.type->isScalar() || node.type->isEnum())
    return {{Op::Param, parameter->second}};
  return {{Op::Member, parameter->second, {integerFormula(offset).expr}}};
}

Formula LaunchValues::lowerElement(const Node &node, std::uint64_t offset) {
  const Node &whole = *node.operands[0];
  if (whole.type->isView())
    refuseElementAtLaunch(c, node.range);
  std::int64_t count = whole.type->count;
  auto element = [&](std::int64_t index) {
    return index < 0 || index >= count ? integerFormula(0)
                                       : lower(whole, index * node.type->bits + offset);
  };
  Formula index = lower(*node.operands[1], 0);
  if (std::optional<std::int64_t> known = index.constant())
    return element(*known);
  return choose(c, index, -1, count, element);
}

Formula LaunchValues::lower(const Node &node, std::uint64_t offset) {
  using enum Node::Kind;
  auto nested = c.nest();
  llvm::SaveAndRestore here(c.here, node.range.isInFile() ? node.range : c.here);
  ArrayRef<const Node *> operands = node.operands;
  std::uint64_t lane = node.type->isVector() ? offset / node.type->laneBits() : 0;
  switch (node.kind) {
  case Constant:
    return constantFormula(c, node.type->scalar, node.lanes[lane]);
  case Input:
    return lowerInput(node, offset);
  case Load:
  case Snapshot:
  case Hold:
  case IfConstant:
    return lower(*operands[0], offset);
  case Bitcast:
    if (!node.type->isEnum() && !operands[0]->type->isEnum())
      refuseAtLaunch(c, c.here);
    return lower(*operands[0], 0);
  case Aggregate: {
    size_t part = partAt(node.type, offset);
    return lower(*operands[part], offset - node.type->partOffset(part));
  }
  case Part:
    return lower(*operands[0], operands[0]->type->partOffset(node.number) + offset);
  case Index:
    return lowerElement(node, offset);
  case Call:
    refuseInside(c, node, "a call");
  case Fix:
  case LoadOr:
    refuseElementAtLaunch(c, node.range);
  case Length:
  case Size:
    return viewOf(c.valueOf(operands[0])).sizes[node.number];
  case Vector:
    return lower(*operands[lane], 0);
  case Shuffle: {
    if (!operands[2 + lane]->isConstant)
      c.fail(operands[2 + lane]->range, "a lane's number must be a constant");
    std::uint64_t from = operands[2 + lane]->lanes.front(), count = operands[0]->type->count;
    return from < count ? lowerLane(*operands[0], from) : lowerLane(*operands[1], from - count);
  }
  case Select:
    return combine(
        c, Op::Select,
        {lowerLane(*operands[0], lane), lower(*operands[1], offset), lower(*operands[2], offset)});
  case Convert:
  case Saturate:
  case Unary:
  case Binary:
  case Logical:
  case Lanewise: {
    SmallVector<Formula, 3> lanes;
    for (const Node *operand : operands)
      lanes.push_back(lowerLane(*operand, lane));
    return lowerArithmetic(c, node, lanes);
  }
  case AcrossLanes: {
    bool isAll = node.builtin == BuiltinId::All;
    if ((!isAll && node.builtin != BuiltinId::Any) || !operands[0]->type->isBool())
      refuseAtLaunch(c, node.range);
    Formula result = lowerLane(*operands[0], 0);
    for (std::uint32_t next = 1; next < operands[0]->type->count; ++next)
      result = combine(c, isAll ? Op::And : Op::Or, {result, lowerLane(*operands[0], next)});
    return result;
  }
  default:
    refuseAtLaunch(c, c.here);
  }
}

} // namespace kernelc::sema
