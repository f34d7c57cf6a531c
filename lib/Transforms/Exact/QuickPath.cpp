#include "QuickPath.h"

#include "Numerics/NaNBits.h"
#include "kernelc/IR/RoutineLibrary.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

constexpr uint32_t kSign = 0x80000000;

bool hasQuickForm(Operation *op) {
  using enum MathKind;
  auto math = dyn_cast<kc::MathOp>(op);
  return math && math.getMode() == kc::Mode::exact && !math.getRaw() && math.getType().isF32() &&
         llvm::is_contained({add, sub, mul, div, sqrt, fma}, math.getKind());
}

QuickPath::QuickPath(Builder &builder, const Capabilities &capabilities,
                     const DenseSet<Value> &positiveZeros)
    : builder(builder), capabilities(capabilities), positiveZeros(positiveZeros),
      checks(capabilities.has(Feature::SpecialValues)) {}

void QuickPath::add(Operation *op) {
  for (Value operand : op->getOperands())
    if (positiveZeros.contains(operand)) {
      Bounds bounds = checks.boundsOf(operand);
      bounds.mayBeNegativeZero = false;
      checks.setBounds(operand, bounds);
    }
  if (!hasQuickForm(op))
    return copyOther(op);
  auto math = cast<kc::MathOp>(op);
  copies.map(math.getResult(), copyArithmetic(math));
  if (!capabilities.has(Feature::SpecialValues))
    unsettled.insert(math);
}

Value QuickPath::bare(MathKind kind, ValueRange inputs) {
  Value result = builder.raw(kind, inputs, kc::Mode::exact);
  return capabilities.has(Feature::Contracts)
             ? builder.math(MathKind::opaque, result, kc::Mode::exact)
             : result;
}

Value QuickPath::routine(StringRef name, ValueRange inputs, ArrayRef<int64_t> generics) {
  SmallVector<RoutineLibrary::Argument> arguments(generics.begin(), generics.end());
  auto module = builder.getBlock()->getParent()->getParentOfType<ModuleOp>();
  kc::FuncOp function = RoutineLibrary::of(module.getContext())
                            .instantiate(module, name, arguments, kc::Mode::exact, capabilities)
                            .function;
  assert(function && "the prelude has each quick routine");
  return builder.inlineCall(function, inputs).front();
}

Value QuickPath::copyArithmetic(kc::MathOp op) {
  ValueRange in = op.getInputs();
  Values inputs =
      llvm::map_to_vector<4>(in, [&](Value input) { return copies.lookupOrDefault(input); });
  auto of = [&](unsigned index) { return checks.boundsOf(in[index]); };
  switch (op.getKind()) {
  case MathKind::add:
  case MathKind::sub:
    checks.admitSum(in[0], in[1]);
    checks.setBounds(op, sumOf(of(0), op.getKind() == MathKind::sub ? negationOf(of(1)) : of(1)));
    return bare(op.getKind(), inputs);
  case MathKind::mul:
    checks.admitProduct(in[0], in[1]);
    checks.setBounds(op, in[0] == in[1] ? squareOf(of(0)) : productOf(of(0), of(1)));
    return bare(MathKind::mul, inputs);
  case MathKind::div:
    checks.admitQuotient(in[0], in[1]);
    checks.setBounds(op, quotientOf(of(0), of(1)));
    return routine("quick_div", inputs, of(0).mayBeZero);
  case MathKind::sqrt:
    checks.admitRoot(in[0]);
    checks.setBounds(op, rootOf(of(0)));
    return routine("quick_sqrt", inputs, of(0).mayBeZero);
  default:
    checks.admitFused(in[0], in[1], in[2]);
    checks.setBounds(op, fusedOf(of(0), of(1), of(2)));
    return routine("quick_fma", inputs);
  }
}

void QuickPath::copyOther(Operation *op) {
  using enum MathKind;
  Value result = op->getResult(0);
  if (Value number = withoutNaNReplaced(op);
      number && checks.boundsOf(number).reach[Up] != Bounds::kEndless) {
    copies.map(result, resultFor(number));
    return checks.setBounds(result, checks.boundsOf(number));
  }
  auto math = dyn_cast<kc::MathOp>(op);
  auto is = [&](std::initializer_list<MathKind> kinds) {
    return math && !math.getRaw() && llvm::is_contained(kinds, math.getKind());
  };
  Operation *copy = builder.clone(*op, copies);
  if (!is({abs, eq, ne, lt, le, isnan, isinf})) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(copy);
    copy->setOperands(
        llvm::map_to_vector<4>(op->getOperands(), [&](Value input) { return resultFor(input); }));
  }

  if (!result.getType().isF32())
    return;
  auto of = [&](unsigned index) { return checks.boundsOf(op->getOperand(index)); };
  if (isa<arith::SelectOp>(op))
    checks.setBounds(result, eitherOf(of(1), of(2)));
  else if (is({min, max, pmin, pmax}))
    checks.setBounds(result, eitherOf(of(0), of(1)));
  else if (is({neg, abs}))
    checks.setBounds(result, is({neg}) ? negationOf(of(0)) : magnitudeOf(of(0)));
}

Value QuickPath::resultFor(Value original) {
  Value copy = copies.lookupOrDefault(original);
  if (!unsettled.contains(original) || !checks.boundsOf(original).mayBeZero)
    return copy;
  MathKind kind = original.getDefiningOp<kc::MathOp>().getKind();
  if (kind == MathKind::add || kind == MathKind::sub || kind == MathKind::fma)
    if (Value word = signOf(original); !constantOf(word))
      return builder.bitcast(word, copy.getType());
  Value size = builder.bitAnd(builder.bitcast(copy, builder.getI32Type()), builder.i32(~kSign));
  Value sign = builder.bitAnd(signOf(original), builder.i32(kSign));
  return builder.bitcast(builder.bitOr(size, sign), copy.getType());
}

Value QuickPath::signOf(Value original) {
  Bounds bounds = checks.boundsOf(original);
  if (!bounds.mayBeBelowZero && !bounds.mayBeNegativeZero && unsettled.contains(original))
    return builder.i32(0);
  if (!unsettled.contains(original) || !bounds.mayBeZero)
    return builder.bitcast(copies.lookupOrDefault(original), builder.getI32Type());
  if (!signs.contains(original)) {
    Value sign = signOfArithmetic(original.getDefiningOp<kc::MathOp>());
    signs[original] = sign;
  }
  return signs[original];
}

Value QuickPath::signOfArithmetic(kc::MathOp op) {
  auto sign = [&](unsigned index) { return signOf(op.getInputs()[index]); };
  auto signOfProduct = [&] {
    Value first = sign(0);
    return builder.bitXor(first, sign(1));
  };
  MathKind kind = op.getKind();
  if (kind == MathKind::sqrt)
    return sign(0);
  if (kind == MathKind::mul || kind == MathKind::div)
    return signOfProduct();

  // A sum that is zero is negative only if both its terms are.
  Value ofZero = builder.i32(0);
  if (checks.boundsOf(op).mayBeNegativeZero) {
    Value first = kind == MathKind::fma ? signOfProduct() : sign(0);
    Value last = sign(op.getInputs().size() - 1);
    ofZero = builder.bitAnd(first, kind == MathKind::sub ? builder.bitNot(last) : last);
    ofZero = builder.bitAnd(ofZero, builder.i32(kSign));
  }
  Value copy = copies.lookup(op.getResult());
  Value isZero = builder.raw(MathKind::eq, {copy, builder.zero(copy.getType())});
  return builder.select(isZero, ofZero, builder.bitcast(copy, builder.getI32Type()));
}

} // namespace kernelc
