#include "Instructions.h"

#include "NaNBits.h"
#include "kernelc/IR/Instructions.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

static bool isMissing(Type type, const Capabilities &caps) {
  Type lane = getElementTypeOrSelf(type);
  return (lane.isF64() && !caps.has(Feature::F64)) ||
         (lane.isInteger(64) && !caps.has(Feature::Int64));
}

bool isFaithful(Type type, const Capabilities &caps) {
  return !caps.has(Feature::LooseFloats) && !caps.has(Feature::Contracts) &&
         (caps.has(Feature::Ieee) || getElementTypeOrSelf(type).isF64());
}

static bool lists(const Capabilities &caps, MathKind kind, Type type, bool isRaw = false) {
  return !isMissing(type, caps) && caps.has(instructionFor(kind, type, isRaw));
}

/// The routine `<family>_<kind>_<type>`, or else the generic `<family>_<kind>`.
static std::optional<Routine> findRoutine(StringRef family, kc::MathOp op) {
  StringRef kind = stringifyEnum(op.getKind());
  Scalar type =
      scalarOf(getElementTypeOrSelf(op.getInputs().front()), kc::infoOf(op.getKind()).isSigned);
  std::string generic = (family + "_" + kind).str();
  std::string special = generic + "_" + std::string(infoOf(type).name);
  if (RoutineLibrary::of(op.getContext()).has(special))
    return Routine{special, {}, op.getMode()};
  if (RoutineLibrary::of(op.getContext()).has(generic))
    return Routine{generic, {type}, op.getMode()};
  return std::nullopt;
}

/// A shift by a constant, or an unsigned division by a power of two, as raw shifts and masks.
static Value reduceToShift(kc::MathOp op, Builder &builder) {
  std::optional<uint64_t> right = constantOf(op.getInputs().back());
  if (!right)
    return {};
  Value left = op.getInputs().front();
  switch (op.getKind()) {
  case MathKind::shl:
  case MathKind::shr_s:
  case MathKind::shr_u:
    if (op.getRaw())
      return {};
    return builder.raw(op.getKind(), {left, builder.like(left, *right % laneBits(op.getType()))});
  case MathKind::div_u:
    return llvm::isPowerOf2_64(*right) ? builder.shr(left, llvm::Log2_64(*right)) : Value();
  case MathKind::rem_u:
    return llvm::isPowerOf2_64(*right) ? builder.bitAnd(left, builder.like(left, *right - 1))
                                       : Value();
  default:
    return {};
  }
}

/// A number that an f32 is not below, unless it is NaN. It sees sums of squares.
static float lowerBoundOf(Value value, unsigned depth = 0) {
  using enum MathKind;
  constexpr unsigned kMaxDepth = 6;
  constexpr float kUnknown = -std::numeric_limits<float>::infinity();
  if (APFloat known(0.0F); matchPattern(value, m_ConstantFloat(&known)))
    return known.isNaN() ? kUnknown : known.convertToFloat();
  auto op = value.getDefiningOp<kc::MathOp>();
  if (!op || depth == kMaxDepth)
    return kUnknown;
  ValueRange inputs = op.getInputs();
  if (op.getKind() == mul && inputs[0] == inputs[1])
    return 0;
  if (llvm::is_contained({fma, mul_add}, op.getKind()) && inputs[0] == inputs[1])
    return lowerBoundOf(inputs[2], depth + 1);
  if (op.getKind() != add)
    return kUnknown;
  float first = lowerBoundOf(inputs[0], depth + 1), second = lowerBoundOf(inputs[1], depth + 1);
  return first >= 0 && second >= 0 ? std::max(first, second) : kUnknown;
}

/// Whether the operation's mode accepts whatever the target's bare instruction gives.
static bool acceptsRaw(kc::MathOp op, const Capabilities &caps) {
  using enum MathKind;
  if (op.getKind() == rsqrt)
    return op.getMode() != kc::Mode::exact && caps.has(Feature::CloseEstimates) &&
           op.getType().isF32() &&
           lowerBoundOf(op.getInputs().front()) >= std::numeric_limits<float>::min();
  if (op.getKind() == fma)
    return true;
  if (op.getKind() == mul_add)
    return op.getMode() != kc::Mode::exact;
  return op.getMode() == kc::Mode::fast &&
         llvm::is_contained({min, max, floor, ceil, trunc, round}, op.getKind());
}

bool isMathFunction(Operation *op) {
  auto math = dyn_cast<kc::MathOp>(op);
  return math && kc::infoOf(math.getKind()).isMathFunction;
}

Value bareOperation(Builder &builder, MathKind kind, ValueRange inputs, kc::Mode mode,
                    const Capabilities &caps) {
  Value result = builder.raw(kind, inputs, mode);
  return caps.has(Feature::Contracts) ? builder.math(MathKind::opaque, result, mode) : result;
}

void useBareArithmetic(kc::FuncOp function, const Capabilities &caps) {
  function.walk([&](kc::CallOp call) {
    useBareArithmetic(SymbolTable::lookupNearestSymbolFrom<kc::FuncOp>(call, call.getCalleeAttr()),
                      caps);
  });
  function.walk([&](kc::MathOp op) {
    using enum kc::MathKind;
    if (op.getRaw() || !llvm::is_contained({add, sub, mul, mul_add}, op.getKind()))
      return;
    Builder builder(op);
    auto bare = [&](kc::MathKind kind, ValueRange inputs) {
      return bareOperation(builder, kind, inputs, op.getMode(), caps);
    };
    ValueRange inputs = op.getInputs();
    op.replaceAllUsesWith(op.getKind() == mul_add
                              ? bare(add, {bare(mul, inputs.drop_back()), inputs.back()})
                              : bare(op.getKind(), inputs));
    op.erase();
  });
}

Choice chooseFor(kc::MathOp op, const Capabilities &caps, Builder &builder) {
  MathKind kind = op.getKind();
  Type type = op.getInputs().front().getType();
  if (Value reduced = reduceToShift(op, builder))
    return reduced;
  if (kind == MathKind::opaque) {
    // A target that does not list it has no optimiser to hide from.
    if (!lists(caps, kind, type))
      return op.getInputs().front();
    return op.getRaw() ? builder.math(kind, op.getInputs(), op.getMode()) : Choice();
  }
  if (isMissing(type, caps))
    if (std::optional<Routine> routine = findRoutine("soft", op)) {
      routine->mode = kc::Mode::precise; // All modes share one copy.
      routine->remark = getElementTypeOrSelf(type).isF64()
                            ? "f64 arithmetic runs in software: this device lacks 'f64'"
                            : "64-bit division runs in software: this device lacks 'int64'";
      return *routine;
    }
  if (kc::infoOf(kind).isDivision && laneBits(type) == 64 && caps.has(Feature::NarrowDivision))
    if (std::optional<Routine> routine = findRoutine("soft", op)) {
      routine->mode = kc::Mode::precise;
      routine->remark = "64-bit division runs in software: this API's drivers get it wrong";
      return *routine;
    }
  if (op.getRaw())
    return {};
  bool needsChecks = op.getMode() == kc::Mode::exact && !isFaithful(type, caps);
  if (needsChecks)
    if (std::optional<Routine> routine = findRoutine("exact", op)) {
      routine->remark =
          getElementTypeOrSelf(op.getInputs().front()).isF64()
              ? "exact f64 arithmetic runs in software: this device may flush or fuse"
              : "exact arithmetic is checked, and very large or small values take a slow "
                "path: this device may flush or fuse";
      return *routine;
    }

  if (lists(caps, kind, type))
    return {};
  // Some hardware gives one fixed NaN for these, which does no harm where nothing looks at it.
  if ((kind == MathKind::neg || kind == MathKind::abs) && !caps.has(Feature::LooseFloats) &&
      hidesNaNBits(op))
    return builder.raw(kind, op.getInputs(), op.getMode());
  if (acceptsRaw(op, caps) && lists(caps, kind, type, /*isRaw=*/true))
    return builder.raw(kind, op.getInputs(), op.getMode());
  if (kind == MathKind::mul_add && acceptsRaw(op, caps) &&
      (lists(caps, MathKind::fma, type) || lists(caps, MathKind::fma, type, /*isRaw=*/true)))
    return builder.math(MathKind::fma, op.getInputs(), op.getMode());
  // The front end reports a routine that does not exist.
  Routine routine = findRoutine("op", op).value_or(Routine{("op_" + stringifyEnum(kind)).str()});
  if (kind == MathKind::fma)
    routine.remark = "fma runs in software: this device lacks 'fma'; mul_add is the quick form";
  using enum MathKind;
  if (llvm::is_contained({eq, ne, lt, le, min, max}, kind) && op.getMode() != kc::Mode::fast &&
      caps.has(Feature::LooseFloats))
    routine.remark = "floats are compared as integers, since this device may flush them; mode "
                     "'fast' uses its own instructions";
  routine.toleratesFlushing =
      needsChecks && isMathFunction(op) && !isMissing(type, caps) &&
      !caps.has(laneBits(type) == 64 ? Feature::LooseRoundingF64 : Feature::LooseRoundingF32);
  return routine;
}

/// An upper bound on the bits of the magnitude of an i32, read as signed or not.
static unsigned magnitudeBits(Value value, bool isSigned, unsigned depth = 0) {
  constexpr unsigned kUnknown = 32;
  constexpr unsigned kMaxDepth = 6;
  if (std::optional<uint64_t> known = constantOf(value))
    return llvm::bit_width(isSigned ? uint64_t(std::abs(int64_t(int32_t(*known)))) : *known);
  Operation *op = value.getDefiningOp();
  if (!op || depth == kMaxDepth)
    return kUnknown;
  auto operand = [&](unsigned index, bool asSigned) {
    return magnitudeBits(op->getOperand(index), asSigned, depth + 1);
  };
  if (isa<arith::ExtUIOp>(op) || (isSigned && isa<arith::ExtSIOp>(op)))
    return laneBits(op->getOperand(0).getType());
  if (isa<arith::AndIOp>(op))
    return std::min(operand(0, false), operand(1, false));
  if (isa<arith::AddIOp, arith::OrIOp>(op) || (isSigned && isa<arith::SubIOp>(op)))
    return std::max(operand(0, isSigned), operand(1, isSigned)) + 1;
  if (isa<arith::MulIOp>(op))
    return operand(0, isSigned) + operand(1, isSigned);
  auto math = dyn_cast<kc::MathOp>(op);
  if (!math)
    return kUnknown;
  MathKind kind = math.getKind();
  if (kind == MathKind::dot4_u || (isSigned && kind == MathKind::dot4_s))
    return 18;
  if (kind == MathKind::shr_u || (isSigned && kind == MathKind::shr_s))
    return kUnknown - constantOf(math.getInputs()[1]).value_or(0) % 32;
  return kUnknown;
}

bool mayRoundAnInteger(kc::ConvertOp op) {
  return !op.getRaw() && op.getInput().getType().isInteger(32) && op.getType().isF32() &&
         magnitudeBits(op.getInput(), op.getFromSigned()) > 24;
}

/// Whether saturating can change the result: it cannot where the destination holds every value.
static bool saturationMatters(kc::ConvertOp op) {
  Type from = getElementTypeOrSelf(op.getInput());
  Type to = getElementTypeOrSelf(op.getType());
  if (isa<IntegerType>(to))
    return isa<IntegerType>(from);
  return op.getSaturate() && !to.isF64() && (!to.isF32() || from.isF64());
}

/// Whether a NaN in `value` is fresh from the hardware's arithmetic: quiet, and of unspecified
/// sign. An operation that might be simplified to its operand, as x * 1 is, does not count.
static bool isComputed(Value value) {
  using enum MathKind;
  auto op = value.getDefiningOp<kc::MathOp>();
  if (!op)
    return false;
  APFloat number(0.0F);
  // It is no NaN at all.
  if ((op.getKind() == min || op.getKind() == max) &&
      llvm::any_of(op.getInputs(), [&](Value operand) {
        return matchPattern(operand, m_ConstantFloat(&number)) && !number.isNaN();
      }))
    return true;
  auto mayBeNeutral = [&](Value operand) {
    if (matchPattern(operand, m_ConstantFloat(&number)))
      return !number.isNormal() ||
             (op.getKind() != add && op.getKind() != sub && llvm::abs(number).isExactlyValue(1));
    Operation *source = operand.getDefiningOp();
    return !source || source->getNumRegions() != 0 ||
           isa<arith::ConstantOp, arith::SelectOp>(source);
  };
  return llvm::is_contained({add, sub, mul, div, fma}, op.getKind()) &&
         llvm::none_of(op.getInputs(), mayBeNeutral);
}

/// Most values that are narrowed were just computed, and their NaNs need less care.
static std::optional<Routine> findRoutineForComputed(kc::ConvertOp op, Scalar to, bool hasRaw) {
  if (op.getSaturate() || laneBits(op.getType()) != 16 ||
      !getElementTypeOrSelf(op.getInput()).isF32())
    return std::nullopt;
  Value original = withoutNaNReplaced(op.getInput().getDefiningOp());
  if (!original && !isComputed(op.getInput()))
    return std::nullopt;
  if (!hasRaw && to != Scalar::BF16)
    return std::nullopt;
  if (!hasRaw)
    return Routine{original ? "encode_canonical_bf16" : "encode_computed_bf16"};
  // This routine makes NaNs canonical by itself.
  if (original)
    op.getInputMutable().assign(original);
  return Routine{"native_encode_computed", {to}};
}

Choice chooseFor(kc::ConvertOp op, const Capabilities &caps, Builder &builder) {
  using Form = Conversion::Form;
  Type source = getElementTypeOrSelf(op.getInput());
  Type result = getElementTypeOrSelf(op.getType());
  Scalar from = scalarOf(source, op.getFromSigned());
  Scalar to = scalarOf(result, op.getToSigned());
  bool saturates = saturationMatters(op);
  std::string verb = saturates ? "saturate" : "convert";
  if (isMissing(source, caps) || isMissing(result, caps))
    return Routine{"op_" + verb, {from, to}};

  auto remade = [&](bool raw) {
    return builder.fold<kc::ConvertOp>(op.getType(), op.getInput(), op.getFromSigned(),
                                       op.getToSigned(), /*saturate=*/false, raw);
  };
  if (op.getRaw())
    return {};
  if (op.getSaturate() && !saturates)
    return remade(/*raw=*/false);
  if (caps.has(Conversion{from, to, saturates ? Form::Saturating : Form::Plain}))
    return {};
  // A result that is exact cannot be rounded the wrong way.
  if (source.isInteger(32) && result.isF32() &&
      magnitudeBits(op.getInput(), op.getFromSigned()) <= 24)
    return remade(/*raw=*/true);

  // Where floats are loose, the hardware's conversions may flush.
  bool hasRaw = !caps.has(Feature::LooseFloats) && caps.has(Conversion{from, to, Form::Raw});
  bool widensExactly =
      (hasRaw && result.isF32()) || (source.isF32() && result.isF64() && isFaithful(source, caps));
  if (widensExactly && hidesNaNBits(op))
    return remade(/*raw=*/true);
  if (std::optional<Routine> routine = findRoutineForComputed(op, to, hasRaw))
    return *routine;
  Routine routine{(hasRaw ? "native_" : "op_") + verb, {from, to}};
  if (!hasRaw && source.isF32() && isa<FloatType>(result) && laneBits(result) <= 8)
    routine.remark = "this device has no instruction that rounds to a float of 8 bits or fewer";
  return routine;
}

} // namespace kernelc
