#include "Emitter.h"

#include "kernelc/IR/Constants.h"
#include "kernelc/IR/ModuleInfo.h"

namespace kernelc::irgen {

using Kind = Operand::Kind;

Emitter::Emitter(mlir::MLIRContext &context, Compilation &compilation,
                 std::span<const SourceFile> files)
    : types(compilation.types), nodes(compilation.nodes), reporter(compilation.reporter),
      budget(compilation.budget), builder(&context, mlir::UnknownLoc::get(&context)), files(files),
      fileNames(files.size()) {}

Emitter::Entry::Entry(Emitter &emitter, Frame &frame)
    : frame(emitter.frame, &frame), calls(emitter.reporter.calls, &frame.calls), here(emitter.here),
      location(emitter.builder.loc), scope(emitter.variables) {}

Emitter::Redirection::Redirection(Emitter &emitter, Routine routine)
    : insertion(emitter.builder), routine(emitter.routine, routine) {
  emitter.builder.setInsertionPointToEnd(routine.body);
}

void Emitter::moveTo(Range range) {
  here = range;
  if (routine.isConstant || !range.isInFile())
    return;
  mlir::StringAttr &name = fileNames[range.file];
  if (!name)
    name = builder.getStringAttr(files[range.file].name);
  builder.loc = mlir::FileLineColLoc::get(name, range.line, range.column);
  if (frame->callSite)
    builder.loc = mlir::CallSiteLoc::get(builder.loc, frame->callSite);
}

Operand Emitter::operator[](const Node *node) {
  if (node->id < operands.size() && !operands[node->id].is(Kind::Nothing))
    return operands[node->id];
  assert(node->isConstant && "a node is used before it has run");
  Operand operand{.kind = Kind::Number, .type = node->type};
  if (node->kind == Node::Kind::Aggregate) {
    std::vector<Operand> parts;
    for (const Node *part : node->operands)
      parts.push_back((*this)[part]);
    operand = list(node->type, std::move(parts));
  } else {
    mlir::Type type = irType(node->type);
    operand.constant =
        constantFromLanes(type, llvm::map_to_vector(node->lanes, [&](std::uint64_t bits) {
                            return llvm::APInt(laneBits(type), bits);
                          }));
  }
  bind(*node, operand);
  return operand;
}

void Emitter::bind(const Node &node, const Operand &operand) {
  if (node.id >= operands.size())
    operands.resize(nodes.size());
  operands[node.id] = operand;
}

mlir::Type Emitter::irType(Type type) {
  if (type->isTile())
    return kc::TileType::get(builder.getContext(), irType(type->element), type->count,
                             type->columns);
  if (type->isAccumulator())
    return kc::AccumulatorType::get(builder.getContext(), irType(type->element), type->count,
                                    type->columns);
  mlir::Type &known = irTypes[type];
  if (!known)
    known = vectorOf(typeOf(builder.getContext(), type->scalar), type->count);
  return known;
}

Operand Emitter::number(Type type, Value value) {
  assert(value.getType() == irType(type));
  Operand operand{.kind = Kind::Number, .type = type};
  if (auto known = value.getDefiningOp<mlir::arith::ConstantOp>())
    operand.constant = known.getValue();
  else
    operand.value = value;
  return operand;
}

Operand Emitter::constant(Type type, std::uint64_t bits) {
  mlir::Type lanes = irType(type);
  llvm::APInt lane = llvm::APInt(64, bits).zextOrTrunc(laneBits(lanes));
  return {.kind = Kind::Number, .type = type, .constant = constantFromLanes(lanes, lane)};
}

Operand Emitter::list(Type type, std::vector<Operand> parts) {
  step(parts.size());
  bool isConstant = llvm::all_of(parts, std::mem_fn(&Operand::isConstant));
  return {.kind = Kind::List,
          .type = type,
          .list = &lists.emplace_back(List{std::move(parts), isConstant})};
}

Operand Emitter::place(Type type, Place place) {
  return {.kind = Kind::Place, .type = type, .place = &places.emplace_back(std::move(place))};
}

Operand Emitter::view(Type type, Place place, Value length) {
  Operand operand = this->place(type, std::move(place));
  operand.kind = Kind::View;
  operand.value = length;
  return operand;
}

Operand Emitter::view(Type type, Place place, Tensor tensor) {
  Operand operand = view(type, std::move(place), Value());
  operand.tensor = &tensors.emplace_back(std::move(tensor));
  return operand;
}

Value Emitter::ssa(const Operand &number) {
  assert(number.is(Kind::Number));
  return number.constant ? builder.make<mlir::arith::ConstantOp>(number.constant) : number.value;
}

void giveName(const Operand &operand, StringRef name) {
  if (!operand.is(Kind::Number) || !operand.value || !nameOf(operand.value).empty())
    return;
  // Results share their operation's location, so one of several cannot have a name.
  mlir::Operation *op = operand.value.getDefiningOp();
  if (!op || op->getNumResults() == 1)
    setName(operand.value, name);
}

} // namespace kernelc::irgen
