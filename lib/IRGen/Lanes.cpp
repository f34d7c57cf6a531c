#include "Lanes.h"

#include "Memory.h"
#include "Numbers.h"

namespace kernelc::irgen {

Operand laneOf(Emitter &e, const Operand &vector, unsigned lane) {
  if (vector.type->isTriple())
    return vector.list->parts[lane];
  return vector.type->isVector()
             ? e.number(vector.type->element, e.builder.extract(e.ssa(vector), lane))
             : vector;
}

Operand fromLanes(Emitter &e, Type type, std::vector<Operand> lanes) {
  if (type->isTriple())
    return e.list(type, std::move(lanes));
  return e.number(type, e.builder.build(llvm::map_to_vector<4>(
                            lanes, [&](const Operand &lane) { return e.ssa(lane); })));
}

/// Whether an integer is one of the lanes of `vector`, or null if it need not be asked.
static Value isLaneOf(Emitter &e, Type vector, const Operand &index) {
  std::optional<__int128> known = index.integer();
  if ((e.frame->isUnchecked && !e.routine.isConstant) ||
      (known && *known >= 0 && *known < vector->count))
    return {};
  // A constant expression has to fold, and no checker watches it.
  if (known && e.routine.isConstant)
    return e.builder.boolean(false);
  return e.builder.make<kc::InBoundsOp>(e.builder.getI1Type(), e.ssa(index),
                                        e.builder.i32(vector->count), index.type->isSigned());
}

/// `ifEqual` where the integer `index` is `number`, and else `otherwise`.
static Operand selectAt(Emitter &e, Value index, unsigned number, const Operand &ifEqual,
                        const Operand &otherwise) {
  Operand isEqual = e.number(e.types.boolean(), e.builder.eq(index, e.builder.like(index, number)));
  return select(e, isEqual, ifEqual, otherwise);
}

Operand extractLane(Emitter &e, const Operand &vector, const Operand &index) {
  Builder &b = e.builder;
  Type element = vector.type->element;
  Value lane;
  if (vector.type->isTriple()) {
    Value position = asU32(e, index);
    Operand picked = laneOf(e, vector, 2);
    for (unsigned number : {1, 0})
      picked = selectAt(e, position, number, laneOf(e, vector, number), picked);
    lane = e.ssa(picked);
  } else {
    Value whole = e.ssa(vector);
    lane = b.fold<kc::ExtractOp>(e.irType(element), whole, asU32(e, index));
  }
  Value isInside = isLaneOf(e, vector.type, index);
  return e.number(element, isInside ? b.select(isInside, lane, b.zero(lane.getType())) : lane);
}

Operand insertLane(Emitter &e, const Operand &vector, Value lane, const Operand &index) {
  Builder &b = e.builder;
  Type type = vector.type;
  Value position = asU32(e, index);
  Operand result;
  // kc.insert does not fold.
  if (type->isTriple() || e.routine.isConstant) {
    std::vector<Operand> lanes;
    lanes.reserve(type->count);
    for (unsigned number = 0; number < type->count; ++number)
      lanes.push_back(
          selectAt(e, position, number, e.number(type->element, lane), laneOf(e, vector, number)));
    result = fromLanes(e, type, std::move(lanes));
  } else {
    Value old = e.ssa(vector);
    result = e.number(type, b.make<kc::InsertOp>(old.getType(), lane, old, position));
  }
  Value isInside = isLaneOf(e, vector.type, index);
  return isInside ? select(e, e.number(e.types.boolean(), isInside), result, vector) : result;
}

/// The lanes of `vectors`, one after another.
static Operands allLanes(Emitter &e, ArrayRef<Operand> vectors) {
  Operands lanes;
  for (const Operand &vector : vectors)
    for (unsigned lane = 0; lane < vector.type->count; ++lane)
      lanes.push_back(laneOf(e, vector, lane));
  return lanes;
}

static Operand swizzle(Emitter &e, Type type, ArrayRef<Operand> in) {
  Operands sources = allLanes(e, in.drop_back());
  std::vector<Operand> lanes;
  for (const Operand &index : allLanes(e, in.back())) {
    Value position = index.type->isNarrow() ? asU32(e, index) : e.ssa(index);
    Operand &lane = lanes.emplace_back(e.constant(type->element, 0));
    e.step(sources.size());
    for (auto [number, source] : llvm::enumerate(sources))
      lane = selectAt(e, position, number, source, lane);
  }
  return fromLanes(e, type, std::move(lanes));
}

/// `any`, `all` or `bitmask`.
static Operand combineFlags(Emitter &e, const Node &node, const Operand &flags) {
  Builder &b = e.builder;
  Value result;
  for (auto [number, lane] : llvm::enumerate(allLanes(e, flags))) {
    Value flag = e.ssa(lane);
    if (node.builtin == BuiltinId::Bitmask)
      flag = b.shl(b.resize(flag, b.getI32Type()), number);
    result = !result                          ? flag
             : node.builtin == BuiltinId::All ? b.bitAnd(result, flag)
                                              : b.bitOr(result, flag);
  }
  return e.number(node.type, result);
}

Operand emitAcrossScalars(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  if (node.kind == Node::Kind::Vector)
    return fromLanes(e, node.type, in.vec());
  if (node.kind == Node::Kind::AcrossLanes)
    return node.builtin == BuiltinId::Swizzle ? swizzle(e, node.type, in)
                                              : combineFlags(e, node, in[0]);
  unsigned count = in[0].type->count;
  std::vector<Operand> lanes;
  for (const Operand &index : in.drop_front(2)) {
    auto number = unsigned(index.integer().value_or(0));
    lanes.push_back(laneOf(e, in[number / count], number % count));
  }
  return fromLanes(e, node.type, std::move(lanes));
}

} // namespace kernelc::irgen
