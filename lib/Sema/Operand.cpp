#include "Operand.h"

namespace kernelc::sema {

const llvm::fltSemantics &semanticsOf(Scalar scalar) {
  using llvm::APFloat;
  switch (scalar) {
  case Scalar::F4E2M1:
    return APFloat::Float4E2M1FN();
  case Scalar::F8E8M0:
    return APFloat::Float8E8M0FNU();
  case Scalar::F8E4M3:
    return APFloat::Float8E4M3FN();
  case Scalar::F8E5M2:
    return APFloat::Float8E5M2();
  case Scalar::F16:
    return APFloat::IEEEhalf();
  case Scalar::BF16:
    return APFloat::BFloat();
  case Scalar::F32:
    return APFloat::IEEEsingle();
  case Scalar::F64:
    return APFloat::IEEEdouble();
  default:
    llvm_unreachable("not a float");
  }
}

static bool isConstantScalar(const Node *node) {
  return node && node->isConstant && node->type->isScalar();
}

std::optional<llvm::APFloat> floatOf(const Node *node) {
  if (!isConstantScalar(node) || !node->type->isFloat())
    return std::nullopt;
  return llvm::APFloat(semanticsOf(node->type->scalar),
                       llvm::APInt(node->type->laneBits(), node->lanes.front()));
}

bool Operand::isConstant() const {
  switch (kind) {
  case Kind::Value:
    return node && node->isConstant;
  case Kind::Literal:
    return literal->isConstant();
  case Kind::List:
    return list->isConstant;
  default:
    return kind == Kind::Type || kind == Kind::Function;
  }
}

std::optional<bool> Operand::truth() const {
  if (!isConstantScalar(node) || !type->isBool())
    return std::nullopt;
  return node->lanes.front() != 0;
}

std::optional<__int128> Operand::integer() const {
  if (!isConstantScalar(node) || !type->isInteger())
    return std::nullopt;
  std::uint64_t bits = node->lanes.front();
  return type->isSigned() ? __int128(llvm::SignExtend64(bits, type->laneBits())) : __int128(bits);
}

std::string Operand::describe() const {
  switch (kind) {
  case Kind::Nothing:
    return "a call that returns nothing";
  case Kind::Literal:
    return literal->isFloat ? "a float literal" : "an integer literal";
  case Kind::List:
    return list->isTuple ? "a tuple of " + countOf(list->parts.size(), "part")
                         : "an array of " + countOf(list->parts.size(), "element");
  case Kind::Type:
    return "the type " + quoted(type);
  case Kind::Function:
    return "the function '" + function->name.str() + "'";
  default:
    return quoted(type);
  }
}

} // namespace kernelc::sema
