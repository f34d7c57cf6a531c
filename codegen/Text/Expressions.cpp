#include "Expressions.h"

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/Transforms/Workarounds.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace kernelc::shader {
namespace {

using enum kc::MathKind;

/// The raw forms that every generator has.
constexpr Instruction kOperators[] = {
    {{shl, Ints}, "<<"},
    {{shr_s, Ints}, ">>"},
    {{shr_u, Ints}, ">>"},
    {{div_u, Ints}, "/"},
    {{div_s, Ints}, "/"},
    {{rem_u, Ints}, "%"},
    {{add, Floats}, "+"},
    {{sub, Floats}, "-"},
    {{mul, Floats}, "*"},
    {{kc::MathKind::div, Floats}, "/"},
    {{neg, Floats}, "-"},
    {{kc::MathKind::abs, Floats}, "abs"},
    {{eq, Floats}, "=="},
    {{ne, Floats}, "!="},
    {{lt, Floats}, "<"},
    {{le, Floats}, "<="},
    {{kc::MathKind::sqrt, Floats}, "sqrt"},
};

class ExpressionSpeller {
public:
  ExpressionSpeller(Language &language, Operation *op, ArrayRef<Expr> operands)
      : language(language), op(op), operands(operands), type(op->getResult(0).getType()),
        i32(IntegerType::get(op->getContext(), 32)) {}

  FailureOr<Expr> spell() {
    return llvm::TypeSwitch<Operation *, FailureOr<Expr>>(op)
        .Case([&](arith::ConstantOp constant) { return spellConstant(constant); })
        .Case([&](kc::WordOp word) { return language.word(word.getIndex()); })
        .Case([&](kc::IdOp id) { return language.id(id.getKind(), id.getDim()); })
        .Case([&](arith::AddIOp) { return spellAdd(); })
        .Case([&](arith::SubIOp) { return binary(operands[0], "-", operands[1]); })
        .Case([&](arith::MulIOp) { return binary(operands[0], "*", operands[1]); })
        .Case([&](arith::AndIOp) { return spellAndOr(/*isAnd=*/true); })
        .Case([&](arith::OrIOp) { return spellAndOr(/*isAnd=*/false); })
        .Case([&](arith::XOrIOp) { return spellXor(); })
        .Case([&](arith::CmpIOp compare) { return spellComparison(compare.getPredicate()); })
        .Case([&](arith::SelectOp) { return spellSelect(); })
        .Case([&](arith::ExtUIOp) { return zeroExtended(); })
        .Case([&](arith::ExtSIOp) { return spellSignExtension(); })
        .Case([&](arith::TruncIOp) { return spellTruncation(); })
        .Case([&](kc::MathOp math) { return spellMath(math); })
        .Case([&](kc::ConvertOp convert) { return spellConversion(convert); })
        .Case([&](kc::BitcastOp) {
          return bitWidth(type) < 32 ? operands[0]
                                     : language.bitcast(operands[0], inputType(), type);
        })
        .Case<kc::BuildOp, kc::SplatOp>([&](auto) { return language.vector(type, operands); })
        .Case([&](kc::ExtractOp extract) { return spellExtract(extract); })
        .Default([&](Operation *) { return unsupported(); });
  }

private:
  Type inputType() const { return op->getOperand(0).getType(); }

  FailureOr<Expr> unsupported() {
    return op->emitOpError("was not lowered to something that this target can spell");
  }

  /// Operand `index` as a signed number.
  Expr signedOperand(unsigned index) {
    Type operandType = op->getOperand(index).getType();
    std::optional<uint64_t> bits = operands[index].integer;
    if (bits && operandType == i32) {
      auto value = int32_t(*bits);
      if (value != INT32_MIN)
        return {std::to_string(value), value < 0 ? Expr::Rank::Unary : Expr::Rank::Primary};
    }
    return language.cast(operands[index], operandType, /*isSigned=*/true);
  }

  Expr spellConstant(arith::ConstantOp constant) {
    SmallVector<Expr, 4> lanes;
    for (uint64_t bits : laneValues(constant))
      lanes.push_back(language.literal(getElementTypeOrSelf(type), bits));
    return isa<VectorType>(type) ? language.vector(type, lanes) : lanes.front();
  }

  Expr spellAdd() {
    // Folding turns a subtraction into the addition of a huge number.
    if (std::optional<uint64_t> bits = constantOf(op->getOperand(1))) {
      int64_t value = llvm::SignExtend64(*bits, bitWidth(type));
      if (value < 0 && value > INT32_MIN / 2)
        return binary(operands[0], "-", language.literal(type, -value));
    }
    return binary(operands[0], "+", operands[1]);
  }

  Expr spellAndOr(bool isAnd) {
    if (type.isInteger(1))
      return language.logical(operands[0], isAnd, operands[1]);
    return binary(operands[0], isAnd ? "&" : "|", operands[1]);
  }

  Expr spellXor() {
    bool inverts =
        constantOf(op->getOperand(1)) == llvm::maskTrailingOnes<uint64_t>(bitWidth(type));
    if (type.isInteger(1))
      return inverts ? negate(operands[0]) : binary(operands[0], "!=", operands[1]);
    return inverts ? unary("~", operands[0]) : binary(operands[0], "^", operands[1]);
  }

  Expr spellComparison(arith::CmpIPredicate predicate) {
    // In the order of the enumeration: equalities, signed, unsigned.
    static constexpr StringLiteral kSpellings[] = {"==", "!=", "<",  "<=", ">",
                                                   ">=", "<",  "<=", ">",  ">="};
    StringRef spelling = kSpellings[unsigned(predicate)];
    if (predicate >= arith::CmpIPredicate::slt && predicate <= arith::CmpIPredicate::sge)
      return binary(signedOperand(0), spelling, signedOperand(1));
    return binary(operands[0], spelling, operands[1]);
  }

  Expr spellSelect() {
    if (op->hasAttr(kBranchlessAttr))
      return language.branchlessSelect(operands[0], operands[1], operands[2]);
    return language.select(operands[0], operands[1], operands[2]);
  }

  Expr zeroExtended() {
    bool changesType = inputType().isInteger(1) || type.isInteger(64);
    return changesType ? language.cast(operands[0], type) : operands[0];
  }

  Expr spellSignExtension() {
    if (inputType() == i32)
      return language.cast(signedOperand(0), type);
    Expr sign = language.literal(type, uint64_t(1) << (bitWidth(inputType()) - 1));
    return binary(binary(zeroExtended(), "^", sign), "-", sign);
  }

  Expr spellTruncation() {
    Expr low = inputType().isInteger(64) ? language.cast(operands[0], i32) : operands[0];
    if (type == i32)
      return low;
    Expr masked = binary(low, "&", language.literal(i32, (1U << bitWidth(type)) - 1));
    if (type.isInteger(1))
      return binary(masked, "!=", language.literal(i32, 0));
    // A narrow store drops the high bits itself.
    return llvm::all_of(op->getUsers(), llvm::IsaPred<kc::StoreOp>) ? low : masked;
  }

  FailureOr<Expr> spellMath(kc::MathOp math) {
    kc::MathKind kind = math.getKind();
    auto rows =
        llvm::concat<const Instruction>(language.dictionary.instructions, ArrayRef(kOperators));
    auto row = llvm::find_if(rows, [&](const Instruction &row) { return row.key.matches(math); });
    if (row == rows.end())
      return unsupported();
    if (row->key.feature)
      language.resources.features.insert(*row->key.feature);

    SmallVector<Expr, 3> inputs(operands);
    // A count is unsigned in any shift, and dot4 takes packed words.
    if (kc::infoOf(kind).isSigned && kind != dot4_s)
      for (unsigned i = 0; i < (kind == shr_s ? 1 : inputs.size()); ++i)
        inputs[i] = kind == shr_s ? language.cast(inputs[i], type, true) : signedOperand(i);

    Expr result;
    if (kind == opaque)
      result = language.opaque(inputs[0]);
    else if (llvm::isAlpha(row->spelling.front()))
      result = language.invoke(row->spelling, inputs);
    else if (inputs.size() == 1)
      result = unary(row->spelling, inputs[0]);
    else
      result = binary(inputs[0], row->spelling, inputs[1]);
    return kc::infoOf(kind).isSigned ? language.cast(result, type) : result;
  }

  Expr spellConversion(kc::ConvertOp convert) {
    if (type.isF16() || inputType().isF16())
      return language.convertHalf(operands[0], type.isF16());
    if (isa<IntegerType>(inputType()) && convert.getFromSigned())
      return language.cast(signedOperand(0), type);
    if (isa<IntegerType>(type) && convert.getToSigned())
      return language.cast(language.cast(operands[0], type, /*isSigned=*/true), type);
    return language.cast(operands[0], type);
  }

  FailureOr<Expr> spellExtract(kc::ExtractOp extract) {
    std::optional<uint64_t> lane = constantOf(extract.getIndex());
    if (!lane)
      return unsupported();
    return member(operands[0], StringRef("xyzw").substr(*lane % laneCount(inputType()), 1));
  }

  Language &language;
  Operation *op;
  ArrayRef<Expr> operands;
  Type type;
  Type i32;
};

} // namespace

FailureOr<Expr> spellExpression(Language &language, Operation *op, ArrayRef<Expr> operands) {
  return ExpressionSpeller(language, op, operands).spell();
}

} // namespace kernelc::shader
