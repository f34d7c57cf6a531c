#include "kernelc/IR/Builder.h"

#include "kernelc/IR/Constants.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"

using namespace mlir;

namespace kernelc {

unsigned laneCount(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

unsigned laneBits(Type type) {
  Type lane = getElementTypeOrSelf(type);
  return lane.isIntOrFloat() ? lane.getIntOrFloatBitWidth() : 0;
}

Type vectorOf(Type lane, unsigned count) {
  return count == 1 ? lane : VectorType::get({count}, lane);
}

Type withLaneType(Type type, Type lane) { return vectorOf(lane, laneCount(type)); }

Type bitsType(Type type) {
  return withLaneType(type, IntegerType::get(type.getContext(), laneBits(type)));
}

std::optional<uint64_t> constantOf(Value value) {
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  if (!constant)
    return std::nullopt;
  if (auto integer = dyn_cast<IntegerAttr>(constant.getValue()))
    return integer.getValue().getZExtValue();
  auto lanes = dyn_cast<DenseIntElementsAttr>(constant.getValue());
  if (lanes && lanes.isSplat())
    return lanes.getSplatValue<APInt>().getZExtValue();
  return std::nullopt;
}

Address Address::of(kc::AccessOpInterface access) {
  return {access.getMemory(), access.getIndices(), SmallVector<int64_t, 4>(access.getStrides()),
          access.getOffset(), access.getGuard(),   access.getAlign()};
}

void Address::assignTo(kc::AccessOpInterface access) const {
  access.getMemoryMutable().assign(memory);
  access.getIndicesMutable().assign(indices);
  access.getGuardMutable().assign(guard ? ValueRange(guard) : ValueRange());
  access.setStrides(strides);
  access.setOffset(offset);
  access.setAlign(align);
}

static uint32_t alignAfter(uint32_t align, uint64_t step) {
  return align == 0 ? 0 : uint32_t(llvm::MinAlign(align, step));
}

Address Address::plus(Value index, int64_t stride) const {
  if (std::optional<uint64_t> known = constantOf(index); known && laneCount(index.getType()) == 1)
    return plus(*known * stride);
  Address result = *this;
  result.indices.push_back(index);
  result.strides.push_back(stride);
  result.align = alignAfter(align, stride);
  return result;
}

Address Address::plus(uint64_t bits) const {
  Address result = *this;
  result.offset += bits;
  result.align = alignAfter(align, bits);
  return result;
}

Builder Builder::atStartOf(Block *block) {
  Builder builder(block->getParentOp());
  builder.setInsertionPointToStart(block);
  return builder;
}

Value Builder::constant(Type type, uint64_t bits) {
  return make<arith::ConstantOp>(
      constantFromLanes(type, APInt(64, bits).zextOrTrunc(laneBits(type))));
}

/// Upstream's folders look for a constant only on the right.
template <typename Op>
static Value foldCommutative(Builder &builder, Value a, Value b) {
  if (a.getDefiningOp<arith::ConstantOp>())
    std::swap(a, b);
  return builder.fold<Op>(a, b);
}

Value Builder::add(Value a, Value b) { return foldCommutative<arith::AddIOp>(*this, a, b); }
Value Builder::sub(Value a, Value b) { return fold<arith::SubIOp>(a, b); }
Value Builder::mul(Value a, Value b) { return foldCommutative<arith::MulIOp>(*this, a, b); }
Value Builder::bitAnd(Value a, Value b) { return foldCommutative<arith::AndIOp>(*this, a, b); }
Value Builder::bitOr(Value a, Value b) { return foldCommutative<arith::OrIOp>(*this, a, b); }
Value Builder::bitXor(Value a, Value b) { return foldCommutative<arith::XOrIOp>(*this, a, b); }

Value Builder::both(Value a, Value b) {
  if (!a || !b)
    return a ? a : b;
  unsigned count = std::max(laneCount(a.getType()), laneCount(b.getType()));
  return bitAnd(splat(a, count), splat(b, count));
}

Value Builder::compare(Predicate predicate, Value a, Value b) {
  return fold<arith::CmpIOp>(predicate, a, b);
}

Value Builder::select(Value condition, Value a, Value b) {
  return fold<arith::SelectOp>(condition, a, b);
}

Value Builder::resize(Value value, Type type, bool isSigned) {
  type = withLaneType(value.getType(), getElementTypeOrSelf(type));
  if (type == value.getType())
    return value;
  if (laneBits(type) < laneBits(value.getType()))
    return fold<arith::TruncIOp>(type, value);
  return isSigned ? fold<arith::ExtSIOp>(type, value) : fold<arith::ExtUIOp>(type, value);
}

Value Builder::bitcast(Value value, Type type) {
  return value.getType() == type ? value : fold<kc::BitcastOp>(type, value);
}

static Value makeMath(Builder &builder, kc::MathKind kind, ValueRange inputs, kc::Mode mode,
                      bool raw) {
  kc::MathInfo info = kc::infoOf(kind);
  Type type = inputs.front().getType();
  if (info.isPredicate)
    type = withLaneType(type, builder.getI1Type());
  // Integer operations have no modes; giving them all the same one lets equal ones merge.
  return builder.fold<kc::MathOp>(type, kind, inputs, info.onFloats ? mode : kc::Mode::precise,
                                  raw);
}

Value Builder::math(kc::MathKind kind, ValueRange inputs, kc::Mode mode) {
  return makeMath(*this, kind, inputs, mode, /*raw=*/false);
}

Value Builder::raw(kc::MathKind kind, ValueRange inputs, kc::Mode mode) {
  return makeMath(*this, kind, inputs, mode, /*raw=*/true);
}

Value Builder::div(Value a, uint32_t divisor) {
  if (llvm::isPowerOf2_32(divisor))
    return shr(a, llvm::Log2_32(divisor));
  return raw(kc::MathKind::div_u, {a, like(a, divisor)});
}

Value Builder::rem(Value a, uint32_t divisor) {
  if (llvm::isPowerOf2_32(divisor))
    return bitAnd(a, like(a, divisor - 1));
  return raw(kc::MathKind::rem_u, {a, like(a, divisor)});
}

Value Builder::splat(Value value, unsigned count) {
  if (laneCount(value.getType()) == count)
    return value;
  return fold<kc::SplatOp>(vectorOf(value.getType(), count), value);
}

Value Builder::build(ValueRange lanes) {
  if (lanes.size() == 1)
    return lanes.front();
  return fold<kc::BuildOp>(vectorOf(lanes.front().getType(), lanes.size()), lanes);
}

Value Builder::extract(Value vector, unsigned lane) {
  if (laneCount(vector.getType()) == 1)
    return vector;
  return fold<kc::ExtractOp>(getElementTypeOrSelf(vector), vector, i32(lane));
}

Value Builder::shuffle(Value first, Value second, ArrayRef<int32_t> lanes) {
  unsigned count = laneCount(first.getType());
  if (count == 1 || lanes.size() == 1)
    return build(llvm::map_to_vector(lanes, [&](unsigned lane) {
      return lane < count ? extract(first, lane) : extract(second, lane - count);
    }));
  return fold<kc::ShuffleOp>(vectorOf(getElementTypeOrSelf(first), lanes.size()), first, second,
                             lanes);
}

Value Builder::any(Value mask) {
  return laneCount(mask.getType()) == 1 ? mask
                                        : fold<kc::MaskOp>(getI1Type(), kc::MaskKind::any, mask);
}

Value Builder::all(Value mask) {
  return laneCount(mask.getType()) == 1 ? mask
                                        : fold<kc::MaskOp>(getI1Type(), kc::MaskKind::all, mask);
}

Value Builder::id(kc::IdKind kind, unsigned dim) { return make<kc::IdOp>(getI32Type(), kind, dim); }

/// The body of the kernel or function that `block` is in.
static Block *routineBody(Block *block) {
  while (!isa<kc::KernelOp, kc::FuncOp>(block->getParentOp()))
    block = block->getParentOp()->getBlock();
  return block;
}

Value Builder::alloc(kc::Space space, uint64_t bytes, StringRef name) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(routineBody(getInsertionBlock()));
  Value memory = make<kc::AllocOp>(kc::MemoryType::get(context, space), bytes);
  setName(memory, name);
  return memory;
}

static Value guardOf(const Address &address) {
  return address.guard && constantOf(address.guard) != 1 ? address.guard : Value();
}

Value Builder::load(Type type, const Address &address) {
  return make<kc::LoadOp>(type, address.memory, address.indices, guardOf(address), address.strides,
                          address.offset, address.align);
}

kc::StoreOp Builder::store(Value value, const Address &address) {
  return make<kc::StoreOp>(value, address.memory, address.indices, guardOf(address),
                           address.strides, address.offset, address.align);
}

Value Builder::atomic(kc::AtomicKind kind, Type type, ValueRange inputs, const Address &address) {
  return make<kc::AtomicOp>(type, kind, inputs, address.memory, address.indices, guardOf(address),
                            address.strides, address.offset, address.align);
}

void Builder::ifThen(Value condition, function_ref<void()> body) {
  std::optional<uint64_t> known = condition ? constantOf(condition) : 1;
  if (known == 1)
    body();
  if (known)
    return;
  auto branch = make<scf::IfOp>(condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

Values Builder::ifElse(Value condition, function_ref<Values()> thenBody,
                       function_ref<Values()> elseBody) {
  if (std::optional<uint64_t> known = condition ? constantOf(condition) : 1)
    return *known != 0 ? thenBody() : elseBody();

  // The result types are known only once a body has run, so the bodies start in a stand-in.
  auto standIn = make<scf::IfOp>(TypeRange(), condition, /*addThenBlock=*/true,
                                 /*addElseBlock=*/true);
  Values yielded;
  for (auto [block, body] :
       {std::pair(standIn.thenBlock(), thenBody), std::pair(standIn.elseBlock(), elseBody)}) {
    InsertionGuard guard(*this);
    setInsertionPointToEnd(block);
    yielded = body();
    make<scf::YieldOp>(yielded);
  }
  if (yielded.empty())
    return {};
  auto branch = make<scf::IfOp>(ValueRange(yielded).getTypes(), condition, /*addThenBlock=*/false,
                                /*addElseBlock=*/false);
  branch.getThenRegion().takeBody(standIn.getThenRegion());
  branch.getElseRegion().takeBody(standIn.getElseRegion());
  if (auto *rewriterListener = dyn_cast_if_present<RewriterBase::Listener>(getListener()))
    rewriterListener->notifyOperationErased(standIn);
  standIn.erase();
  return branch.getResults();
}

Values Builder::forRange(Value begin, Value end, ValueRange carried,
                         function_ref<Values(Value, ValueRange)> body) {
  auto loop = make<scf::ForOp>(
      begin, end, i32(1), carried, [](OpBuilder &, Location, Value, ValueRange) {},
      /*unsignedCmp=*/true);
  InsertionGuard guard(*this);
  setInsertionPointToEnd(loop.getBody());
  Values next = body(loop.getInductionVar(), loop.getRegionIterArgs());
  make<scf::YieldOp>(next);
  return loop.getResults();
}

Values Builder::doWhile(ValueRange carried, function_ref<Values(ValueRange)> body) {
  auto loop = make<scf::WhileOp>(carried.getTypes(), carried);
  SmallVector<Location> places(carried.size(), loc);
  InsertionGuard guard(*this);
  Block *after = createBlock(&loop.getAfter(), {}, carried.getTypes(), places);
  make<scf::YieldOp>(after->getArguments());
  Block *before = createBlock(&loop.getBefore(), {}, carried.getTypes(), places);
  Values next = body(before->getArguments());
  make<scf::ConditionOp>(next.front(), ArrayRef(next).drop_front());
  return loop.getResults();
}

Values Builder::inlineCall(kc::FuncOp function, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(function.getBody()->getArguments(), arguments);
  for (Operation &op : function.getBody()->without_terminator()) {
    if (auto local = dyn_cast<kc::AllocOp>(op))
      mapping.map(local.getResult(),
                  alloc(local.getType().getSpace(), local.getBytes(), nameOf(local)));
    else
      clone(op, mapping);
  }
  return llvm::map_to_vector<4>(function.getReturned(),
                                [&](Value value) { return mapping.lookup(value); });
}

} // namespace kernelc
