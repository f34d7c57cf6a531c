// Tiles and accumulators: their types and declarations, the loop over an accumulator's elements,
// and the built-ins. lib/IR/Tiles.cpp has the rules.

#include "Builtins.h"

#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Properties.h"
#include "kernelc/IR/Tiles.h"

namespace kernelc::frontend {
namespace {

using Kind = Operand::Kind;

void requireWholeGroup(Generator &g, Position position, const Twine &what) {
  g.requireGroup(position, what);
  if (g.elementLoop.op)
    g.fail(position, what + " cannot be used in a loop over an accumulator's elements");
}

const Operand &requireMatrix(Generator &g, const BuiltinCall &call, unsigned index,
                             TypeInfo::Kind kind) {
  const Operand &operand = call[index];
  if (!operand.is(Kind::Matrix) || operand.type->kind != kind)
    g.fail(operand.position, call.user() + " needs " +
                                 (kind == TypeInfo::Kind::Tile ? "a tile" : "an accumulator") +
                                 " here, not " + operand.describe());
  return operand;
}

/// Generates a kc.tile_map over `accumulator`. The body gets the position.
void mapElements(Generator &g, const Operand &accumulator,
                 llvm::function_ref<void(const Operand &)> body) {
  auto op = g.builder.make<kc::TileMapOp>(mlir::ValueRange());
  mlir::OpBuilder::InsertionGuard guard(g.builder);
  Type u32 = g.types.u32();
  mlir::Block *block = g.builder.createBlock(&op.getRegion(), {}, {u32->ir, u32->ir},
                                             {g.builder.loc, g.builder.loc});
  Operand position =
      g.list(g.types.structure("position", {{"row", u32}, {"column", u32}}),
             {g.number(u32, block->getArgument(0)), g.number(u32, block->getArgument(1))});
  llvm::SaveAndRestore loop(g.elementLoop, ElementLoop{op, position.list, accumulator.type});
  // Even a body that uses only the position has this shape.
  g.emitElement(accumulator, position);
  body(position);
}

void fill(Generator &g, const Operand &accumulator, const Operand &value) {
  mapElements(g, accumulator, [&](const Operand &position) {
    g.store(g.emitElement(accumulator, position), value);
  });
}

/// The operands of a load or store after the first, from `(_, memory, [rows, columns],
/// [row, column], stride)`.
Values windowOf(Generator &g, const BuiltinCall &call, const Operand &memory) {
  Address start = memory.place->address;
  if (!kc::canHoldMatrix(start.space()))
    g.fail(call[1].position, call.user() + " needs a buffer or shared memory");
  Type u32 = g.types.u32();
  auto pair = [&](const Operand &operand, StringRef what) {
    Operand both = g.explode(g.coerce(operand, g.types.array(u32, 2), what));
    return std::pair(g.ssa(g.part(both, 0)), g.ssa(g.part(both, 1)));
  };
  auto [rows, columns] = pair(call[2], "the matrix's rows and columns");
  auto [row, column] = pair(call[3], "the first row and column");
  Value stride = call.arguments.size() > 4 ? g.ssa(g.coerce(call[4], u32, "the stride")) : columns;

  // Only rows that lie wholly in the memory exist, so no element needs a check of its own.
  Builder &b = g.builder;
  Value later = g.math(kc::MathKind::div_u, {b.sub(memory.value, columns), stride});
  Value fitting =
      b.select(b.both(b.ne(stride, b.i32(0)), b.ult(later, rows)), b.add(later, b.i32(1)), rows);
  Value hasRows = b.both(std::exchange(start.guard, {}), b.ule(columns, memory.value));
  return {pointerTo(b, memory.type->element->ir, start),
          b.select(hasRows, fitting, b.i32(0)),
          columns,
          stride,
          row,
          column};
}

Operand emitLoad(Generator &g, const BuiltinCall &call) {
  requireWholeGroup(g, call.position, call.user());
  const Operand &tile = requireMatrix(g, call, 0, TypeInfo::Kind::Tile);
  Operand memory = g.asView(call[1], call.user());
  Type source = memory.type->element;
  if (!source->isScalar() || (source->isInteger() && !source->isSigned()) ||
      !canLoadAs(source->ir, tile.type->element->ir))
    g.fail(call[1].position,
           call.user() + " cannot fill " + quoted(tile.type) + " from " + quoted(memory.type));
  Values operands = windowOf(g, call, memory);
  operands.insert(operands.begin(), tile.value);
  g.builder.make<kc::TileLoadOp>(mlir::TypeRange(), operands);
  return {};
}

Operand emitStore(Generator &g, const BuiltinCall &call) {
  requireWholeGroup(g, call.position, call.user());
  Operand source = requireMatrix(g, call, 0, TypeInfo::Kind::Accumulator);
  Operand memory = g.asView(call[1], call.user());
  if (!memory.type->isMutable)
    g.fail(call[1].position, call.user() + " needs a '[]mut' buffer, but this is read-only");
  Values operands = windowOf(g, call, memory);

  if (Type element = memory.type->element; element != source.type->element) {
    Operand given = Operand::ofType(element);
    given.position = call[1].position;
    Type type = g.matrixType(
        TypeInfo::Kind::Accumulator,
        {given, g.integerLiteral(source.type->count), g.integerLiteral(source.type->columns)},
        given.position);
    Operand converted = g.newMatrix(type, {});
    mapElements(g, source, [&](const Operand &position) {
      Operand value = g.read(g.emitElement(source, position));
      value.position = source.position;
      g.store(g.emitElement(converted, position),
              g.coerce(value, element, "the elements of " + quoted(memory.type)));
    });
    source = converted;
  }
  operands.insert(operands.begin(), source.value);
  g.builder.make<kc::TileStoreOp>(mlir::TypeRange(), operands);
  return {};
}

Operand emitMma(Generator &g, const BuiltinCall &call) {
  requireWholeGroup(g, call.position, call.user());
  const Operand &sums = requireMatrix(g, call, 0, TypeInfo::Kind::Accumulator);
  const Operand &left = requireMatrix(g, call, 1, TypeInfo::Kind::Tile);
  const Operand &right = requireMatrix(g, call, 2, TypeInfo::Kind::Tile);
  std::string reason = whyNoProduct(llvm::cast<kc::AccumulatorType>(sums.type->ir),
                                    llvm::cast<kc::TileType>(left.type->ir),
                                    llvm::cast<kc::TileType>(right.type->ir));
  if (reason.empty() && !sums.type->element->isSigned())
    reason = "i8 is summed in i32";
  if (!reason.empty())
    g.fail(call.position, "cannot add the product of " + quoted(left.type) + " and " +
                              quoted(right.type) + " to " + quoted(sums.type) + ": " + reason);
  g.builder.make<kc::TileMmaOp>(sums.value, left.value, right.value,
                                sums.type->element->isFloat() ? g.frame->mode : kc::Mode::precise);
  return {};
}

Operand emitFill(Generator &g, const BuiltinCall &call) {
  requireWholeGroup(g, call.position, call.user());
  const Operand &accumulator = requireMatrix(g, call, 0, TypeInfo::Kind::Accumulator);
  fill(g, accumulator, g.coerce(call[1], accumulator.type->element, call.user()));
  return {};
}

/// The first store in `map` to a local array that was declared before `firstOlder` was.
mlir::Operation *findStoreToOlder(kc::TileMapOp map, mlir::Operation *firstOlder) {
  mlir::Operation *found = nullptr;
  map.walk([&](kc::StoreOp store) {
    auto alloc = store.getMemory().getDefiningOp<kc::AllocOp>();
    if (!found && alloc && alloc.getType().getSpace() == kc::Space::local &&
        !alloc->isBeforeInBlock(firstOlder))
      found = store;
  });
  return found;
}

} // namespace

Type Generator::matrixType(TypeInfo::Kind kind, ArrayRef<Operand> generics, Position position) {
  Type element = requireDataType(generics[0]);
  if (!element->isScalar() || (kind == TypeInfo::Kind::Tile && !element->isSigned()))
    fail(generics[0].position,
         kind == TypeInfo::Kind::Tile
             ? "a tile holds f16, bf16, f8e4m3, f8e5m2, f32 or i8, not " + quoted(element)
             : "an accumulator holds scalars, not " + quoted(element));
  auto side = [&](const Operand &size) {
    return requireInteger(size, "a side of a tile or accumulator", kMinTileSide, kMaxTileSide);
  };
  Type type = types.matrix(kind, element, side(generics[1]), side(generics[2]));
  std::string reason = type->isTile() ? whyInvalid(llvm::cast<kc::TileType>(type->ir))
                                      : whyInvalid(llvm::cast<kc::AccumulatorType>(type->ir));
  if (!reason.empty())
    fail(position, "there is no " + quoted(type) + ": " + reason);
  return type;
}

Operand Generator::newMatrix(Type type, StringRef name) {
  if (routine.kind == Routine::Kind::GroupKernel)
    if (std::string reason = whyInvalidInGroup(type->ir, routine.groupSize); !reason.empty())
      fail(here, reason);
  return {.kind = Kind::Matrix,
          .position = here,
          .type = type,
          .value = declareMatrix(builder, type->ir, name)};
}

Operand Generator::emitMatrixDeclaration(const Stmt &stmt, Type type) {
  requireWholeGroup(*this, stmt.position, quoted(type));
  if (type->isTile() != (stmt.kind == Stmt::Kind::Shared))
    fail(stmt.position,
         type->isTile() ? "declare a tile with 'shared'" : "declare an accumulator with 'var'");
  Operand first = stmt.value ? coerce(emitValue(*stmt.value), type->element,
                                      "each element of '" + stmt.name + "'")
                             : constant(type->element, 0);
  moveTo(stmt.position);
  Operand matrix = newMatrix(type, stmt.name);
  if (type->isAccumulator())
    fill(*this, matrix, first);
  return matrix;
}

void Generator::emitElementLoop(const Stmt &stmt) {
  Operand accumulator = emit(*stmt.value);
  if (!accumulator.is(Kind::Matrix) || !accumulator.type->isAccumulator())
    fail(accumulator.position,
         "a loop needs a range, as in '0..n', or an accumulator, not " + accumulator.describe());
  requireWholeGroup(*this, stmt.position, "such a loop");
  if (stmt.hasBreak || stmt.hasReturn)
    fail(stmt.position, "a loop over elements has no order, so it cannot 'break' or 'return'");
  auto refuseOuter = [&](StringRef name) {
    fail(stmt.position, "a loop over elements cannot assign to '" + name +
                            "', which is declared outside it; use an accumulator or an atomic");
  };

  moveTo(stmt.position);
  // New memory is declared ahead of this.
  mlir::Operation *firstOlder = &routine.body->front();
  mapElements(*this, accumulator, [&](const Operand &position) {
    Variables::Changes changes;
    variables.isolate(changes, [&] {
      Variables::Scope scope(variables);
      variables.declare(stmt.name, Variable::Kind::Counter, position);
      emitBlock(stmt.body);
    });
    for (unsigned index : llvm::make_first_range(changes))
      if (!variables[index].name.empty())
        refuseOuter(variables[index].name);
    if (mlir::Operation *store = findStoreToOlder(elementLoop.op, firstOlder))
      refuseOuter(nameOf(llvm::cast<kc::StoreOp>(store).getMemory()));
  });
}

Operand Generator::emitElement(const Operand &accumulator, const Operand &position) {
  Type type = accumulator.type;
  if (type->isTile())
    fail(accumulator.position, "a tile's elements cannot be reached; only 'tile_mma' reads them");
  if (!elementLoop.op || position.list != elementLoop.position)
    fail(position.position,
         "an accumulator's index is the variable of a loop over its elements, as in 'for at in "
         "sums { sums[at] *= 2.0; }'");
  if (type->count != elementLoop.shape->count || type->columns != elementLoop.shape->columns)
    fail(accumulator.position, "this loop is over " + quoted(elementLoop.shape) + ", and " +
                                   quoted(type) + " has another shape");

  kc::TileMapOp op = elementLoop.op;
  size_t index = llvm::find(op.getAccumulators(), accumulator.value) - op.getAccumulators().begin();
  if (index == op.getNumOperands()) {
    op.getAccumulatorsMutable().append(accumulator.value);
    op.getBody()->addArgument(kc::MemoryType::get(builder.getContext(), kc::Space::local),
                              builder.loc);
  }
  return place(type->element,
               {.address = {op.getBody()->getArgument(2 + index)}, .isWritable = true});
}

ArrayRef<Builtin> tileBuiltins() {
  static const Builtin table[] = {
      {"tile_load", emitLoad, {4, 5}, {}, 0, Builtin::Passing::Views},
      {"tile_store", emitStore, {4, 5}, {}, 0, Builtin::Passing::Views},
      {"tile_mma", emitMma, 3},
      {"tile_fill", emitFill, 2},
  };
  return table;
}

} // namespace kernelc::frontend
