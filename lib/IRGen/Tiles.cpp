#include "Tiles.h"

#include "Groups.h"
#include "Memory.h"
#include "Numbers.h"
#include "Statements.h"
#include "Tensors.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Properties.h"
#include "kernelc/IR/Tiles.h"

namespace kernelc::irgen {

Operand newMatrix(Emitter &e, Type type, StringRef name) {
  return {.kind = Operand::Kind::Matrix,
          .type = type,
          .value = declareMatrix(e.builder, e.irType(type), name)};
}

/// The element that the loop in hand is at.
static Operand currentElement(Emitter &e, const Operand &matrix) {
  return e.place(matrix.type->element, {{addCell(e.elementLoop.op, matrix.value)}});
}

Operand elementOf(Emitter &e, const Operand &matrix, const List *position) {
  if (position != e.elementLoop.position)
    e.reporter.report({e.here, kIndexOfAccumulator.str()});
  return currentElement(e, matrix);
}

Operand readTile(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  if (!e.elementLoop.op)
    e.reporter.report({node.range, kIndexOfTile.str()});
  Value row = e.ssa(in[1]), column = e.ssa(in[2]);
  return e.number(node.type,
                  e.builder.make<kc::TileElementOp>(e.irType(node.type), in[0].value, row, column));
}

Operand transposeTile(const Node &node, const Operand &tile) {
  return {.kind = Operand::Kind::Matrix, .type = node.type, .value = transposeOf(tile.value)};
}

/// Generates a kc.tile_map over `matrix`. The body gets the row and the column.
static void mapElements(Emitter &e, const Operand &matrix,
                        llvm::function_ref<void(mlir::ValueRange)> body) {
  makeMap(e.builder, matrix.value, [&](kc::TileMapOp op) {
    llvm::SaveAndRestore loop(e.elementLoop, {op});
    body(Values(op.getBody()->getArguments().take_front(2)));
  });
}

/// A view that an index outside its dimension selected has no rows. lower-tensors simplifies the
/// strides, once their form is known.
static Values tensorOperands(Emitter &e, ArrayRef<Operand> in) {
  Builder &b = e.builder;
  const Operand &tensor = in[1];
  ArrayRef<Tensor::Axis> axes = tensor.tensor->axes;
  Value row = e.ssa(in[2]), column = e.ssa(in[3]);
  Address start = firstElementOf(e, tensor);
  Value exists = std::exchange(start.guard, {});
  auto strideOf = [&](const Tensor::Axis &axis) -> Value {
    return b.make<kc::ShapeOp>(b.getI32Type(), start.memory, ShapeWords::stride(axis.dimension));
  };
  return {in[0].value,
          pointerTo(b, e.irType(tensor.type->element), start),
          exists ? b.select(exists, axes[0].size, b.i32(0)) : axes[0].size,
          axes[1].size,
          strideOf(axes[0]),
          row,
          column,
          strideOf(axes[1]),
          b.i32(0)};
}

/// The operands of a load or store, with a place kept for the matrix.
static Values transferOperands(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  const Operand &memory = in[1];
  if (memory.tensor)
    return tensorOperands(e, in);
  Address start = memory.place->address;
  if (!kc::canHoldMatrix(start.space()))
    e.reporter.report(
        {node.range, std::string(node.builtin == BuiltinId::TileLoad  ? "'tile_load'"
                                 : node.builtin == BuiltinId::TileAdd ? "'tile_add'"
                                                                      : "'tile_store'") +
                         " needs a buffer or shared memory"});
  Value rows = e.ssa(in[2]), columns = e.ssa(in[3]), row = e.ssa(in[4]), column = e.ssa(in[5]);
  Value stride = node.operands[6] == node.operands[3] ? columns : e.ssa(in[6]);

  // Only rows that lie wholly in the memory exist, so no element needs a check of its own.
  Builder &b = e.builder;
  Value later = e.math(kc::MathKind::div_u, {b.sub(memory.value, columns), stride});
  Value fitting =
      b.select(b.both(b.ne(stride, b.i32(0)), b.ult(later, rows)), b.add(later, b.i32(1)), rows);
  Value hasRows = b.both(std::exchange(start.guard, {}), b.ule(columns, memory.value));
  return {in[0].value,
          pointerTo(b, e.irType(memory.type->element), start),
          b.select(hasRows, fitting, b.i32(0)),
          columns,
          stride,
          row,
          column};
}

static Operand converted(Emitter &e, const Operand &source, Type type) {
  Operand result = newMatrix(e, type, {});
  mapElements(e, source, [&](mlir::ValueRange) {
    Operand value = read(e, currentElement(e, source));
    Operand target = currentElement(e, result);
    store(e, target, convert(e, value, type->element));
  });
  return result;
}

static kc::CollectiveKind reductionOf(BuiltinId id, Type element) {
  using enum kc::CollectiveKind;
  return kindForType(id == BuiltinId::TileMin   ? min
                     : id == BuiltinId::TileMax ? max
                                                : sum,
                     element);
}

void emitTileOperation(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  Builder &b = e.builder;
  auto modeOf = [&](Type matrix) {
    return matrix->element->isFloat() ? e.frame->mode : kc::Mode::precise;
  };
  switch (node.builtin) {
  case BuiltinId::TileLoad:
    b.make<kc::TileLoadOp>(mlir::TypeRange(), transferOperands(e, node, in));
    return;
  case BuiltinId::TileStore:
  case BuiltinId::TileAdd: {
    Values operands = transferOperands(e, node, in);
    if (node.type)
      operands.front() = converted(e, in[0], node.type).value;
    auto store = b.make<kc::TileStoreOp>(mlir::TypeRange(), operands);
    if (node.builtin == BuiltinId::TileAdd)
      store.setAdds(modeOf(in[1].type));
    return;
  }
  case BuiltinId::TileMma: {
    Value left = node.type ? converted(e, in[1], node.type).value : in[1].value;
    b.make<kc::TileMmaOp>(in[0].value, left, in[2].value, modeOf(in[0].type));
    return;
  }
  case BuiltinId::TileFill:
    mapElements(e, in[0], [&](mlir::ValueRange) { store(e, currentElement(e, in[0]), in[1]); });
    return;
  default:
    b.make<kc::TileReduceOp>(reductionOf(node.builtin, in[0].type->element), in[0].value,
                             in[1].value, modeOf(in[0].type));
  }
}

/// The first store in `map` to a local array that was declared before `firstOlder` was.
static kc::StoreOp findStoreToOlder(kc::TileMapOp map, mlir::Operation *firstOlder) {
  kc::StoreOp found;
  map.walk([&](kc::StoreOp store) {
    auto alloc = store.getMemory().getDefiningOp<kc::AllocOp>();
    if (!found && alloc && alloc.getType().getSpace() == kc::Space::local &&
        !alloc->isBeforeInBlock(firstOlder))
      found = store;
  });
  return found;
}

void emitElementLoop(Emitter &e, const Statement &loop) {
  e.moveTo(loop.syntax->range);
  // New memory is declared ahead of this.
  mlir::Operation *firstOlder = &e.routine.body->front();
  mapElements(e, e[loop.value], [&](mlir::ValueRange at) {
    Type u32 = e.types.u32();
    Operand position = e.list(loop.counter->type, {e.number(u32, at[0]), e.number(u32, at[1])});
    e.elementLoop.position = position.list;
    e.bind(*loop.counter, position);
    Variables::Changes ignored;
    e.variables.isolate(ignored, [&] { emitBlock(e, loop.body); });
    // Sema cannot tell which array a view that was passed to a function shows.
    if (kc::StoreOp store = findStoreToOlder(e.elementLoop.op, firstOlder))
      e.reporter.report(
          {loop.syntax->range, whyNotAssignableInElementLoop(nameOf(store.getMemory()))});
    if (Value tile = findConflictingTile(e.elementLoop.op))
      e.reporter.report(
          {loop.syntax->range, "a loop over elements has no order, so it cannot write '" +
                                   nameOf(tile).str() + "' and also reach its other elements"});
  });
}

} // namespace kernelc::irgen
