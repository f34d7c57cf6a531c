#include "QuickPath.h"

#include "Numerics/Instructions.h"
#include "Numerics/NaNBits.h"
#include "kernelc/IR/RoutineLibrary.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

constexpr uint32_t kSign = 0x80000000;
/// The reach of a product that `is_tiny_product` lets pass.
constexpr int kLeastCheckedProduct = 103;

/// Zero, or from exp(-70) to exp(70).
static Bounds quickExpBounds() {
  return Bounds{
      .reach = {101, 101}, .mayBeBelowZero = false, .mayBeNegativeZero = false, .isOftenTiny = true}
      .tightened();
}

bool isExactF32(Operation *op) {
  auto math = dyn_cast<kc::MathOp>(op);
  return math && math.getMode() == kc::Mode::exact && !math.getRaw() && math.getType().isF32();
}

bool hasQuickForm(Operation *op) {
  using enum MathKind;
  return isExactF32(op) &&
         llvm::is_contained({add, sub, mul, div, sqrt, fma, exp}, cast<kc::MathOp>(op).getKind());
}

Value sentByExchange(Value received) {
  auto back = received.getDefiningOp<kc::BitcastOp>();
  auto exchange = back ? back.getInput().getDefiningOp<kc::CollectiveOp>() : nullptr;
  auto word = exchange && isExchange(exchange) ? exchange.getInput().getDefiningOp<kc::BitcastOp>()
                                               : nullptr;
  return word && word.getInput().getType() == received.getType() ? word.getInput() : Value();
}

bool isExchange(Operation *op) {
  auto exchange = dyn_cast<kc::CollectiveOp>(op);
  return exchange && exchange.getKind() == kc::CollectiveKind::shuffle_xor &&
         constantOf(exchange.getLane());
}

/// The difference in `exp(x - maximum)`. A mask or a starting value makes such an x -inf or huge.
static bool isPowerOfSoftmax(kc::MathOp op) {
  return op.getKind() == MathKind::sub && llvm::all_of(op->getUsers(), [](Operation *user) {
           auto math = dyn_cast<kc::MathOp>(user);
           return math && math.getKind() == MathKind::exp;
         });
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
  bool keepsSpecials = capabilities.has(Feature::SpecialValues);
  copies.map(math.getResult(),
             !keepsSpecials && isPowerOfSoftmax(math) ? copyPower(math) : copyArithmetic(math));
  // The routines of the others give a zero the right sign, if their operand has it.
  bool isSettled = math.getKind() == MathKind::exp ||
                   (llvm::is_contained({MathKind::div, MathKind::sqrt}, math.getKind()) &&
                    !unsettled.contains(math.getInputs().front()));
  if (!keepsSpecials && !isSettled)
    unsettled.insert(math);
}

Value QuickPath::copyPower(kc::MathOp difference) {
  constexpr int kLargestMaximum = 100;
  Value maximum = difference.getInputs()[1];
  Value term = routine("quick_raised_term", copies.lookupOrDefault(difference.getInputs()[0]));
  checks.admitUpTo(maximum, kLargestMaximum);
  checks.admitSum(term, maximum);
  return bare(MathKind::sub, {term, copies.lookupOrDefault(maximum)});
}

Value QuickPath::bare(MathKind kind, ValueRange inputs) {
  return bareOperation(builder, kind, inputs, kc::Mode::exact, capabilities);
}

Value QuickPath::routine(StringRef name, ValueRange inputs, ArrayRef<int64_t> generics) {
  SmallVector<RoutineLibrary::Argument> arguments(generics.begin(), generics.end());
  auto module = builder.getBlock()->getParent()->getParentOfType<ModuleOp>();
  kc::FuncOp function = RoutineLibrary::of(module.getContext())
                            .instantiate(module, name, arguments, kc::Mode::exact, capabilities)
                            .function;
  assert(function && "the prelude has each quick routine");
  useBareArithmetic(function, capabilities);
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
    if (op.getKind() == MathKind::sub && in[0] == in[1]) {
      checks.admitCancellation(in[0]);
      checks.setBounds(op, cancellationOf(of(0)));
      return bare(MathKind::sub, inputs);
    }
    checks.admitSum(in[0], in[1]);
    checks.setBounds(op, sumOf(of(0), op.getKind() == MathKind::sub ? negationOf(of(1)) : of(1)));
    return bare(op.getKind(), inputs);
  case MathKind::mul:
    if (checks.isLopsided(in[0], in[1])) {
      checks.admitFactors(in[0], in[1]);
      checks.failIf(routine("is_tiny_product", inputs));
      Bounds product = productOf(of(0), of(1));
      product.reach[Down] = kLeastCheckedProduct;
      checks.setBounds(op, product.tightened());
      return bare(MathKind::mul, inputs);
    }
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
  case MathKind::exp:
    checks.failIf(routine("is_beyond_quick_exp", inputs));
    checks.setBounds(op, quickExpBounds());
    return routine("quick_exp", inputs);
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
  hasExchange |= isExchange(op);
  if (!is({abs, eq, ne, lt, le, isnan, isinf})) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(copy);
    copy->setOperands(
        llvm::map_to_vector<4>(op->getOperands(), [&](Value input) { return resultFor(input); }));
  }

  if (!result.getType().isF32())
    return;
  auto of = [&](unsigned index) { return checks.boundsOf(op->getOperand(index)); };
  if (Value sent = sentByExchange(result); sent && copies.contains(op->getOperand(0))) {
    // Every thread makes the same checks, and they all take the branch if one does.
    checks.admitSum(sent, sent);
    checks.setBounds(result, checks.boundsOf(sent));
  } else if (isa<arith::SelectOp>(op))
    checks.setBounds(result, eitherOf(of(1), of(2)));
  else if (is({min, max, pmin, pmax}))
    checks.setBounds(result, eitherOf(of(0), of(1)));
  else if (is({neg, abs}))
    checks.setBounds(result, is({neg}) ? negationOf(of(0)) : magnitudeOf(of(0)));
}

Value QuickPath::anyCheckFails() {
  Value fails = checks.anyFails(builder, copies);
  if (!hasExchange || constantOf(fails))
    return fails;
  Value voters = builder.make<kc::CollectiveOp>(builder.getI32Type(), kc::Scope::subgroup,
                                                kc::CollectiveKind::ballot, fails, Value());
  return builder.ne(voters, builder.i32(0));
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
