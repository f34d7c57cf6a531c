#include "Memory.h"

#include "Evaluation.h"
#include "Lanes.h"
#include "Numbers.h"
#include "kernelc/IR/Constants.h"

#include <numeric>

namespace kernelc::irgen {

using Kind = Operand::Kind;
using kc::MathKind;

static mlir::Type memoryType(Emitter &e, Type type) {
  return e.irType(type->isBool() ? e.types.withLane(type, Scalar::U8) : type);
}

static Operand movedTo(Emitter &e, const Operand &base, Type type, Address address) {
  return e.place(type, {std::move(address), base.place->isStable});
}

Operand allocate(Emitter &e, Type type, kc::Space space, StringRef name) {
  Value memory = e.builder.alloc(space, llvm::divideCeil(type->bits, 8), name);
  if (e.routine.isConstant)
    allocateScratch(e, memory, type->bits);
  return e.place(type, {{memory}});
}

Operand read(Emitter &e, const Operand &operand) {
  if (operand.is(Kind::Variable)) {
    const Operand &whole = e.variables[operand.variable];
    return operand.lane ? extractLane(e, whole, *operand.lane) : whole;
  }
  if (!operand.is(Kind::Place) || !operand.type->isPrimitive())
    return operand;
  if (operand.type->isTriple())
    return explode(e, operand);
  e.step();
  mlir::Type type = memoryType(e, operand.type);
  const Address &address = operand.place->address;
  Value value =
      e.routine.isConstant ? loadScratch(e, type, address) : e.builder.load(type, address);
  if (operand.type->isBool())
    value = e.builder.ne(value, e.builder.like(value, 0));
  return e.number(operand.type, value);
}

Operand part(Emitter &e, const Operand &aggregate, size_t index) {
  if (aggregate.is(Kind::List))
    return aggregate.list->parts[index];
  e.step();
  return movedTo(e, aggregate, aggregate.type->partType(index),
                 aggregate.place->address.plus(aggregate.type->partOffset(index)));
}

Operand explode(Emitter &e, const Operand &operand) {
  if (operand.type->fitsRegister())
    return read(e, operand);
  if (operand.isConstant())
    return operand;
  std::vector<Operand> parts;
  parts.reserve(std::min<size_t>(operand.type->partCount(), kMaxSteps));
  for (size_t index = 0; index < operand.type->partCount(); ++index)
    parts.push_back(explode(e, part(e, operand, index)));
  return e.list(operand.type, std::move(parts));
}

Operand frozen(Emitter &e, const Operand &memory) {
  return e.place(memory.type, {.address = memory.place->address, .isStable = true});
}

static Operand copyOf(Emitter &e, const Operand &aggregate, StringRef name) {
  Operand copy = allocate(e, aggregate.type, kc::Space::local, name);
  store(e, copy, aggregate);
  return frozen(e, copy);
}

Operand hold(Emitter &e, const Operand &aggregate, StringRef name) {
  bool isStable = aggregate.is(Kind::Place) && aggregate.place->isStable;
  if (aggregate.isConstant() || (isStable && !e.routine.isConstant))
    return aggregate;
  // Only an array can have an index that is unknown until run time, and so needs memory. A constant
  // expression has no such index.
  if (!aggregate.type->hasArray || e.routine.isConstant)
    return aggregate.is(Kind::List) ? aggregate : explode(e, aggregate);
  return copyOf(e, aggregate, name);
}

Operand select(Emitter &e, const Operand &condition, const Operand &ifTrue,
               const Operand &ifFalse) {
  Type type = ifTrue.type;
  Builder &b = e.builder;
  if (type->fitsRegister()) {
    Value first = e.ssa(ifTrue);
    Value second = e.ssa(ifFalse);
    return e.number(type, b.select(b.splat(e.ssa(condition), type->count), first, second));
  }
  // A select for each element of a long array would take the code generators minutes.
  if (type->leaves > kMaxUnrolledLeaves && !e.routine.isConstant) {
    if (std::optional<bool> known = condition.truth())
      return hold(e, *known ? ifTrue : ifFalse);
    Operand copy = allocate(e, type, kc::Space::local, {});
    b.ifThen(condition.value, [&] { store(e, copy, ifTrue); });
    b.ifThen(negation(e, condition.value), [&] { store(e, copy, ifFalse); });
    return frozen(e, copy);
  }
  Operand first = explode(e, ifTrue);
  Operand second = explode(e, ifFalse);
  std::vector<Operand> parts;
  for (auto [one, other] : llvm::zip(first.list->parts, second.list->parts))
    parts.push_back(select(e, condition, one, other));
  return e.list(type, std::move(parts));
}

static void pack(const Operand &constant, std::uint64_t offset, std::vector<std::int32_t> &words) {
  Type type = constant.type;
  if (constant.is(Kind::List)) {
    for (auto [index, part] : llvm::enumerate(constant.list->parts))
      pack(part, offset + type->partOffset(index), words);
    return;
  }
  for (const llvm::APInt &lane : lanesOf(constant.constant)) {
    std::uint64_t bits = lane.getZExtValue();
    words[offset / 32] |= std::int32_t(bits << offset % 32);
    if (type->laneBits() == 64)
      words[offset / 32 + 1] = std::int32_t(bits >> 32);
    offset += type->laneBits();
  }
}

static Operand toPlace(Emitter &e, const Operand &aggregate) {
  if (!aggregate.is(Kind::List))
    return aggregate;
  List &list = *aggregate.list;
  if (!list.isConstant)
    return copyOf(e, aggregate, {});
  if (list.tableRoutine != e.routine.number && e.routine.isConstant) {
    list.table = copyOf(e, aggregate, {}).place->address.memory;
  } else if (list.tableRoutine != e.routine.number) {
    e.step(aggregate.type->leaves / 8);
    std::vector<std::int32_t> words(llvm::divideCeil(aggregate.type->bits, 32));
    pack(aggregate, 0, words);
    mlir::OpBuilder::InsertionGuard guard(e.builder);
    e.builder.setInsertionPointToStart(e.routine.body);
    list.table = e.builder.make<kc::TableOp>(
        kc::MemoryType::get(e.builder.getContext(), kc::Space::table), ArrayRef(words));
  }
  list.tableRoutine = e.routine.number;
  return e.place(aggregate.type, {.address = {list.table}, .isStable = true});
}

/// Calls `visit` for each part of an aggregate, with a function that finds that part of any such
/// aggregate. A long array gets a loop and one call.
static void
forEachPart(Emitter &e, Type type, bool isBackward,
            llvm::function_ref<void(llvm::function_ref<Operand(const Operand &)>)> visit) {
  if (!type->isArray() || type->leaves <= kMaxUnrolledLeaves) {
    for (size_t index = 0; index < type->partCount(); ++index)
      visit([&](const Operand &aggregate) {
        return part(e, aggregate, isBackward ? type->partCount() - 1 - index : index);
      });
    return;
  }
  Builder &b = e.builder;
  b.forRange(b.i32(0), b.i32(type->count), {}, [&](Value index, auto) {
    if (isBackward)
      index = b.sub(b.i32(type->count - 1), index);
    visit([&](const Operand &array) {
      return movedTo(e, array, type->element,
                     array.place->address.plus(index, std::int64_t(type->element->bits)));
    });
    return Values();
  });
}

/// Whether two places of `size` bits could share some of them, but not all.
static bool mayOverlapPartly(const Address &a, const Address &b, std::uint64_t size) {
  if (a.memory != b.memory)
    return false;
  std::uint64_t distance = llvm::AbsoluteDifference(a.offset, b.offset);
  if (a.indices == b.indices && a.strides == b.strides)
    return distance != 0 && distance < size;
  auto isWhole = [&](std::uint64_t bits) { return bits % size == 0; };
  return !isWhole(distance) || !llvm::all_of(a.strides, isWhole) ||
         !llvm::all_of(b.strides, isWhole);
}

/// The bits from the start of an address's memory, as an i64. A tensor's element is left out: two
/// places overlap only if they are in the same one.
static Value positionOf(Builder &b, const Address &address) {
  mlir::Type i64 = b.getI64Type();
  Value sum = b.constant(i64, address.offset);
  for (auto [index, stride] : llvm::zip(address.indices, address.strides))
    if (!index.getDefiningOp<kc::ElementOp>())
      sum = b.add(sum, b.mul(b.resize(index, i64), b.constant(i64, stride)));
  return sum;
}

static void copy(Emitter &e, const Operand &target, const Operand &source, bool isBackward) {
  if (target.type->leaves <= kMaxUnrolledLeaves)
    return store(e, target, source);
  forEachPart(e, target.type, isBackward,
              [&](auto partOf) { copy(e, partOf(target), partOf(source), isBackward); });
}

void store(Emitter &e, const Operand &target, const Operand &value) {
  assert(target.type == value.type);
  Builder &b = e.builder;
  Type type = target.type;
  if (target.is(Kind::Variable)) {
    Operand whole = target.lane
                        ? insertLane(e, e.variables[target.variable], e.ssa(value), *target.lane)
                        : value;
    giveName(whole, e.variables.nameOf(target.variable));
    return e.variables.set(target.variable, whole);
  }
  e.step();
  if (type->fitsRegister()) {
    Value bits = e.ssa(read(e, value));
    if (type->isBool())
      bits = b.resize(bits, memoryType(e, type));
    if (e.routine.isConstant)
      storeScratch(e, bits, target.place->address);
    else
      b.store(bits, target.place->address);
    return;
  }
  bool isSmall = type->leaves <= kMaxUnrolledLeaves || e.routine.isConstant;
  if (isSmall || (value.is(Kind::List) && !value.isConstant())) {
    // With all the loads before the stores, each kind can be merged into wider accesses.
    Operand parts = isSmall ? explode(e, value) : value;
    for (auto [index, source] : llvm::enumerate(parts.list->parts))
      store(e, part(e, target, index), source);
    return;
  }
  Operand source = toPlace(e, value);
  const Address &to = target.place->address;
  const Address &from = source.place->address;
  if (!mayOverlapPartly(to, from, type->bits))
    return copy(e, target, source, /*isBackward=*/false);
  // As memmove does, start at the end that the copy reads before it overwrites it.
  Value isAhead = b.ult(positionOf(b, from), positionOf(b, to));
  b.ifThen(isAhead, [&] { copy(e, target, source, /*isBackward=*/true); });
  b.ifThen(negation(e, isAhead), [&] { copy(e, target, source, /*isBackward=*/false); });
}

void storeZero(Emitter &e, const Operand &target) {
  // Only a new variable is cleared, and in scratch space that starts as zero bits.
  if (e.routine.isConstant)
    return;
  if (target.type->isPrimitive())
    return store(e, target, e.constant(target.type, 0));
  forEachPart(e, target.type, /*isBackward=*/false,
              [&](auto partOf) { storeZero(e, partOf(target)); });
}

static Operand checkedAddress(Emitter &e, const Operand &operand) {
  const Address &address = operand.place->address;
  e.step(address.indices.size() / 4);
  if (address.offset >= std::uint64_t(1) << 62)
    e.reporter.fail(e.here, "this is further into memory than any device can address");
  return operand;
}

Value checkIndex(Emitter &e, const Operand &index, Value length, Value &guard) {
  Builder &b = e.builder;
  std::optional<__int128> known = index.integer();
  std::optional<std::uint64_t> limit = constantOf(length);
  bool isNegative = known && *known < 0;
  bool isInside = known && limit && !isNegative && *known < *limit;
  bool isOutside = isNegative || (known && *known >= limit.value_or(UINT32_MAX));
  Value step = isOutside ? Value() : asU32(e, index);
  if (isOutside && e.routine.isConstant) {
    guard = b.boolean(false);
  } else if (!isInside && !e.frame->isUnchecked) {
    bool mayBeNegative = index.type->isSigned() && (!known || isNegative);
    Value position = known && !isOutside ? b.i32(std::uint64_t(*known)) : e.ssa(index);
    guard = b.both(guard, b.make<kc::InBoundsOp>(b.getI1Type(), position, length, mayBeNegative));
  }
  return step;
}

Operand indexInto(Emitter &e, const Operand &base, const Operand &index) {
  Builder &b = e.builder;
  Type element = base.type->element;
  if (base.is(Kind::Variable))
    return e.lane(base, index);
  if (base.type->isVector() && !base.is(Kind::Place))
    return extractLane(e, base, index);

  if (std::optional<__int128> known = index.integer();
      base.is(Kind::List) && known && *known >= 0 && *known < base.type->count)
    return part(e, base, size_t(*known));

  Operand memory = toPlace(e, base);
  Address address = memory.place->address;
  if (Value step = checkIndex(e, index, base.is(Kind::View) ? base.value : b.i32(base.type->count),
                              address.guard))
    address = address.plus(step, std::int64_t(element->bits));
  return checkedAddress(e, movedTo(e, memory, element, std::move(address)));
}

Operand asView(Emitter &e, const Operand &array, Type type) {
  const Place &start = *toPlace(e, array).place;
  return e.view(type, start, e.builder.i32(array.type->count));
}

std::pair<Value, Value> clampBounds(Emitter &e, ArrayRef<Operand> bounds, Value length) {
  Builder &b = e.builder;
  auto clamped = [&](const Operand &bound, Value limit) {
    return bound.integer() == 0
               ? b.i32(0)
               : e.math(MathKind::min_u, {asU32(e, bound, /*saturates=*/true), limit});
  };
  Value last = bounds[1].is(Kind::Nothing) ? length : clamped(bounds[1], length);
  return {bounds[0].is(Kind::Nothing) ? b.i32(0) : clamped(bounds[0], last), last};
}

Operand slice(Emitter &e, const Operand &whole, ArrayRef<Operand> bounds) {
  Builder &b = e.builder;
  auto [first, last] = clampBounds(e, bounds, whole.value);
  Place start = *whole.place;
  start.address = start.address.plus(first, std::int64_t(whole.type->element->bits));
  return checkedAddress(e, e.view(whole.type, start, b.sub(last, first)));
}

Operand reinterpret(Emitter &e, const Operand &whole, Type type) {
  Builder &b = e.builder;
  // The length is len * times / over, which must not wrap on the way or at the end.
  std::uint64_t unitBits = std::gcd(whole.type->element->bits, type->element->bits);
  std::uint64_t times = whole.type->element->bits / unitBits;
  std::uint64_t over = type->element->bits / unitBits;
  Value length = whole.value;
  if (times * over > UINT32_MAX) {
    Value product = b.mul(b.resize(length, b.getI64Type()), b.constant(b.getI64Type(), times));
    Value quotient = e.math(MathKind::div_u, {product, b.like(product, over)});
    length = asU32(e, e.number(e.types.number(Scalar::U64), quotient), /*saturates=*/true);
  } else if (times == 1) {
    length = b.div(length, over);
  } else {
    Value wholes =
        e.math(MathKind::min_u, {b.div(length, over), b.i32((UINT32_MAX - times + 1) / times)});
    Value rest = b.div(b.mul(b.rem(length, over), b.i32(times)), over);
    length = b.add(b.mul(wholes, b.i32(times)), rest);
  }
  return e.view(type, *whole.place, length);
}

} // namespace kernelc::irgen
