// The built-ins that involve other work-items: positions, atomics, barriers and collectives.

#include "Builtins.h"
#include "Constants.h"
#include "Conversions.h"
#include "Operators.h"

namespace kernelc::sema {
namespace {

using Id = BuiltinId;

constexpr unsigned kSubgroupSize = 32;

/// Who takes part in a built-in.
enum class Party : std::uint8_t { Kernel, Group, Collective, Subgroup };

void require(Context &c, const BuiltinCall &call, Party party) {
  if (party == Party::Kernel)
    return c.requireKernel(call.range, call.user());
  c.requireGroup(call.range, call.user());
  unsigned size = c.setting.groupSize;
  if (party == Party::Subgroup && size % kSubgroupSize != 0)
    c.fail(call.range,
           call.user() + " needs a group size that is a multiple of 32, not " + Twine(size));
  if (party == Party::Collective && size > kSubgroupSize * kSubgroupSize)
    c.fail(call.range,
           call.user() + " needs a group within the limit of 1024 work-items, not " + Twine(size));
}

template <Party Who>
Operand checkId(Context &c, const BuiltinCall &call) {
  require(c, call, Who);
  return addBuiltin(c, Node::Kind::Id, call.id, c.types.u32(),
                    call.arguments.empty()
                        ? c.nodes.constant(c.types.u32(), 0)
                        : requireConstantOnceInlined(c, call[0], "a dimension", 2));
}

template <Party Who>
Operand checkSynchronize(Context &c, const BuiltinCall &call) {
  require(c, call, Who);
  return addBuiltin(c, Node::Kind::Synchronize, call.id, nullptr, {});
}

Operand checkAtomic(Context &c, const BuiltinCall &call) {
  require(c, call, Party::Kernel);
  const Operand &target = call[0];
  if (!target.is(Operand::Kind::Place) || !target.isWritable || target.isLocal)
    c.fail(target.range,
           call.user() + " needs an element of a '[]mut' buffer or of shared memory, as in 'h[i]'");
  Type type = target.type;
  if (!hasAtomic(call.id, type))
    c.fail(target.range, call.user() + " does not apply to " + quoted(type));

  // Only whole words have a subtraction of their own.
  bool negates = call.id == Id::AtomicSub && (type->isFloat() || type->isNarrow());
  SmallVector<const Node *> operands{target.node};
  for (const Operand &argument : call.arguments.drop_front()) {
    Operand value = coerce(c, argument, type, call.user());
    operands.push_back(
        (negates ? convert(c, applyUnary(c, Operator::Negate, value), type) : value).node);
  }
  return addBuiltin(c, Node::Kind::Atomic, negates ? Id::AtomicAdd : call.id,
                    call.id == Id::AtomicStore ? nullptr : type, operands);
}

template <Party Who>
Operand checkReduction(Context &c, const BuiltinCall &call) {
  require(c, call, Who);
  Operand operand = settleNumber(c, call[0], call.user());
  if (operand.type->isBool())
    c.fail(operand.range, call.user() + " needs integers or floats, not " + operand.describe());
  Type lane = c.types.compute(c.types.number(operand.type->scalar));
  Type type = c.types.withLane(operand.type, lane->scalar);
  return addBuiltin(c, Node::Kind::Reduce, call.id, type, convert(c, operand, type).node);
}

/// The greatest value, and then the least of the indices that came with it.
Operand checkArgMax(Context &c, const BuiltinCall &call) {
  require(c, call, Party::Collective);
  Operand value = settleNumber(c, call[0], call.user());
  if (!value.type->isScalar() || value.type->isBool())
    c.fail(value.range, call.user() + " needs an integer or a float, not " + value.describe());
  value = convert(c, value, c.types.compute(value.type));
  Operand index = settleInteger(c, call[1], "an index");
  Operand best = addBuiltin(c, Node::Kind::Reduce, Id::GroupMax, value.type, value.node);
  Operand isBest = applyBinary(c, Operator::Eq, value, best);
  if (value.type->isFloat())
    isBest = applyBinary(c, Operator::Or, isBest,
                         addBuiltin(c, Node::Kind::Lanewise, Id::IsNaN, isBest.type, best.node));
  Operand highest =
      c.constant(index.type, llvm::maskTrailingOnes<std::uint64_t>(
                                 index.type->laneBits() - (index.type->isSigned() ? 1 : 0)));
  Operand at = addBuiltin(c, Node::Kind::Reduce, Id::GroupMin, index.type,
                          applySelect(c, isBest, index, highest).node);
  return c.add({Node::Kind::Aggregate, c.types.tuple({best.type, at.type}), {best.node, at.node}});
}

template <Party Who>
Operand checkVote(Context &c, const BuiltinCall &call) {
  require(c, call, Who);
  return addBuiltin(c, Node::Kind::Vote, call.id,
                    call.id == Id::SubgroupBallot ? c.types.u32() : c.types.boolean(),
                    coerce(c, call[0], c.types.boolean(), call.user()).node);
}

template <Party Who>
Operand checkExchange(Context &c, const BuiltinCall &call) {
  require(c, call, Who);
  Operand operand = settle(c, call[0]);
  if (operand.isView())
    c.fail(operand.range, call.user() + " needs a value, not " + operand.describe());
  // An integer that is no `u32` becomes one that is outside any group.
  Operand lane = settleInteger(c, call[1], "a lane");
  if (lane.type->laneBits() != 32)
    lane = convert(c, convert(c, lane, c.types.number(Scalar::U64)), c.types.u32(),
                   /*saturates=*/true);
  return addBuiltin(c, Node::Kind::Exchange, call.id, operand.type, {operand.node, lane.node});
}

} // namespace

bool hasAtomic(Id id, Type type) {
  if (!type->isScalar() || type->isBool())
    return false;
  if (id == Id::AtomicAdd || id == Id::AtomicSub)
    return type->laneBits() >= (type->isFloat() ? 16 : 8);
  bool isBitwise = id == Id::AtomicAnd || id == Id::AtomicOr || id == Id::AtomicXor;
  return !type->isNarrow() && !(type->isFloat() && isBitwise);
}

ArrayRef<Builtin> groupBuiltins() {
  using enum Party;
  constexpr auto kPlace = Builtin::Passing::PlaceFirst;
  static constexpr Builtin table[] = {
      {"global_id", Id::GlobalId, checkId<Kernel>, 1},
      {"global_size", Id::GlobalSize, checkId<Kernel>, 1},
      {"local_id", Id::LocalId, checkId<Group>, 1},
      {"group_id", Id::GroupId, checkId<Group>, 1},
      {"group_count", Id::GroupCount, checkId<Group>, 1},
      {"lane_id", Id::LaneId, checkId<Subgroup>, 0},
      {"subgroup_id", Id::SubgroupId, checkId<Subgroup>, 0},
      {"barrier", Id::Barrier, checkSynchronize<Group>, 0},
      {"fence", Id::Fence, checkSynchronize<Kernel>, 0},
      {"atomic_load", Id::AtomicLoad, checkAtomic, 1, 0, kPlace},
      {"atomic_store", Id::AtomicStore, checkAtomic, 2, 0, kPlace},
      {"atomic_exchange", Id::AtomicExchange, checkAtomic, 2, 0, kPlace},
      {"atomic_cas", Id::AtomicCas, checkAtomic, 3, 0, kPlace},
      {"atomic_add", Id::AtomicAdd, checkAtomic, 2, 0, kPlace},
      {"atomic_sub", Id::AtomicSub, checkAtomic, 2, 0, kPlace},
      {"atomic_min", Id::AtomicMin, checkAtomic, 2, 0, kPlace},
      {"atomic_max", Id::AtomicMax, checkAtomic, 2, 0, kPlace},
      {"atomic_and", Id::AtomicAnd, checkAtomic, 2, 0, kPlace},
      {"atomic_or", Id::AtomicOr, checkAtomic, 2, 0, kPlace},
      {"atomic_xor", Id::AtomicXor, checkAtomic, 2, 0, kPlace},
      {"group_sum", Id::GroupSum, checkReduction<Collective>, 1},
      {"group_min", Id::GroupMin, checkReduction<Collective>, 1},
      {"group_max", Id::GroupMax, checkReduction<Collective>, 1},
      {"group_argmax", Id::GroupArgMax, checkArgMax, 2},
      {"group_scan", Id::GroupScan, checkReduction<Collective>, 1},
      {"group_any", Id::GroupAny, checkVote<Collective>, 1},
      {"group_all", Id::GroupAll, checkVote<Collective>, 1},
      {"group_broadcast", Id::GroupBroadcast, checkExchange<Collective>, 2},
      {"subgroup_sum", Id::SubgroupSum, checkReduction<Subgroup>, 1},
      {"subgroup_min", Id::SubgroupMin, checkReduction<Subgroup>, 1},
      {"subgroup_max", Id::SubgroupMax, checkReduction<Subgroup>, 1},
      {"subgroup_scan", Id::SubgroupScan, checkReduction<Subgroup>, 1},
      {"subgroup_ballot", Id::SubgroupBallot, checkVote<Subgroup>, 1},
      {"subgroup_shuffle", Id::SubgroupShuffle, checkExchange<Subgroup>, 2},
      {"subgroup_shuffle_xor", Id::SubgroupShuffleXor, checkExchange<Subgroup>, 2},
      {"subgroup_shuffle_up", Id::SubgroupShuffleUp, checkExchange<Subgroup>, 2},
      {"subgroup_shuffle_down", Id::SubgroupShuffleDown, checkExchange<Subgroup>, 2},
  };
  return table;
}

} // namespace kernelc::sema
