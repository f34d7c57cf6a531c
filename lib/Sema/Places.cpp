#include "Places.h"

#include "Constants.h"
#include "Conversions.h"
#include "Literals.h"
#include "Tiles.h"

namespace kernelc::sema {

using Kind = Operand::Kind;

Operand read(Context &c, const Operand &operand) {
  if (!operand.is(Kind::Place) || !operand.type->isPrimitive())
    return operand;
  Operand value = c.add({.kind = Node::Kind::Load,
                         .type = operand.type,
                         .operands = operand.node,
                         .range = operand.range});
  value.hasLostDigits = operand.hasLostDigits;
  return value.at(operand.range);
}

static Operand copied(Context &c, Node::Kind kind, const Operand &aggregate, StringRef name) {
  Operand copy =
      c.add({.kind = kind, .type = aggregate.type, .operands = aggregate.node, .name = name});
  copy.hasLostDigits = aggregate.hasLostDigits;
  return copy.at(aggregate.range);
}

Operand snapshot(Context &c, const Operand &operand, StringRef name) {
  Operand value = read(c, operand);
  return value.is(Kind::Place) ? copied(c, Node::Kind::Snapshot, value, name) : value;
}

Operand hold(Context &c, const Operand &operand, StringRef name) {
  if (operand.isMatrix())
    return operand;
  Operand value = settle(c, operand);
  if (!value.type->isAggregate() || value.isConstant())
    return value;
  return copied(c, Node::Kind::Hold, value, name);
}

/// `element`, which is a part of `whole`, as a place that has not been read.
static Operand within(const Operand &whole, Operand element) {
  if (!element.isConstant())
    element.kind = Kind::Place;
  element.isWritable = whole.isView() ? whole.type->isMutable : whole.isWritable;
  element.isLocal = whole.isLocal;
  return element.at(whole.range);
}

Operand partOf(Context &c, const Operand &aggregate, size_t index) {
  if (aggregate.isConstant())
    return c.valueOf(aggregate.node->operands[index]);
  return within(aggregate, c.add({.kind = Node::Kind::Part,
                                  .type = aggregate.type->partType(index),
                                  .operands = aggregate.node,
                                  .number = std::uint32_t(index)}));
}

Operand indexInto(Context &c, const Operand &unsettled, const Operand &subscript) {
  if (unsettled.isMatrix())
    return elementOf(c, unsettled, subscript);
  Operand base = unsettled.is(Kind::List) ? settle(c, unsettled) : unsettled;
  if (base.hasType() && base.type->isTuple)
    return partOf(c, base,
                  requireInteger(c, subscript, "a tuple's index",
                                 {0, std::int64_t(base.type->partCount()) - 1}));
  if (!base.hasType() || !base.type->element)
    c.fail(base.range, "only a buffer, an array or a vector has elements, not " + base.describe());
  Type element = base.type->element;
  auto at = [&](const Operand &index) {
    return c.add({Node::Kind::Index, element, {base.node, index.node}});
  };
  auto finished = [&](const Operand &result) {
    return base.isNumber() ? result : within(base, result);
  };
  if (subscript.isLiteral() && !subscript.literal->isFloat && !subscript.isConstant())
    return finished(inRoomyType(c, *subscript.literal,
                                [&](Type type) { return at(materialize(c, subscript, type)); }));
  Operand index = settleInteger(c, subscript, "an index");

  if (std::optional<__int128> known = index.integer(); known && *known >= 0 && !base.isView()) {
    if (*known < base.type->count && base.isConstant())
      return base.isNumber() ? c.constant(element, base.node->lanes[size_t(*known)])
                             : partOf(c, base, size_t(*known));
    if (*known >= base.type->count && subscript.isLiteral() && !base.isNumber() &&
        base.node->kind != Node::Kind::Variable)
      c.warnIfReached(subscript.range,
                      "index " + toString(*known) + " is outside " + quoted(base.type));
  }
  return finished(at(index));
}

/// `view`, which shows the memory of `whole`.
static Operand viewOf(const Operand &whole, Operand view) {
  view.isLocal = whole.isLocal;
  return view;
}

Operand asView(Context &c, const Operand &operand, const Twine &user) {
  if (operand.isView() && !operand.isTensor())
    return operand;
  Type type = defaultType(c, operand);
  if (!type || !type->isArray())
    c.fail(operand.range, user + " needs a buffer or an array, not " + operand.describe());
  Operand array = settle(c, operand);
  return viewOf(array, c.add({Node::Kind::View, c.types.buffer(type->element, array.isWritable),
                              array.node}));
}

const Node *settleBound(Context &c, const std::optional<Operand> &bound) {
  if (bound && bound->isLiteral() && !bound->literal->isFloat && !bound->isConstant())
    return convert(c, *bound, c.types.u32(), /*saturates=*/true).node;
  return bound ? settleInteger(c, *bound, "a slice's bound").node : nullptr;
}

Operand slice(Context &c, const Operand &base,
              const std::array<std::optional<Operand>, 2> &bounds) {
  Operand whole = asView(c, base, "a slice");
  const Node *end = settleBound(c, bounds[1]);
  return viewOf(
      whole, c.add({Node::Kind::Slice, whole.type, {whole.node, settleBound(c, bounds[0]), end}}));
}

Operand reinterpret(Context &c, const Operand &base, Type element) {
  Operand whole = asView(c, base, "'view'");
  return viewOf(whole, c.add({Node::Kind::Reinterpret,
                              c.types.buffer(element, whole.type->isMutable), whole.node}));
}

} // namespace kernelc::sema
