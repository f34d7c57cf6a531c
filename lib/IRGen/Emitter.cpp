#include "Emitter.h"

#include "MathFunctions.h"
#include "kernelc/IR/Constants.h"
#include "kernelc/IR/MathKinds.h"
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
  } else if (node->type->isTriple()) {
    std::vector<Operand> lanes;
    for (std::uint64_t bits : node->lanes)
      lanes.push_back(constant(node->type->element, bits));
    operand = list(node->type, std::move(lanes));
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
  assert(type->fitsRegister());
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
  if (type->isTriple())
    return list(type, std::vector(3, constant(type->element, bits)));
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

Operand Emitter::lane(const Operand &variable, const Operand &index) {
  return {.kind = Kind::Variable,
          .variable = variable.variable,
          .type = variable.type->element,
          .lane = &laneIndices.emplace_back(index)};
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

Value Emitter::math(kc::MathKind kind, ArrayRef<Value> inputs) {
  if (routine.mathFunctions && kc::infoOf(kind).isMathFunction) {
    // Each takes about as long as this many other steps.
    constexpr unsigned kSteps = 20;
    step(std::uint64_t{kSteps} * laneCount(inputs.front().getType()));
    if (mlir::TypedAttr result = routine.mathFunctions->evaluate(kind, inputs))
      return builder.make<mlir::arith::ConstantOp>(result);
  }
  return builder.math(kind, inputs, frame->mode);
}

Operands leavesOf(const Operand &operand) {
  if (!operand.is(Kind::List))
    return {operand};
  Operands leaves;
  for (const Operand &part : operand.list->parts)
    leaves.append(leavesOf(part));
  return leaves;
}

/// A value of `type`, whose Numbers `next` gives in order.
static Operand assemble(Emitter &e, Type type, llvm::function_ref<Operand(Type)> next) {
  if (type->fitsRegister())
    return next(type);
  std::vector<Operand> parts;
  parts.reserve(type->partCount());
  for (size_t index = 0; index < type->partCount(); ++index)
    parts.push_back(assemble(e, type->partType(index), next));
  return e.list(type, std::move(parts));
}

Operand fromLeaves(Emitter &e, Type type, ArrayRef<Operand> &leaves) {
  return assemble(e, type, [&](Type) { return leaves.consume_front(); });
}

void appendValues(Emitter &e, const Operand &operand, Values &values) {
  for (const Operand &leaf : leavesOf(operand))
    values.push_back(e.ssa(leaf));
}

Operand fromValues(Emitter &e, Type type, mlir::ValueRange &values) {
  return assemble(e, type, [&](Type leaf) {
    return e.number(leaf, std::exchange(values, values.drop_front()).front());
  });
}

void giveName(const Operand &operand, StringRef name) {
  if (operand.is(Kind::List) && operand.type->isTriple() && !name.empty())
    for (auto [lane, letter] : llvm::zip(operand.list->parts, StringRef("xyz")))
      giveName(lane, (name + "_" + Twine(letter)).str());
  if (!operand.is(Kind::Number) || !operand.value || !nameOf(operand.value).empty())
    return;
  // Results share their operation's location, so one of several cannot have a name.
  mlir::Operation *op = operand.value.getDefiningOp();
  if (!op || op->getNumResults() == 1)
    setName(operand.value, name);
}

} // namespace kernelc::irgen
