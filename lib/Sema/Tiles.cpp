#include "Tiles.h"

#include "Builtins.h"
#include "Constants.h"
#include "Conversions.h"
#include "Expressions.h"
#include "Literals.h"
#include "Places.h"

namespace kernelc::sema {
namespace {

using Id = BuiltinId;

void requireRoomInGroup(Context &c, Type type) {
  if (c.setting.routine != Setting::Routine::GroupKernel)
    return;
  unsigned size = c.setting.groupSize;
  std::string reason =
      type->isTile() ? whyNoTilesInGroup(size) : whyNoAccumulatorInGroup(type->shape(), size);
  if (!reason.empty())
    c.fail(c.here, reason);
}

const Operand &requireMatrix(Context &c, const BuiltinCall &call, unsigned index,
                             TypeInfo::Kind kind) {
  const Operand &operand = call[index];
  if (!operand.isMatrix() || operand.type->kind != kind)
    c.fail(operand.range,
           call.user() + " needs " + (kind == TypeInfo::Kind::Tile ? "a tile" : "an accumulator") +
               " here, not " + operand.describe() +
               (operand.isMatrix() ? "; a loop over elements fills either kind, or copies "
                                     "it from the other, as in 'for at in a { a[at] = b[at]; }'"
                                   : ""));
  return operand;
}

/// The memory of a load or store: a tensor of two dimensions, or a buffer that is given a shape.
Operand requireMemory(Context &c, const BuiltinCall &call) {
  if (!call[1].isTensor()) {
    Operand memory = asView(c, call[1], call.user());
    if (call.arguments.size() == 3)
      c.fail(call.range, memory.describe() + " has no shape, so " + call.user() +
                             " needs '[rows, columns]' before '[row, column]'");
    return memory;
  }
  if (size_t rank = call[1].type->sizes.size(); rank != 2)
    c.fail(call[1].range,
           call.user() + " needs a tensor of 2 dimensions, and " + call[1].describe() + " has " +
               Twine(rank) +
               (rank > 2                 ? "; pick one matrix, as in 'x[i, .., ..]'"
                : call[0].type->isTile() ? ""
                                         : "; store a vector in a loop, as in 'for at in v { "
                                           "y[first + at.row] = v[at]; }'"));
  if (call.arguments.size() > 3)
    c.fail(call.range, "a tensor has its own shape and strides, so " + call.user() +
                           " takes only '[row, column]' after it");
  return call[1];
}

/// The operands of a load or store, from `(matrix, tensor, [row, column])` or
/// `(matrix, buffer, [rows, columns], [row, column], stride)`.
SmallVector<const Node *> transferOperands(Context &c, const BuiltinCall &call,
                                           const Operand &memory) {
  if (memory.isLocal)
    c.fail(call[1].range, call.user() + " needs a buffer or shared memory");
  Type u32 = c.types.u32();
  SmallVector<const Node *> operands{call[0].node, memory.node};
  auto addPair = [&](const Operand &given, StringRef what) {
    Operand pair = coerce(c, given, c.types.array(u32, 2), what);
    for (size_t index : {0, 1})
      operands.push_back(read(c, partOf(c, pair, index)).node);
  };
  if (memory.isTensor()) {
    addPair(call[2], "the first row and column");
    return operands;
  }
  addPair(call[2], "the matrix's rows and columns");
  const Node *columns = operands.back();
  addPair(call[3], "the first row and column");
  operands.push_back(call.arguments.size() > 4 ? coerce(c, call[4], u32, "the stride").node
                                               : columns);
  return operands;
}

Operand checkLoad(Context &c, const BuiltinCall &call) {
  requireWholeGroup(c, call.range, call.user());
  const Operand &tile = requireMatrix(c, call, 0, TypeInfo::Kind::Tile);
  Operand memory = requireMemory(c, call);
  Type source = memory.type->element;
  if (!source->isScalar() || !canLoadAs(source->scalar, tile.type->element->scalar))
    c.fail(call[1].range,
           call.user() + " cannot fill " + quoted(tile.type) + " from " + quoted(memory.type) +
               "; a load converts only narrow floats and f32, so set the tile in a loop");
  return addBuiltin(c, Node::Kind::Tile, call.id, nullptr, transferOperands(c, call, memory));
}

/// The type that an accumulator must be converted to for `target`, or null if it has it.
Type convertedFor(Context &c, const Operand &source, const Operand &target) {
  Type element = target.type->element;
  if (element == source.type->element)
    return nullptr;
  Type converted =
      matrixType(c, TypeInfo::Kind::Accumulator,
                 {Operand::ofType(element, target.range), integerLiteral(c, source.type->count),
                  integerLiteral(c, source.type->columns)},
                 target.range);
  if (!convertsImplicitly(source.type->element, element))
    c.fail(source.range, quoted(source.type) + " does not convert to the elements of " +
                             quoted(target.type) + " by itself; fill an accumulator of " +
                             quoted(element) + " in a loop over elements");
  return converted;
}

Operand checkStore(Context &c, const BuiltinCall &call) {
  requireWholeGroup(c, call.range, call.user());
  const Operand &source = requireMatrix(c, call, 0, TypeInfo::Kind::Accumulator);
  if (call[1].isMatrix())
    c.fail(call[1].range, call.user() + " writes to memory; to fill a tile or an accumulator, "
                                        "write 'for at in s { t[at] = s[at]; }'");
  Operand memory = requireMemory(c, call);
  if (!memory.type->isMutable)
    c.fail(call[1].range, call.user() + " needs a " +
                              (memory.isTensor() ? "'mut' tensor" : "'[]mut' buffer") +
                              ", but this is read-only");
  SmallVector<const Node *> operands = transferOperands(c, call, memory);
  Type converted = convertedFor(c, source, memory.at(call[1].range));
  if (call.id == Id::TileAdd && !hasAtomic(Id::AtomicAdd, memory.type->element))
    c.fail(call[1].range, call.user() + " adds atomically, which does not apply to " +
                              quoted(memory.type->element));
  addBuiltin(c, Node::Kind::Tile, call.id, converted, operands);
  return {};
}

Operand checkMma(Context &c, const BuiltinCall &call) {
  requireWholeGroup(c, call.range, call.user());
  const Operand &sums = requireMatrix(c, call, 0, TypeInfo::Kind::Accumulator);
  const Operand &left =
      call[1].isMatrix() ? call[1] : requireMatrix(c, call, 1, TypeInfo::Kind::Tile);
  const Operand &right = requireMatrix(c, call, 2, TypeInfo::Kind::Tile);
  Type converted = left.type->isAccumulator() ? convertedFor(c, left, right) : nullptr;
  std::string reason = whyNoProduct(
      sums.type->shape(), (converted ? converted : left.type)->shape(), right.type->shape());
  if (!reason.empty())
    c.fail(call.range, "cannot add the product of " + quoted(left.type) + " and " +
                           quoted(right.type) + " to " + quoted(sums.type) + ": " + reason);
  addBuiltin(c, Node::Kind::Tile, call.id, converted, {sums.node, left.node, right.node});
  return {};
}

Operand checkReduction(Context &c, const BuiltinCall &call) {
  requireWholeGroup(c, call.range, call.user());
  const Operand &vector = requireMatrix(c, call, 0, TypeInfo::Kind::Accumulator);
  const Operand &source = requireMatrix(c, call, 1, TypeInfo::Kind::Accumulator);
  if (std::string reason = whyNoReduction(vector.type->shape(), source.type->shape());
      !reason.empty())
    c.fail(call.range,
           "cannot reduce " + quoted(source.type) + " into " + quoted(vector.type) + ": " + reason);
  return addBuiltin(c, Node::Kind::Tile, call.id, nullptr, {vector.node, source.node});
}

Operand checkFill(Context &c, const BuiltinCall &call) {
  requireWholeGroup(c, call.range, call.user());
  const Operand &accumulator = requireMatrix(c, call, 0, TypeInfo::Kind::Accumulator);
  return addBuiltin(
      c, Node::Kind::Tile, call.id, nullptr,
      {accumulator.node, coerce(c, call[1], accumulator.type->element, call.user()).node});
}

} // namespace

void requireWholeGroup(Context &c, Range range, const Twine &what) {
  c.requireGroup(range, what);
  if (c.setting.elementLoop)
    c.fail(range, what + " cannot be used in a loop over elements");
}

Type matrixType(Context &c, TypeInfo::Kind kind, ArrayRef<Operand> generics, Range range) {
  Type element = requireDataType(c, generics[0]);
  bool isTile = kind == TypeInfo::Kind::Tile;
  if (!element->isScalar())
    c.fail(generics[0].range,
           Twine(isTile ? "a tile" : "an accumulator") + " holds scalars, not " + quoted(element));
  auto side = [&](const Operand &size) {
    return std::uint32_t(
        requireInteger(c, size, "a side of a tile or accumulator", {0, UINT32_MAX}));
  };
  std::uint32_t rows = side(generics[1]);
  Type type = c.types.matrix(kind, element, rows, side(generics[2]));
  std::string reason = isTile ? whyNoTile(type->shape()) : whyNoAccumulator(type->shape());
  if (!reason.empty())
    c.fail(range, "there is no " + quoted(type) + ": " + reason);
  return type;
}

Operand checkMatrixDeclaration(Context &c, const Stmt &stmt, Type type) {
  requireWholeGroup(c, stmt.range, quoted(type));
  if (type->isTile() != (stmt.kind == Stmt::Kind::Shared))
    c.fail(stmt.range,
           type->isTile() ? "declare a tile with 'shared'" : "declare an accumulator with 'var'");
  Operand first = stmt.value ? coerce(c, checkValue(c, *stmt.value), type->element,
                                      "each element of '" + stmt.name + "'")
                             : c.constant(type->element, 0);
  c.here = stmt.range;
  requireRoomInGroup(c, type);
  Operand matrix = c.add({.kind = type->isTile() ? Node::Kind::Shared : Node::Kind::Local,
                          .type = type,
                          .name = stmt.name});
  if (type->isAccumulator())
    addBuiltin(c, Node::Kind::Tile, Id::TileFill, nullptr, {matrix.node, first.node});
  return matrix;
}

Type positionType(Context &c) {
  return c.types.structure("position", {{"row", c.types.u32()}, {"column", c.types.u32()}});
}

Operand elementOf(Context &c, const Operand &matrix, const Operand &position) {
  Type type = matrix.type;
  Type visited = c.setting.elementLoop;
  if (!visited || !position.is(Operand::Kind::Value) || position.type != positionType(c))
    c.fail(position.range, type->isTile() ? kIndexOfTile : kIndexOfAccumulator);
  bool isBroadcast = type->shape().isVectorOf(visited->shape());
  if (!isBroadcast && !type->shape().hasSidesOf(visited->shape()))
    c.fail(matrix.range,
           "this loop is over " + quoted(visited) + ", and " + quoted(type) + " has another shape");
  Operand element = c.add({Node::Kind::Element, type->element, {matrix.node, position.node}});
  element.kind = Operand::Kind::Place;
  element.isWritable = !isBroadcast;
  element.isLocal = true;
  return element;
}

Operand checkTileElement(Context &c, const Operand &matrix, const Expr &expr) {
  if (!matrix.type->isTile())
    c.fail(expr.range, kIndexOfAccumulator);
  if (expr.operands.size() != 3)
    c.fail(expr.range, kIndexOfTile);
  SmallVector<const Node *> operands{matrix.node};
  for (const Expr *syntax : expr.operands.drop_front()) {
    // A negative index becomes one that is past the edge.
    Operand index = settleInteger(c, checkValue(c, *syntax), "a tile's index");
    operands.push_back((index.type->laneBits() <= 32
                            ? convert(c, index, c.types.u32())
                            : coerce(c, index, c.types.u32(), "a tile's index"))
                           .node);
  }
  c.here = expr.range;
  return c.add({Node::Kind::TileElement, matrix.type->element, operands});
}

Operand transposeTile(Context &c, const Operand &matrix) {
  Type type = matrix.type;
  if (!type->isTile())
    c.fail(matrix.range, "an accumulator cannot be transposed; write it to a tile, as in "
                         "'for at in s { t[at] = s[at]; }', and transpose that");
  return c.add({.kind = Node::Kind::Transposed,
                .type = c.types.matrix(type->kind, type->element, type->columns, type->count),
                .operands = matrix.node});
}

ArrayRef<Builtin> tileBuiltins() {
  static constexpr Builtin table[] = {
      {"tile_load", Id::TileLoad, checkLoad, {3, 5}, 0, Builtin::Passing::Views},
      {"tile_store", Id::TileStore, checkStore, {3, 5}, 0, Builtin::Passing::Views},
      {"tile_add", Id::TileAdd, checkStore, {3, 5}, 0, Builtin::Passing::Views},
      {"tile_sum", Id::TileSum, checkReduction, 2},
      {"tile_min", Id::TileMin, checkReduction, 2},
      {"tile_max", Id::TileMax, checkReduction, 2},
      {"tile_mma", Id::TileMma, checkMma, 3},
      {"tile_fill", Id::TileFill, checkFill, 2},
  };
  return table;
}

} // namespace kernelc::sema
