#include "Nodes.h"

#include "Functions.h"
#include "Groups.h"
#include "Memory.h"
#include "Numbers.h"
#include "Tensors.h"
#include "Tiles.h"
#include "kernelc/IR/MathKinds.h"

namespace kernelc::irgen {

namespace scf = mlir::scf;

/// Whether running `block` when its result is not needed costs less than a branch.
static bool isWorthSpeculating(mlir::Block &block) {
  constexpr unsigned kMaxOperations = 8;
  unsigned count = 0;
  for (mlir::Operation &op : block) {
    if (llvm::isa<mlir::arith::ConstantOp>(op))
      continue;
    if (++count > kMaxOperations || op.getNumRegions() != 0 || !mlir::isPure(&op))
      return false;
    auto math = llvm::dyn_cast<kc::MathOp>(op);
    if (!math)
      continue;
    const kc::MathInfo &info = kc::infoOf(math.getKind());
    if (info.isExpensive || (math.getRaw() && info.mayTrap))
      return false;
  }
  return true;
}

Operand emitShortCircuit(Emitter &e, Operator op, const Operand &left,
                         llvm::function_ref<Operand()> right) {
  bool isAnd = op == Operator::LogicalAnd;
  if (std::optional<bool> known = left.truth())
    return *known == isAnd ? right() : left;

  Builder &b = e.builder;
  mlir::Location location = b.loc;
  auto branch =
      b.make<scf::IfOp>(b.getI1Type(), left.value, /*addThenBlock=*/true, /*addElseBlock=*/true);
  mlir::Block *undecided = isAnd ? branch.thenBlock() : branch.elseBlock();
  Value second;
  {
    mlir::OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(undecided);
    second = e.ssa(right());
    b.loc = location;
    if (!isWorthSpeculating(*undecided)) {
      b.make<scf::YieldOp>(second);
      b.setInsertionPointToEnd(isAnd ? branch.elseBlock() : branch.thenBlock());
      b.make<scf::YieldOp>(b.boolean(!isAnd));
      return e.number(left.type, branch.getResult(0));
    }
  }
  branch->getBlock()->getOperations().splice(branch->getIterator(), undecided->getOperations());
  branch.erase();
  return e.number(left.type, isAnd ? b.bitAnd(left.value, second) : b.bitOr(left.value, second));
}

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

static Operand emitVariable(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  switch (node.kind) {
  case Node::Kind::Variable:
    giveName(in[0], node.name);
    return {.kind = Operand::Kind::Variable, .variable = e.variables.declare(in[0], node.name)};
  case Node::Kind::Get:
    return e.variables[in[0].variable];
  case Node::Kind::Set:
    giveName(in[1], e.variables.nameOf(in[0].variable));
    e.variables.set(in[0].variable, in[1]);
    return {};
  default:
    giveName(in[0], node.name);
    return {};
  }
}

/// A node whose operands have all run, and are `in`.
static Operand lower(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  using Kind = Node::Kind;
  switch (node.kind) {
  case Kind::Aggregate:
    return e.list(node.type, in.vec());
  case Kind::Variable:
  case Kind::Get:
  case Kind::Set:
  case Kind::Name:
    return emitVariable(e, node, in);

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
  case Kind::InsertLane:
    return insertLane(e, in[0], in[1], in[2]);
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

  case Kind::Size:
  case Kind::Fix:
  case Kind::Narrow:
  case Kind::Transposed:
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
    if (in[0].truth() != true)
      e.builder.ifThen(negation(e, e.ssa(in[0])), [&] { emit(e, node.code); });
    return {};
  case Kind::Diagnose:
    e.reporter.report(*node.diagnostic);
    return {};

  case Kind::Constant:
  case Kind::Input:
  case Kind::Logical:
  case Kind::IfConstant:
    break;
  }
  llvm_unreachable("this node is not lowered on its own");
}

/// Whether it only moves values about, and so needs no location and costs no step.
static bool isFree(const Node &node) {
  using Kind = Node::Kind;
  return llvm::is_contained({Kind::Variable, Kind::Get, Kind::Name, Kind::Length}, node.kind);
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
  } else if (node.kind == Node::Kind::IfConstant) {
    bool areConstants = llvm::all_of(node.operands.drop_front(2),
                                     [&](const Node *value) { return e[value].isConstant(); });
    emit(e, areConstants ? node.code : node.otherwise);
    result = e[node.operands[areConstants ? 0 : 1]];
  } else {
    Operands in;
    for (const Node *operand : node.operands)
      in.push_back(operand ? e[operand] : Operand());
    result = lower(e, node, in);
  }
  e.bind(node, result);
  return result;
}

void emit(Emitter &e, Code code) {
  for (const Node *node : code)
    emit(e, *node);
}

} // namespace kernelc::irgen
