// Builds the atomics that the target lacks from those that it has.
//   memory that one thread owns       a load and a store
//   floats and narrow types           a compare-and-swap loop on the word
//   64 bits, without such atomics     one 32-bit atomic for each half, where that is enough
// Needs: widening done.  Leaves: unguarded atomics on i32, and those that the capabilities list.

#include "Common/Bits.h"
#include "Common/Regions.h"
#include "Common/Words.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Properties.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

using Kind = kc::AtomicKind;
using kc::MathKind;

static Value applyToFloats(Builder &b, kc::AtomicOp op, MathKind kind, Value old) {
  Value input = op.getInputs().front();
  if (laneBits(op.getType()) >= 32)
    return b.math(kind, {old, input}, op.getMode());
  auto widen = [&](Value value) {
    return b.make<kc::ConvertOp>(b.getF32Type(), value).getResult();
  };
  return b.make<kc::ConvertOp>(op.getType(),
                               b.math(kind, {widen(old), widen(input)}, op.getMode()));
}

static Value applyToIntegers(Builder &b, kc::AtomicOp op, Value old) {
  bool isSigned = op.getKind() == Kind::min_s || op.getKind() == Kind::max_s;
  Type wide = laneBits(op.getType()) < 32 ? b.getI32Type() : op.getType();
  Value x = b.resize(old, wide, isSigned);
  Value y = b.resize(op.getInputs().front(), wide, isSigned);
  switch (op.getKind()) {
  case Kind::add:
    return b.add(x, y);
  case Kind::sub:
    return b.sub(x, y);
  case Kind::bit_and:
    return b.bitAnd(x, y);
  case Kind::bit_or:
    return b.bitOr(x, y);
  case Kind::bit_xor:
    return b.bitXor(x, y);
  case Kind::min_s:
  case Kind::min_u:
    return b.math(isSigned ? MathKind::min_s : MathKind::min_u, {x, y});
  default:
    return b.math(isSigned ? MathKind::max_s : MathKind::max_u, {x, y});
  }
}

/// What `op` leaves in memory that held `old`.
static Value apply(Builder &b, kc::AtomicOp op, Value old) {
  Type bits = bitsType(op.getType());
  switch (op.getKind()) {
  case Kind::load:
    return old;
  case Kind::store:
  case Kind::exchange:
    return op.getInputs().front();
  case Kind::cas:
    return b.select(b.eq(b.bitcast(old, bits), b.bitcast(op.getInputs()[0], bits)),
                    op.getInputs()[1], old);
  case Kind::addf:
    return applyToFloats(b, op, MathKind::add, old);
  case Kind::min:
    return applyToFloats(b, op, MathKind::min, old);
  case Kind::max:
    return applyToFloats(b, op, MathKind::max, old);
  default:
    return b.resize(applyToIntegers(b, op, old), bits);
  }
}

static Value expandToLoop(Builder &b, kc::AtomicOp op, ValueFacts &facts) {
  Type type = op.getType();
  if (laneBits(type) >= 32)
    return b.bitcast(updateAtomically(b, bitsType(type), Address::of(op),
                                      [&](Value old) {
                                        return b.bitcast(apply(b, op, b.bitcast(old, type)),
                                                         old.getType());
                                      }),
                     type);
  UnitAddress word = roundDown(b, Address::of(op), 32, facts);
  Value old = updateAtomically(b, b.getI32Type(), word.unit, [&](Value seen) {
    return insertField(b, seen, word.shift, apply(b, op, extractField(b, seen, word.shift, type)));
  });
  return extractField(b, old, word.shift, type);
}

/// Memory that has only one type can be floats only if no atomic on it needs an integer.
static bool canHoldFloats(Value memory, const Capabilities &capabilities) {
  if (capabilities.has(Feature::Pointers) ||
      (isa<BlockArgument>(memory) && capabilities.has(Feature::AliasedBuffers)))
    return true;
  return llvm::all_of(memory.getUsers(), [](Operation *user) {
    auto atomic = dyn_cast<kc::AtomicOp>(user);
    return !atomic || (atomic.getKind() == Kind::addf && atomic.getMode() != kc::Mode::exact &&
                       laneBits(atomic.getType()) >= 32);
  });
}

static Value expandFloatAdd(Builder &b, kc::AtomicOp op, const Capabilities &capabilities,
                            ValueFacts &facts) {
  Type type = op.getType();
  // Hardware makes NaNs of its own, which exact mode could not put right afterwards.
  if (op.getMode() == kc::Mode::exact || laneBits(type) < 32 ||
      !capabilities.has(type.isF32() ? Feature::AtomicAddF32 : Feature::AtomicAddF64) ||
      !canHoldFloats(op.getMemory(), capabilities))
    return expandToLoop(b, op, facts);
  auto native = [&] { return Values(b.clone(*op)->getResults()); };
  if (type.isF64() || op.getMode() == kc::Mode::fast || !capabilities.has(Feature::Ieee))
    return native().front();
  // The instruction flushes subnormals. Beside an addend of 2^-100 or more, a subnormal rounds
  // away, and no sum is one.
  Value magnitude = b.bitAnd(b.bitcast(op.getInputs().front(), b.getI32Type()), b.i32(0x7fffffff));
  return b
      .ifElse(b.ule(b.i32(uint32_t(127 - 100) << 23), magnitude), native,
              [&] { return Values{expandToLoop(b, op, facts)}; })
      .front();
}

/// Additions commute with each other, carries included, and so do bitwise operations of one kind.
/// So the halves are right once all have run, though they may disagree in between.
static LogicalResult splitInHalves(Builder &b, kc::AtomicOp op, DenseMap<Value, Kind> &families,
                                   ValueFacts &facts) {
  auto refuse = [&](const Twine &reason) {
    return emitRefusal(op.getLoc(), "this device has no 64-bit atomics, and ")
           << reason << " cannot be built from 32-bit ones; cuda, cpu and wasm have them, as do "
           << "most vulkan and opencl devices";
  };
  Kind family = op.getKind() == Kind::sub ? Kind::add : op.getKind();
  if (isa<FloatType>(op.getType()))
    return refuse("an atomic on f64");
  if (!llvm::is_contained({Kind::add, Kind::bit_and, Kind::bit_or, Kind::bit_xor}, family))
    return refuse("atomic_" + kc::infoOf(family).name);
  if (!op->use_empty())
    return refuse("the old value");
  if (families.try_emplace(op.getMemory(), family).first->second != family)
    return refuse("a mix of different operations on one buffer");

  Value input = op.getInputs().front();
  Values halves =
      splitBits(b, op.getKind() == Kind::sub ? b.sub(b.like(input, 0), input) : input, 32);
  Address address = Address::of(op);
  Value oldLow = b.atomic(family, b.getI32Type(), halves[0], address);
  Address high = address.plus(32);
  if (family == Kind::add) {
    halves[1] = b.add(halves[1], b.resize(b.ult(b.add(oldLow, halves[0]), oldLow), b.getI32Type()));
    high.guard = b.ne(halves[1], b.i32(0));
  }
  branchOnGuard(b.atomic(family, b.getI32Type(), halves[1], high).getDefiningOp<kc::AtomicOp>());
  facts.replace(op, input); // Nothing uses the old value.
  return success();
}

static LogicalResult expand(kc::AtomicOp op, const Capabilities &capabilities,
                            DenseMap<Value, Kind> &families, ValueFacts &facts) {
  bool isUsed = !op->use_empty();
  branchOnGuard(op);
  Builder b(op);
  Address address = Address::of(op);
  Type type = op.getType();
  bool isShared = address.space() == kc::Space::shared;
  bool isUnshared = !isShared && address.space() != kc::Space::global;
  if (isUnshared || (isShared && capabilities.has(Feature::Serial))) {
    Value old = b.load(type, address);
    if (op.getKind() != Kind::load)
      b.store(apply(b, op, old), address);
    facts.replace(op, old);
  } else if (laneBits(type) == 64 &&
             !capabilities.has(isShared ? Feature::SharedAtomicI64 : Feature::AtomicI64)) {
    if (!isUsed)
      op.replaceAllUsesWith(b.zero(type));
    return splitInHalves(b, op, families, facts);
  } else if (op.getKind() == Kind::addf) {
    facts.replace(op, expandFloatAdd(b, op, capabilities, facts));
  } else if (laneBits(type) < 32 || kc::infoOf(op.getKind()).onFloats()) {
    facts.replace(op, expandToLoop(b, op, facts));
  } else if (isa<FloatType>(type)) {
    Values inputs = llvm::map_to_vector<4>(
        op.getInputs(), [&](Value input) { return b.bitcast(input, bitsType(type)); });
    facts.replace(op, b.bitcast(b.atomic(op.getKind(), bitsType(type), inputs, address), type));
  }
  return success();
}

LogicalResult expandAtomics(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  for (kc::FenceOp fence : collect<kc::FenceOp>(module))
    if (!capabilities.has(Feature::Fence))
      return emitRefusal(fence.getLoc(),
                         "this device cannot order memory between groups, as fence() "
                         "needs; cuda, vulkan, opencl, cpu and wasm can");
  DenseMap<Value, Kind> families;
  ValueFacts facts;
  for (kc::AtomicOp op : collect<kc::AtomicOp>(module))
    if (failed(expand(op, capabilities, families, facts)))
      return failure();
  return success();
}

} // namespace kernelc
