#include "Words.h"

#include "Regions.h"
#include "kernelc/IR/ModuleInfo.h"

using namespace mlir;

namespace kernelc {

bool isLaneWise(const Address &address) {
  auto isVector = [](Value value) { return value && laneCount(value.getType()) > 1; };
  return isVector(address.guard) || llvm::any_of(address.indices, isVector);
}

/// Whether `index` is the term that leads from a binding's start to its view's.
static bool isViewOffset(Value index, kc::KernelOp kernel) {
  if (auto shift = index.getDefiningOp<kc::MathOp>();
      shift && shift.getKind() == kc::MathKind::shr_u)
    index = shift.getInputs().front();
  auto word = index.getDefiningOp<kc::WordOp>();
  return word && layoutOf(kernel).words[word.getIndex()].source == Word::Source::Offset;
}

Value elementIndexOf(const Address &address, uint64_t bits) {
  auto buffer = dyn_cast<BlockArgument>(address.memory);
  auto kernel = buffer ? dyn_cast<kc::KernelOp>(buffer.getOwner()->getParentOp()) : kc::KernelOp();
  if (!kernel || buffer.getArgNumber() >= signatureOf(kernel).parameters.size())
    return {};
  uint64_t size = signatureOf(kernel).parameters[buffer.getArgNumber()].type.sizeInBits();
  Value found;
  for (auto [index, stride] : llvm::zip(address.indices, address.strides))
    if (!isViewOffset(index, kernel) && (std::exchange(found, index) || uint64_t(stride) != size))
      return {};
  return address.offset + bits <= size ? found : Value();
}

void branchOnGuard(kc::AccessOpInterface access) {
  Value guard = access.getGuard();
  if (!guard || laneCount(guard.getType()) > 1)
    return;
  access.getGuardMutable().clear();
  Builder b(access);
  auto branch = b.make<scf::IfOp>(access->getResultTypes(), guard,
                                  /*withElseRegion=*/access->getNumResults() != 0);
  access->replaceAllUsesWith(branch);
  access->moveBefore(branch.thenBlock(), branch.thenBlock()->begin());
  if (access->getNumResults() == 0)
    return;
  b.setInsertionPointToEnd(branch.thenBlock());
  b.make<scf::YieldOp>(access->getResults());
  b.setInsertionPointToEnd(branch.elseBlock());
  b.make<scf::YieldOp>(b.zero(access.getAccessType()));
}

UnitAddress roundDown(Builder &b, const Address &address, unsigned unitBits, ValueFacts &facts) {
  Address unit{address.memory};
  unit.offset = address.offset - address.offset % unitBits;
  Value rest = b.i32(address.offset % unitBits);
  uint64_t maxRest = address.offset % unitBits;
  // `period` steps of an index make whole units, and the steps beyond those make only a few bits.
  for (auto [index, stride] : llvm::zip(address.indices, address.strides)) {
    uint32_t period = unitBits / llvm::MinAlign(stride, unitBits);
    Fact fact = facts.of(index);
    if (fact.trailingZeros() >= llvm::Log2_32(period)) {
      unit = unit.plus(b.div(index, period), stride * period);
      continue;
    }
    int64_t part = stride % unitBits;
    if (stride != part)
      unit = unit.plus(index, stride - part);
    if (fact.max >= period)
      unit = unit.plus(b.div(index, period), part * period);
    rest = b.add(rest, b.mul(b.rem(index, period), b.i32(part)));
    maxRest += std::min<uint64_t>(fact.max, period - 1) * part;
  }
  if (maxRest >= unitBits) {
    unit = unit.plus(b.div(rest, unitBits), unitBits);
    rest = b.rem(rest, unitBits);
  }
  unit.align = unitBits;
  return {unit, rest};
}

Value extractField(Builder &b, Value word, Value shift, Type type) {
  return b.bitcast(b.resize(b.shr(word, shift), b.getIntegerType(bitWidth(type))), type);
}

Value insertField(Builder &b, Value word, Value shift, Value field) {
  unsigned bits = bitWidth(field.getType());
  Value placed = b.shl(b.resize(b.bitcast(field, b.getIntegerType(bits)), word.getType()), shift);
  Value hole = b.shl(b.like(word, llvm::maxUIntN(bits)), shift);
  return b.bitOr(b.bitAnd(word, b.bitNot(hole)), placed);
}

Value updateAtomically(Builder &b, Type type, const Address &address,
                       function_ref<Value(Value)> update) {
  Value first = b.atomic(kc::AtomicKind::load, type, {}, address);
  return b
      .doWhile(first,
               [&](ValueRange state) {
                 Value old = state.front();
                 Value next = update(old);
                 // An update that changes nothing took effect when the old value was read.
                 Value seen = b.ifElse(
                                   b.ne(next, old),
                                   [&] {
                                     return Values{
                                         b.atomic(kc::AtomicKind::cas, type, {old, next}, address)};
                                   },
                                   [&] { return Values{old}; })
                                  .front();
                 return Values{b.ne(seen, old), seen};
               })
      .front();
}

} // namespace kernelc
