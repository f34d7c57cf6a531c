#include "Assignments.h"

#include "Conversions.h"
#include "Expressions.h"
#include "Lanes.h"
#include "Operators.h"
#include "Places.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace kernelc::sema {

using Kind = Operand::Kind;

/// What `target` is an element or field of.
static const Expr *rootOf(const Expr &target) {
  const Expr *root = &target;
  while (root->kind == Expr::Kind::Index || root->kind == Expr::Kind::Member ||
         root->kind == Expr::Kind::Slice || root->kind == Expr::Kind::Subscripts)
    root = root->operands[0];
  return root;
}

/// A loop over elements has no order, so nothing may pass from one element to the next.
static void refuseOuterVariable(Context &c, const Expr &root) {
  const Stmt *loop = c.frame->elementLoop;
  const Local *local = c.localOf(root);
  if (loop && !c.frame->isUnreachable && local && local->kind == Local::Kind::Var &&
      local->operand.isLocal && c.meaningOf(root).slot < c.source.names().of(*loop).slot)
    c.fail(loop->range, whyNotAssignableInElementLoop(root.name));
}

[[noreturn]] static void refuseWrite(Context &c, const Expr &target, StringRef verb) {
  const Expr *root = rootOf(target);
  const Local *local = c.localOf(*root);
  if (!local)
    c.fail(target.range, root->kind == Expr::Kind::Name
                             ? "cannot " + verb + " '" + root->name + "', which is not a variable"
                             : "cannot " + verb + " this, which is not writable memory");

  const Operand &operand = local->operand;
  StringRef reason = "it is a constant";
  if (operand.isView() && !operand.type->isMutable && root != &target)
    reason = operand.isTensor() ? "its elements are read-only; a tensor that is written is '[…]mut'"
                                : "its elements are read-only; a buffer that is written is '[]mut'";
  else if ((operand.isView() && target.kind != Expr::Kind::Member) ||
           target.kind == Expr::Kind::Slice)
    reason = "a view is assigned one element at a time";
  else if (operand.isView() || (local->kind == Local::Kind::Var && !operand.isMatrix()))
    reason = "several named lanes are a new value, and have no parts to write";
  else if (operand.isMatrix() && root != &target)
    reason = operand.type->isTile()
                 ? "a loop over elements writes only the element that it is at, as 't[at]'"
                 : "a whole row or column shares this element; write it in a loop over the vector, "
                   "or with 'tile_sum', 'tile_min' or 'tile_max'";
  else if (operand.isMatrix())
    reason = operand.type->isTile()
                 ? "it changes through 'tile_load' or a loop over its elements"
                 : "it changes through 'tile_mma', 'tile_fill' or a loop over its elements, as in "
                   "'for at in s { s[at] *= 2.0; }'";
  else if (local->kind == Local::Kind::Let)
    reason = "it is a 'let'; declare it with 'var'";
  else if (local->kind == Local::Kind::Parameter)
    reason = "it is a parameter; copy it to a 'var'";
  else if (local->kind == Local::Kind::Counter)
    reason = "it counts a loop";
  c.fail(target.range, "cannot " + verb + " '" + root->name + "': " + reason);
}

namespace {

/// What is assigned to: one place, the places of several named lanes, or a tuple of targets.
struct Target {
  const Expr *syntax = nullptr;
  Type type = nullptr;
  Operands places;
  std::vector<Target> parts;
};

} // namespace

static void requireWritable(Context &c, const Operand &operand, const Expr &syntax,
                            StringRef verb) {
  if (!operand.is(Kind::Place) || !operand.isWritable)
    refuseWrite(c, syntax, verb);
}

/// `verb` says what the error cannot do.
static Target checkPlaces(Context &c, const Expr &syntax, StringRef verb) {
  bool isMember = syntax.kind == Expr::Kind::Member;
  Operand place = check(c, isMember ? syntax[0] : syntax);
  if (!isMember || !place.hasType() || !place.type->isVector()) {
    place = isMember ? checkMember(c, place, syntax).at(syntax.range) : place;
    requireWritable(c, place, syntax, verb);
    return {&syntax, place.type, {place}};
  }
  SmallVector<unsigned, 4> lanes = lanesNamedBy(c, place.type, syntax);
  requireWritable(c, place, syntax, verb);
  c.here = syntax.range;
  Target target{&syntax, c.types.number(place.type->scalar, lanes.size())};
  for (auto [lane, name] : llvm::zip(lanes, syntax.name)) {
    if (llvm::count(lanes, lane) > 1)
      c.fail(syntax.range, "cannot " + verb + " '." + syntax.name + "', which names lane '" +
                               Twine(name) + "' twice");
    target.places.push_back(laneOf(c, place, lane).at(syntax.range));
  }
  return target;
}

static Target checkTarget(Context &c, const Expr &syntax) {
  if (syntax.kind != Expr::Kind::Tuple)
    return checkPlaces(c, syntax, "assign to");
  Target tuple{&syntax};
  for (const Expr *part : syntax.operands)
    tuple.parts.push_back(part->text == "_" ? Target() : checkTarget(c, *part));
  return tuple;
}

static Operands partsOf(Context &c, const Operand &tuple, size_t count) {
  if (tuple.is(Kind::List) && tuple.list->isTuple && tuple.list->parts.size() == count)
    return Operands(ArrayRef(tuple.list->parts));
  if (!tuple.hasType() || !tuple.type->isTuple || tuple.type->partCount() != count)
    c.fail(tuple.range,
           "expected a tuple of " + countOf(count, "part") + ", found " + tuple.describe());
  // The first stores may change the memory that the later parts come from.
  Operand copy = snapshot(c, tuple);
  Operands parts;
  for (size_t index = 0; index < count; ++index)
    parts.push_back(partOf(c, copy, index).at(tuple.range));
  return parts;
}

static void assign(Context &c, const Target &target, const Operand &given) {
  if (!target.parts.empty()) {
    for (auto [part, value] : llvm::zip(target.parts, partsOf(c, given, target.parts.size())))
      if (part.syntax)
        assign(c, part, value);
    return;
  }
  Operand value = coerce(c, given, target.type, "'" + target.syntax->text.take_front(60) + "'");
  refuseOuterVariable(c, *rootOf(*target.syntax));
  llvm::SaveAndRestore here(c.here, target.syntax->range);
  for (auto [lane, place] : llvm::enumerate(target.places))
    c.add({.kind = Node::Kind::Store,
           .operands = {place.node,
                        target.places.size() == 1 ? value.node : laneOf(c, value, lane).node}});
}

void checkAssignment(Context &c, const Stmt &stmt) {
  Target target = checkTarget(c, *stmt.target);
  // The old value is read before a call on the right can change it.
  c.here = stmt.range;
  Operand old;
  if (stmt.op != Operator::None)
    old = target.places.size() == 1 ? snapshot(c, target.places.front())
                                    : fromLanes(c, target.places);
  Operand value = checkValue(c, *stmt.value);
  c.here = stmt.range;
  assign(c, target, stmt.op == Operator::None ? value : applyBinary(c, stmt.op, old, value));
}

Operand checkInOutArgument(Context &c, const Expr &argument) {
  Target target = checkPlaces(c, argument, "give an 'inout' parameter");
  if (target.places.size() != 1)
    c.fail(argument.range,
           "an 'inout' parameter takes one place, not several lanes; copy them to a 'var'");
  refuseOuterVariable(c, *rootOf(argument));
  return target.places.front();
}

/// The variable or parameter that `place` is in, and then each step from there.
static SmallVector<const Node *> pathTo(const Node *place) {
  using enum Node::Kind;
  SmallVector<const Node *> path;
  for (; llvm::is_contained(
           {Part, Index, View, Slice, Reinterpret, Element, Fix, Narrow, Transposed, IfConstant},
           place->kind);
       place = place->operands.front())
    if (place->kind != View && place->kind != IfConstant)
      path.push_back(place);
  path.push_back(place);
  std::ranges::reverse(path);
  return path;
}

static bool mayOverlap(Context &c, const Operand &first, const Operand &second) {
  using enum Node::Kind;
  SmallVector<const Node *> one = pathTo(first.node), other = pathTo(second.node);
  c.step((one.size() + other.size()) / 16);
  if (one.front() != other.front())
    return false;
  for (auto [a, b] : llvm::zip(one, other)) {
    if (a == b)
      continue;
    if (a->kind == Part && b->kind == Part && a->number != b->number)
      return false;
    // After two different views, equal indices no longer mean the same element.
    if (a->kind != b->kind || a->number != b->number ||
        !llvm::is_contained({Part, Index, Fix}, a->kind))
      return true;
    if (a->kind == Part)
      continue;
    std::optional<__int128> i = c.valueOf(a->operands[1]).integer(),
                            j = c.valueOf(b->operands[1]).integer();
    if (i && j && *i != *j)
      return false;
  }
  return true;
}

void refuseOverlap(Context &c, const Decl &decl, ArrayRef<Operand> arguments) {
  SmallVector<size_t> earlier;
  for (auto [index, parameter] : llvm::enumerate(decl.parameters)) {
    if (!parameter.isInOut)
      continue;
    c.step(earlier.size());
    for (size_t other : earlier)
      if (mayOverlap(c, arguments[other], arguments[index]))
        c.fail(arguments[index].range, "the 'inout' arguments for '" + decl.parameters[other].name +
                                           "' and '" + parameter.name +
                                           "' may overlap; copy one of them to a 'var'");
    earlier.push_back(index);
  }
}

} // namespace kernelc::sema
