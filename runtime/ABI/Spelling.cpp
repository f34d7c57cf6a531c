#include "kernelc/ABI/Spelling.h"

#include "Expression.h"
#include "Support.h"

#include <algorithm>
#include <charconv>

namespace kernelc {
namespace {

using Op = LaunchOp;

/// The fewest digits that give the number back.
template <class Float>
std::string spellFloat(Float number) {
  char digits[32];
  std::string text(digits, std::to_chars(digits, std::end(digits), number).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// The language's function or operator.
std::string_view nameOf(const LaunchExpr &expr) {
  // clang-format off
  switch (expr.op) {
  case Op::Neg:
  case Op::FNeg:
  case Op::FSub: return "-";
  case Op::FAdd: return "+";
  case Op::FMul: return "*";
  case Op::FDiv: return "/";
  case Op::FEq: return "==";
  case Op::FLt: return "<";
  case Op::FLe: return "<=";
  case Op::FAbs: return "abs";
  case Op::FSqrt: return "sqrt";
  case Op::FFloor: return "floor";
  case Op::FCeil: return "ceil";
  case Op::FMin: return "min";
  case Op::FMax: return "max";
  case Op::ToInteger: return "trunc";
  case Op::ToFloat:
  case Op::Round: return allScalars()[expr.operands[1].value].name;
  case Op::RowLength: return "row_length";
  case Op::Transpose: return "transposed";
  default: return infoOf(expr.op).name;
  }
  // clang-format on
}

class Speller {
public:
  explicit Speller(std::span<const Parameter> parameters) : parameters(parameters) {}

  /// `isNested` says that it is the operand of an operator.
  std::string text(const LaunchExpr &expr, bool isFloat = false, bool isNested = false) const {
    switch (expr.op) {
    case Op::Const:
      return isFloat ? spellFloat(unpackFloat(expr.value)) : std::to_string(expr.value);
    case Op::Param:
      return parameters[expr.value].name;
    case Op::Member:
      return parameters[expr.value].name +
             Member::find(parameters[expr.value].type, expr.operands[0].value).value().path;
    case Op::Size:
      return size(parameters[expr.value], expr.operands[0].value);
    case Op::Counter:
      return spellCounter(expr.value, parameters);
    case Op::ToFloat:
    case Op::Round:
      return format("{}({})", {nameOf(expr), text(expr.operands[0], takesFloats(expr.op))});
    case Op::Slice:
    case Op::At:
      return subscript(expr);
    default:
      return application(expr, isFloat, isNested);
    }
  }

private:
  static std::string size(const Parameter &buffer, std::size_t dimension) {
    if (!buffer.isTensor())
      return format("len({})", {buffer.name});
    const std::string &name = buffer.shape[dimension].name;
    return name.empty() ? format("shape({}, {})", {buffer.name, dimension}) : name;
  }

  std::size_t rankOf(const LaunchExpr &view) const {
    if (view.op == Op::Param)
      return std::max<std::size_t>(parameters[view.value].shape.size(), 1);
    return rankOf(view.operands[0]) - (view.op == Op::At ? 1 : 0);
  }

  std::string subscript(const LaunchExpr &view) const {
    const std::vector<LaunchExpr> &operands = view.operands;
    std::string chosen = view.op == Op::At ? text(operands[2]) : range(operands[2], operands[3]);
    std::string indices;
    for (std::int64_t d = 0, rank = rankOf(operands[0]); d < rank; ++d)
      appendItem(indices, d == operands[1].value ? chosen : "..");
    return format("{}[{}]", {text(operands[0]), indices});
  }

  std::string range(const LaunchExpr &begin, const LaunchExpr &end) const {
    return text(begin, false, true) + ".." + text(end, false, true);
  }

  std::string application(const LaunchExpr &expr, bool isFloat, bool isNested) const {
    std::string name(nameOf(expr));
    bool isCall = name[0] >= 'a' && name[0] <= 'z';
    std::string list = namesParameter(expr.op) ? parameters[expr.value].name : "";
    for (const LaunchExpr &operand : expr.operands) {
      bool isChoice = expr.op == Op::Select && !list.empty();
      appendItem(list, text(operand, isChoice ? isFloat : takesFloats(expr.op), !isCall),
                 isCall ? ", " : " " + name + " ");
    }
    if (isCall)
      return name + "(" + list + ")";
    if (expr.operands.size() == 1)
      return name + list;
    return isNested ? "(" + list + ")" : list;
  }

  std::span<const Parameter> parameters;
};

std::string spellScalar(Scalar scalar, const std::uint32_t *words, std::uint64_t bit) {
  __int128_t value = Member::read(scalar, words, bit);
  if (scalar == Scalar::Bool)
    return value ? "true" : "false";
  if (!infoOf(scalar).isFloat())
    return toString(value);
  return scalar == Scalar::F64 ? spellFloat(unpackFloat(value))
                               : spellFloat(static_cast<float>(unpackFloat(value)));
}

} // namespace

std::string spell(const LaunchExpr &expr, std::span<const Parameter> parameters, bool isFloat) {
  return Speller(parameters).text(expr, isFloat);
}

std::string spell(const Dimension &dimension) {
  return dimension.name.empty() ? std::to_string(dimension.size) : dimension.name;
}

std::string spellShape(const Parameter &buffer) {
  std::string sizes;
  for (const Dimension &dimension : buffer.shape)
    appendItem(sizes, spell(dimension));
  return "[" + sizes + "]";
}

std::string spellType(const Parameter &parameter) {
  if (!parameter.isBuffer())
    return parameter.type.str();
  return spellShape(parameter) + (parameter.kind == Parameter::Kind::MutableBuffer ? "mut " : "") +
         parameter.type.str();
}

std::string spellValue(const DataType &type, const std::uint32_t *words, std::uint64_t bit) {
  std::string list;
  switch (type.kind) {
  case DataType::Kind::Scalar:
    return spellScalar(type.scalar, words, bit);
  case DataType::Kind::Vector:
    for (std::uint64_t i = 0; i < type.count; ++i)
      appendItem(list, spellScalar(type.scalar, words, bit + i * infoOf(type.scalar).bits));
    return format("{}({})", {type.str(), list});
  case DataType::Kind::Array:
    for (std::uint64_t i = 0, bits = type.fields[0].type.sizeInBits(); i < type.count; ++i)
      appendItem(list, spellValue(type.fields[0].type, words, bit + i * bits));
    return "[" + list + "]";
  case DataType::Kind::Struct:
    break;
  }
  for (std::size_t i = 0; i < type.fields.size(); ++i)
    appendItem(list, type.fields[i].name + ": " +
                         spellValue(type.fields[i].type, words, bit + type.fieldOffsetInBits(i)));
  return type.name + " { " + list + " }";
}

KernelInfo describeKernel(const Signature &signature) {
  KernelInfo info{.name = signature.name};
  for (const Parameter &parameter : signature.parameters) {
    KernelInfo::Parameter &described = info.parameters.emplace_back(
        parameter.name, parameter.kind, parameter.type.str(), parameter.type);
    for (const Dimension &dimension : parameter.shape)
      described.shape.push_back(spell(dimension));
    if (parameter.defaultValue.size() * 32 >= parameter.type.sizeInBits())
      described.defaultValue = spellValue(parameter.type, parameter.defaultValue.data());
  }
  return info;
}

std::string spellCounter(std::size_t depth, std::span<const Parameter> parameters) {
  std::string name = depth < 3 ? std::string{"ijk"[depth]} : format("i{}", {depth});
  auto hasName = [&](const Parameter &parameter) {
    return parameter.name == name || std::ranges::count(parameter.shape, name, &Dimension::name);
  };
  while (std::ranges::any_of(parameters, hasName))
    name += '_';
  return name;
}

} // namespace kernelc
