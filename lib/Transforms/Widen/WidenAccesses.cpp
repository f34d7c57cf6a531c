// The widener's loads, stores and atomics. An access whose address is linear in the lane gets two
// forms: a plain one for when every lane is running and in range, and a masked one.

#include "Common/Words.h"
#include "Loops/FastPath.h"
#include "Widen.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/IR/ModuleInfo.h"

using namespace mlir;

namespace kernelc {

Value isSpanBelow(Builder &b, Value first, uint32_t span, Value bound) {
  // This way round, all the arithmetic is on the bound, which seldom changes.
  Value width = b.like(bound, span);
  return b.ult(first, b.sub(b.math(kc::MathKind::max_u, {bound, width}), width));
}

/// A scalar test, made without vectors where the condition compares a linear value.
Value Widener::holdsInAllLanes(Value condition) {
  if (!condition)
    return {};
  if (shapes.of(condition).isUniform())
    return copyOf(condition);
  if (auto both = condition.getDefiningOp<arith::AndIOp>())
    return b.both(holdsInAllLanes(both.getLhs()), holdsInAllLanes(both.getRhs()));
  auto compare = condition.getDefiningOp<arith::CmpIOp>();
  if (compare && compare.getPredicate() == arith::CmpIPredicate::ult &&
      shapes.of(compare.getRhs()).isUniform())
    if (int32_t stride = shapes.of(compare.getLhs()).stride; stride > 0 && stride <= 1 << 20)
      return isSpanBelow(b, copyOf(compare.getLhs()), stride * (lanes - 1),
                         copyOf(compare.getRhs()));
  return b.all(allLanes(condition));
}

/// Whether it is safe to read for every lane, which it may be though some are not running.
Value Widener::canReadAllLanes(kc::LoadOp load) {
  Address address = Address::of(load);
  unsigned bits = bitWidth(load.getType());
  if (!mask || load->hasAttr(kInRangeAttr) || (!isInDivergentLoop && facts.isInside(address, bits)))
    return {};
  Value index = elementIndexOf(address, bits);
  if (!index)
    return b.all(mask);
  return isSpanBelow(b, copyOf(index), shapes.of(index).stride * (lanes - 1),
                     b.make<kc::LengthOp>(b.getI32Type(), address.memory));
}

/// Keeps a guard only if it is uniform.
Address Widener::firstLaneOf(const Address &address) {
  Address first = address;
  first.memory = copyOf(address.memory);
  for (Value &index : first.indices)
    index = copyOf(index);
  first.guard =
      address.guard && shapes.of(address.guard).isUniform() ? copyOf(address.guard) : Value();
  return first;
}

/// Writes `access` with an address that is right whichever lanes are running.
Values Widener::underMask(const Address &address, Type type,
                          function_ref<Values(const Address &)> access) {
  Address first = firstLaneOf(address);
  first.guard = b.both(mask, address.guard ? allLanes(address.guard) : Value());
  auto scattered = [&] {
    Address each = first;
    for (auto [index, copy] : llvm::zip(address.indices, each.indices))
      if (!shapes.of(index).isUniform())
        copy = allLanes(index);
    if (llvm::none_of(each.indices, [](Value index) { return laneCount(index.getType()) > 1; }))
      each = each.plus(b.splat(b.i32(0), lanes), 0);
    return access(each);
  };
  if (shapes.strideOf(address) != bitWidth(type))
    return scattered();

  // Lane 0 may be idle with an index that has wrapped, unless the lanes fill an aligned block.
  Value isInOrder;
  for (auto [index, copy] : llvm::zip(address.indices, first.indices)) {
    Shape shape = shapes.of(index);
    if (uint64_t span = uint64_t(shape.stride) * (lanes - 1); span >= uint64_t(1) << shape.zeros)
      isInOrder = b.both(isInOrder, b.ule(copy, b.i32(UINT32_MAX - span)));
  }
  // Without masked instructions, each lane gets an access of its own either way.
  auto module = b.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  if (isInOrder && !accessesAnyBytes(capabilitiesOf(module)))
    return scattered();
  return b.ifElse(isInOrder, [&] { return access(first); }, scattered);
}

/// x[row * width + i] is aligned for most widths; x[i + 1] never is.
static void hintAlignment(Operation *access, const Address &address, Type type) {
  if (LinearForm::of(address).constant % std::min(128U, bitWidth(type)) == 0)
    access->setAttr(kLikelyAlignedAttr, UnitAttr::get(access->getContext()));
}

void Widener::widenLoad(kc::LoadOp load) {
  Address address = Address::of(load);
  Type type = vectorOf(load.getType(), lanes);
  std::optional<int64_t> stride = shapes.strideOf(address);
  auto masked = [&] {
    return underMask(address, load.getType(),
                     [&](const Address &at) { return Values{b.load(type, at)}; });
  };
  if (!stride)
    return map(load, masked().front());

  Address first = firstLaneOf(address);
  if (*stride == 0 &&
      llvm::all_of(address.indices, [&](Value index) { return shapes.of(index).isUniform(); })) {
    Value guard = allLanes(address.guard);
    first.guard = b.any(b.both(mask, guard));
    return map(load, b.select(guard, b.splat(b.load(load.getType(), first), lanes), b.zero(type)));
  }
  auto plain = [&] {
    if (*stride != bitWidth(load.getType()))
      return Values{b.build(llvm::map_to_vector(llvm::seq(lanes), [&](unsigned lane) {
        return b.load(load.getType(), first.plus(lane * *stride));
      }))};
    Value whole = b.load(type, first);
    hintAlignment(whole.getDefiningOp(), address, type);
    return Values{whole};
  };
  Value isPlain =
      b.both(canReadAllLanes(load), first.guard ? Value() : holdsInAllLanes(address.guard));
  map(load, b.ifElse(isPlain, plain, masked).front());
}

void Widener::widenStore(kc::StoreOp store) {
  Address address = Address::of(store);
  Type lane = store.getAccessType();
  Value value = allLanes(store.getValue());
  std::optional<int64_t> stride = shapes.strideOf(address);
  auto masked = [&] {
    return underMask(address, lane, [&](const Address &at) {
      b.store(value, at);
      return Values();
    });
  };
  if (stride.value_or(0) == 0) {
    masked();
    return;
  }

  Address first = firstLaneOf(address);
  auto plain = [&] {
    if (*stride == bitWidth(lane))
      hintAlignment(b.store(value, first), address, value.getType());
    else
      for (unsigned index = 0; index < lanes; ++index)
        b.store(b.extract(value, index), first.plus(index * *stride));
    return Values();
  };
  b.ifElse(
      b.both(mask ? b.all(mask) : Value(), first.guard ? Value() : holdsInAllLanes(address.guard)),
      plain, masked);
}

/// For an atomic, or a call that cannot be widened.
void Widener::repeatForEachLane(Operation *op) {
  Values operands = llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
    return shapes.of(operand).isUniform() ? copyOf(operand) : allLanes(operand);
  });
  SmallVector<Values> results(op->getNumResults());
  for (unsigned lane = 0; lane < lanes; ++lane) {
    auto run = [&] {
      Values own = operands;
      for (auto [value, operand] : llvm::zip(own, op->getOperands()))
        if (!shapes.of(operand).isUniform())
          value = b.extract(value, lane);
      Operation *copy = b.clone(*op);
      copy->setOperands(own);
      return Values(copy->getResults());
    };
    auto skip = [&] {
      return llvm::map_to_vector<4>(op->getResultTypes(), [&](Type type) { return b.zero(type); });
    };
    for (auto [all, one] :
         llvm::zip(results, b.ifElse(mask ? b.extract(mask, lane) : Value(), run, skip)))
      all.push_back(one);
  }
  for (auto [result, all] : llvm::zip(op->getResults(), results))
    map(result, b.build(all));
}

} // namespace kernelc
