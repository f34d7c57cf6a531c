// Memory: indexing, slicing, loads, stores, and copies of aggregates. Every access has a scalar or
// vector type, so that a later pass can turn local memory back into values.

#include "Generator.h"

#include "kernelc/IR/Constants.h"

#include <numeric>

namespace kernelc::frontend {

using Kind = Operand::Kind;
using kc::MathKind;

/// An aggregate with more scalars and vectors than this is copied or zeroed by a loop.
constexpr std::uint64_t kMaxUnrolledLeaves = 64;

static mlir::Type memoryType(Generator &g, Type type) {
  return type->isBool() ? g.types.withLane(type, Scalar::U8)->ir : type->ir;
}

static Operand movedTo(Generator &g, const Operand &base, Type type, Address address) {
  Operand result =
      g.place(type, {std::move(address), base.place->isWritable, base.place->isStable});
  result.position = base.position;
  return result;
}

Operand Generator::read(const Operand &operand) {
  if (!operand.is(Kind::Place) || !operand.type->isNumber())
    return operand;
  step();
  llvm::SaveAndRestore location(builder.loc, locate(operand.position));
  Value value = builder.load(memoryType(*this, operand.type), operand.place->address);
  if (operand.type->isBool())
    value = builder.ne(value, builder.like(value, 0));
  Operand result = number(operand.type, value);
  result.position = operand.position;
  result.hasLostDigits = operand.hasLostDigits;
  return result;
}

Operand Generator::part(const Operand &aggregate, size_t index) {
  if (aggregate.is(Kind::List))
    return aggregate.list->parts[index];
  step();
  return movedTo(*this, aggregate, aggregate.type->partType(index),
                 aggregate.place->address.plus(aggregate.type->partOffset(index)));
}

Operand Generator::explode(const Operand &operand) {
  if (operand.type->isNumber())
    return read(operand);
  if (operand.isConstant())
    return operand;
  std::vector<Operand> parts;
  for (size_t index = 0; index < operand.type->partCount(); ++index)
    parts.push_back(explode(part(operand, index)));
  return list(operand.type, std::move(parts));
}

Operand Generator::allocate(Type type, kc::Space space, StringRef name) {
  Value memory = builder.alloc(space, llvm::divideCeil(type->bits, 8), name);
  return place(type, {.address = {memory}, .isWritable = true});
}

static Operand frozen(Generator &g, const Operand &operand) {
  Operand result = g.place(operand.type, {.address = operand.place->address, .isStable = true});
  result.position = operand.position;
  return result;
}

Operand Generator::hold(const Operand &operand, StringRef name) {
  if (operand.is(Kind::Matrix))
    return operand;
  Operand value = settle(operand);
  if (!value.type->isAggregate() || value.isConstant())
    return value;
  if (value.is(Kind::Place) && value.place->isStable)
    return value;
  // Only an array can have an index that is unknown until run time, and so needs memory. A constant
  // expression has no memory, and no such index.
  if (!value.type->hasArray || routine.kind == Routine::Kind::Constant)
    return value.is(Kind::List) ? value : explode(value);
  Operand copy = allocate(value.type, kc::Space::local, name);
  copy.position = operand.position;
  store(copy, value);
  return frozen(*this, copy);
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

Operand Generator::toPlace(const Operand &aggregate) {
  if (!aggregate.is(Kind::List))
    return aggregate;
  List &list = *aggregate.list;
  if (!list.isConstant) {
    Operand copy = allocate(aggregate.type, kc::Space::local, {});
    store(copy, aggregate);
    return frozen(*this, copy);
  }
  if (list.tableRoutine != routine.number) {
    step(aggregate.type->leaves / 8);
    std::vector<std::int32_t> words(llvm::divideCeil(aggregate.type->bits, 32));
    pack(aggregate, 0, words);
    mlir::OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(routine.body);
    list.table = builder.make<kc::TableOp>(
        kc::MemoryType::get(builder.getContext(), kc::Space::table), ArrayRef(words));
    list.tableRoutine = routine.number;
  }
  return place(aggregate.type, {.address = {list.table}, .isStable = true});
}

/// Calls `visit` for each part of `target`, with a function that finds the same part of another
/// aggregate. A long array gets a loop and one call.
static void
forEachPart(Generator &g, const Operand &target, bool isBackward,
            llvm::function_ref<void(llvm::function_ref<Operand(const Operand &)>)> visit) {
  Type type = target.type;
  if (!type->isArray() || type->leaves <= kMaxUnrolledLeaves) {
    for (size_t index = 0; index < type->partCount(); ++index)
      visit([&](const Operand &aggregate) {
        return g.part(aggregate, isBackward ? type->partCount() - 1 - index : index);
      });
    return;
  }
  g.builder.forRange(g.builder.i32(0), g.builder.i32(type->count), {}, [&](Value index, auto) {
    if (isBackward)
      index = g.builder.sub(g.builder.i32(type->count - 1), index);
    visit([&](const Operand &array) {
      return movedTo(g, array, type->element,
                     array.place->address.plus(index, std::int64_t(type->element->bits)));
    });
    return Values();
  });
}

/// Whether two places of one type could share some of their bits, but not all.
static bool mayOverlapPartly(const Operand &first, const Operand &second) {
  const Address &a = first.place->address;
  const Address &b = second.place->address;
  std::uint64_t size = first.type->bits;
  if (a.memory != b.memory)
    return false;
  std::uint64_t distance = llvm::AbsoluteDifference(a.offset, b.offset);
  if (a.indices == b.indices && a.strides == b.strides)
    return distance != 0 && distance < size;
  auto isWhole = [&](std::uint64_t bits) { return bits % size == 0; };
  return !isWhole(distance) || !llvm::all_of(a.strides, isWhole) ||
         !llvm::all_of(b.strides, isWhole);
}

/// The bits from the start of a place's memory, as an i64.
static Value positionOf(Builder &builder, const Operand &place) {
  const Address &address = place.place->address;
  mlir::Type i64 = builder.getI64Type();
  Value sum = builder.constant(i64, address.offset);
  for (auto [index, stride] : llvm::zip(address.indices, address.strides))
    sum = builder.add(sum, builder.mul(builder.resize(index, i64), builder.constant(i64, stride)));
  return sum;
}

void Generator::copy(const Operand &target, const Operand &source, bool isBackward) {
  if (target.type->leaves <= kMaxUnrolledLeaves)
    return store(target, source);
  forEachPart(*this, target, isBackward,
              [&](auto partOf) { copy(partOf(target), partOf(source), isBackward); });
}

void Generator::store(const Operand &target, const Operand &value) {
  step();
  Type type = target.type;
  if (type->isNumber()) {
    Value bits = ssa(read(value));
    builder.store(type->isBool() ? builder.resize(bits, memoryType(*this, type)) : bits,
                  target.place->address);
    return;
  }
  bool isSmall = type->leaves <= kMaxUnrolledLeaves;
  if (isSmall || (value.is(Kind::List) && !value.isConstant())) {
    // With all the loads before the stores, each kind can be merged into wider accesses.
    Operand parts = isSmall ? explode(value) : value;
    for (auto [index, source] : llvm::enumerate(parts.list->parts))
      store(part(target, index), source);
    return;
  }
  Operand source = toPlace(value);
  if (!mayOverlapPartly(target, source))
    return copy(target, source, /*isBackward=*/false);
  // As memmove does, start at the end that the copy reads before it overwrites it.
  Value isAhead = builder.ult(positionOf(builder, source), positionOf(builder, target));
  builder.ifThen(isAhead, [&] { copy(target, source, /*isBackward=*/true); });
  builder.ifThen(negation(isAhead), [&] { copy(target, source, /*isBackward=*/false); });
}

void Generator::storeZero(const Operand &target) {
  if (target.type->isNumber())
    return store(target, constant(target.type, 0));
  forEachPart(*this, target, /*isBackward=*/false, [&](auto partOf) { storeZero(partOf(target)); });
}

Operand Generator::asView(const Operand &operand, const Twine &user) {
  if (operand.is(Kind::View))
    return operand;
  Type type = defaultType(operand);
  if (!type || !type->isArray())
    fail(operand.position, user + " needs a buffer or an array, not " + operand.describe());
  const Place &array = *toPlace(settle(operand)).place;
  return view(types.buffer(type->element, array.isWritable), array, builder.i32(type->count));
}

/// Whether an integer is a lane of `vector`, or null if it need not be asked.
static Value isLaneOf(Generator &g, const Operand &vector, const Operand &index) {
  std::optional<__int128> known = index.integer();
  if (g.frame->isUnchecked || (known && *known >= 0 && *known < vector.type->count))
    return {};
  // A constant expression has to fold, and no checker watches it.
  if (known && g.routine.kind == Routine::Kind::Constant)
    return g.builder.boolean(false);
  return g.builder.make<kc::InBoundsOp>(g.builder.getI1Type(), g.ssa(index),
                                        g.builder.i32(vector.type->count), index.type->isSigned());
}

Operand Generator::emitIndex(const Operand &unsettled, const Operand &subscript) {
  if (unsettled.is(Kind::Matrix))
    return emitElement(unsettled, subscript);
  Operand base = unsettled.is(Kind::List) ? settle(unsettled) : unsettled;
  if (!base.hasType() || !base.type->element)
    fail(base.position, "only a buffer, an array or a vector has elements, not " + base.describe());
  Type element = base.type->element;
  Operand index = settleInteger(subscript, "an index");
  std::optional<__int128> known = index.integer();

  if (base.is(Kind::Number)) {
    Value lane =
        builder.fold<kc::ExtractOp>(element->ir, ssa(base), ssa(convert(index, types.u32())));
    Value isInside = isLaneOf(*this, base, index);
    return number(element,
                  isInside ? builder.select(isInside, lane, builder.zero(element->ir)) : lane);
  }

  std::optional<std::uint64_t> length =
      base.is(Kind::View) ? constantOf(base.value) : base.type->count;
  bool isInside = known && length && *known >= 0 && *known < *length;
  bool isOutside = known && (*known < 0 || *known >= length.value_or(UINT32_MAX));
  if (base.is(Kind::List) && isInside)
    return part(base, size_t(*known));
  if (isOutside && subscript.is(Kind::Literal) && !base.is(Kind::View))
    warn(subscript.position, "index " + toString(*known) + " is outside " + quoted(base.type));

  base = toPlace(base);
  Address address = base.place->address;
  if (!isOutside)
    address = address.plus(ssa(convert(index, types.u32())), std::int64_t(element->bits));
  if (!isInside && !frame->isUnchecked) {
    Value limit = base.is(Kind::View) ? base.value : builder.i32(base.type->count);
    bool mayBeNegative = index.type->isSigned() && !(known && *known >= 0);
    Value position = known && !isOutside ? builder.i32(std::uint64_t(*known)) : ssa(index);
    address.guard =
        builder.both(address.guard, builder.make<kc::InBoundsOp>(builder.getI1Type(), position,
                                                                 limit, mayBeNegative));
  }
  return checkedAddress(movedTo(*this, base, element, std::move(address)));
}

Operand Generator::checkedAddress(const Operand &operand) {
  const Address &address = operand.place->address;
  step(address.indices.size() / 4);
  if (address.offset >= std::uint64_t(1) << 62)
    fail(here, "this is further into memory than any device can address");
  return operand;
}

Operand Generator::insertLane(const Operand &vector, const Operand &index, const Operand &lane) {
  Value old = ssa(vector);
  Value result =
      builder.make<kc::InsertOp>(old.getType(), ssa(lane), old, ssa(convert(index, types.u32())));
  if (Value isInside = isLaneOf(*this, vector, index))
    result = builder.select(builder.splat(isInside, vector.type->count), result, old);
  return number(vector.type, result);
}

Operand Generator::emitSlice(const Operand &base, const Operand *begin, const Operand *end) {
  Operand whole = asView(base, "a slice");
  auto clamped = [&](const Operand &bound, Value limit) {
    Operand integer = settleInteger(bound, "a slice's bound");
    if (integer.integer() == 0)
      return builder.i32(0);
    Value value = ssa(convert(integer, types.u32(), /*saturates=*/true));
    return math(MathKind::min_u, {value, limit});
  };
  Value last = end ? clamped(*end, whole.value) : whole.value;
  Value first = begin ? clamped(*begin, last) : builder.i32(0);
  Place start = *whole.place;
  start.address = start.address.plus(first, std::int64_t(whole.type->element->bits));
  return checkedAddress(view(whole.type, start, builder.sub(last, first)));
}

Operand Generator::reinterpret(const Operand &base, Type element) {
  Operand whole = asView(base, "'view'");
  // The length is len * times / over, which must not wrap on the way or at the end.
  std::uint64_t unitBits = std::gcd(whole.type->element->bits, element->bits);
  std::uint64_t times = whole.type->element->bits / unitBits;
  std::uint64_t over = element->bits / unitBits;
  Value length = whole.value;
  if (times * over > UINT32_MAX) {
    Type u64 = types.number(Scalar::U64);
    Value product = builder.mul(builder.resize(length, u64->ir), builder.constant(u64->ir, times));
    Value quotient = math(MathKind::div_u, {product, builder.like(product, over)});
    length = ssa(convert(number(u64, quotient), types.u32(), /*saturates=*/true));
  } else if (times == 1) {
    length = builder.div(length, over);
  } else {
    Value wholes = math(MathKind::min_u,
                        {builder.div(length, over), builder.i32((UINT32_MAX - times + 1) / times)});
    Value rest = builder.div(builder.mul(builder.rem(length, over), builder.i32(times)), over);
    length = builder.add(builder.mul(wholes, builder.i32(times)), rest);
  }
  return view(types.buffer(element, whole.type->isMutable), *whole.place, length);
}

} // namespace kernelc::frontend
