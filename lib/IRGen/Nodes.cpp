#include "Nodes.h"

#include "Choices.h"
#include "Evaluation.h"
#include "Functions.h"
#include "Groups.h"
#include "Lanes.h"
#include "Memory.h"
#include "Numbers.h"
#include "Tensors.h"
#include "Tiles.h"

namespace kernelc::irgen {

static Operand requireConstant(Emitter &e, const Node &node, const Operand &integer) {
  std::optional<__int128> value = integer.integer();
  if (value && *value >= 0 && *value <= node.number)
    return e.constant(node.type, std::uint64_t(*value));
  std::string problem = " must be a constant";
  if (value)
    problem = " must be from 0 to " + std::to_string(node.number) + ", not " + toString(*value);
  e.reporter.report({node.range, node.name.str() + problem});
  return e.constant(node.type, 0);
}

static void emitReport(Emitter &e, const Node &node, ArrayRef<Operand> scalars) {
  Values values;
  std::uint64_t signedValues = 0;
  for (const Operand &scalar : scalars) {
    signedValues |= std::uint64_t(scalar.type->isInteger() && scalar.type->isSigned())
                    << values.size();
    values.push_back(e.ssa(scalar));
  }
  e.builder.make<kc::ReportOp>(node.name, values, signedValues, node.kind == Node::Kind::Fail);
}

/// A node whose operands have all run, and are `in`.
static Operand lower(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  using Kind = Node::Kind;
  switch (node.kind) {
  case Kind::Aggregate:
    return e.list(node.type, in.vec());
  case Kind::Variable:
    giveName(in[0], node.name);
    return {.kind = Operand::Kind::Variable,
            .variable = e.variables.declare(in[0], node.name),
            .type = node.type};
  case Kind::Name:
    giveName(in[0], node.name);
    return {};

  case Kind::Convert:
  case Kind::Saturate:
    return convert(e, in[0], node.type, node.kind == Kind::Saturate);
  case Kind::RawConvert:
    return convertRaw(e, in[0], node.type);
  case Kind::Bitcast:
    return e.number(node.type, e.builder.bitcast(e.ssa(in[0]), e.irType(node.type)));
  case Kind::Unary:
  case Kind::Binary:
  case Kind::Lanewise:
  case Kind::Intrinsic:
  case Kind::RawIntrinsic:
    return emitLanewise(e, node, in);
  case Kind::Select:
    return select(e, in[0], in[1], in[2]);
  case Kind::Vector:
  case Kind::Shuffle:
  case Kind::AcrossLanes:
    return emitAcrossLanes(e, node, in);
  case Kind::RequireConstant:
    return requireConstant(e, node, in[0]);

  case Kind::Local:
  case Kind::Shared:
    if (node.type->isMatrix())
      return newMatrix(e, node.type, node.name);
    return allocate(e, node.type, node.kind == Kind::Local ? kc::Space::local : kc::Space::shared,
                    node.name);
  case Kind::Part:
    return part(e, in[0], node.number);
  case Kind::Index:
    return indexInto(e, in[0], in[1]);
  case Kind::View:
    return asView(e, in[0], node.type);
  case Kind::Slice:
    return slice(e, in[0], in.drop_front());
  case Kind::Reinterpret:
    return reinterpret(e, in[0], node.type);
  case Kind::Length:
    return e.number(node.type, in[0].value);
  case Kind::Load:
    return read(e, in[0]);
  case Kind::Store:
    store(e, in[0], in[1]);
    return {};
  case Kind::Zero:
    storeZero(e, in[0]);
    return {};
  case Kind::Snapshot:
    return in[0].is(Operand::Kind::Place) ? hold(e, in[0], node.name) : in[0];
  case Kind::Hold:
    return hold(e, in[0], node.name);
  case Kind::Element:
    return elementOf(e, in[0], in[1].list);
  case Kind::TileElement:
    return readTile(e, node, in);

  case Kind::Transposed:
    return node.type->isTile() ? transposeTile(node, in[0]) : emitTensorOperation(e, node, in);
  case Kind::Size:
  case Kind::Fix:
  case Kind::Narrow:
  case Kind::Position:
  case Kind::LoadOr:
    return emitTensorOperation(e, node, in);

  case Kind::Id:
    return emitId(e, node, in[0]);
  case Kind::Synchronize:
    emitSynchronize(e, node);
    return {};
  case Kind::Atomic:
    return emitAtomic(e, node, in);
  case Kind::Reduce:
  case Kind::Vote:
  case Kind::Exchange:
    return emitCollective(e, node, in);
  case Kind::Tile:
    emitTileOperation(e, node, in);
    return {};

  case Kind::Call:
    return emitCall(e, *node.callee, in);
  case Kind::Print:
  case Kind::Fail:
    emitReport(e, node, in);
    return {};
  case Kind::Assert:
    emitAssert(e, node, in[0]);
    return {};
  case Kind::Diagnose:
    e.reporter.report(*node.diagnostic);
    return {};

  case Kind::Constant:
  case Kind::Input:
  case Kind::Logical:
  case Kind::If:
  case Kind::IfConstant:
    break;
  }
  llvm_unreachable("this node is not lowered on its own");
}

/// Whether it makes a vector of three lanes, each from the same lane of its operands.
static bool isLanewiseOnTriples(const Node &node) {
  using enum Node::Kind;
  return node.type && node.type->isTriple() &&
         llvm::is_contained({Convert, Saturate, RawConvert, Bitcast, Unary, Binary, Select,
                             Lanewise, Intrinsic, RawIntrinsic},
                            node.kind);
}

static Operand lowerEachLane(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  Node scalar = node;
  scalar.type = node.type->element;
  std::vector<Operand> lanes;
  for (unsigned lane = 0; lane < node.type->count; ++lane) {
    bool isSplat = lane > 0 && in.size() == 1 && in[0].type->isScalar();
    lanes.push_back(isSplat
                        ? lanes.front()
                        : lower(e, scalar, llvm::map_to_vector<3>(in, [&](const Operand &operand) {
                                  return laneOf(e, operand, lane);
                                })));
  }
  return fromLanes(e, node.type, std::move(lanes));
}

/// Whether it only moves values about, and so needs no location and costs no step.
static bool isFree(const Node &node) {
  using enum Node::Kind;
  return llvm::is_contained({Variable, Name, Length}, node.kind) ||
         (node.kind == Load && node.operands[0]->kind == Variable);
}

Operand emit(Emitter &e, const Node &node) {
  if (!isFree(node)) {
    e.moveTo(node.range);
    e.step();
  }
  Operand result;
  if (node.kind == Node::Kind::Logical) {
    auto nested = e.budget.nest(e.here);
    result = emitShortCircuit(e, node.op, e[node.operands[0]], [&] {
      emit(e, node.code);
      return e[node.operands[1]];
    });
  } else if (node.kind == Node::Kind::If) {
    emitIfExpression(e, node);
  } else if (node.kind == Node::Kind::IfConstant) {
    bool areConstants = llvm::all_of(node.operands.drop_front(2),
                                     [&](const Node *value) { return e[value].isConstant(); });
    emit(e, areConstants ? node.code : node.otherwise);
    result = e[node.operands[areConstants ? 0 : 1]];
  } else {
    Operands in;
    for (const Node *operand : node.operands)
      in.push_back(operand ? e[operand] : Operand());
    result = isLanewiseOnTriples(node) ? lowerEachLane(e, node, in) : lower(e, node, in);
  }
  // In a function that a constant calls, loops and memory need every value.
  if (e.routine.isConstant && e.frame->instance)
    requireKnown(e, result);
  e.bind(node, result);
  return result;
}

void emit(Emitter &e, Code code) {
  for (const Node *node : code)
    emit(e, *node);
}

} // namespace kernelc::irgen
