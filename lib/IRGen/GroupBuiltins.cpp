// The built-ins that involve other work-items: positions, atomics, barriers and collectives.

#include "Builtins.h"
#include "kernelc/IR/Properties.h"

namespace kernelc::frontend {
namespace {

using Kind = Operand::Kind;
using kc::AtomicKind;
using kc::CollectiveKind;
using kc::IdKind;

constexpr unsigned kSubgroupSize = 32;

void requireSubgroups(Generator &g, const BuiltinCall &call) {
  g.requireGroup(call.position, call.user());
  if (g.routine.groupSize % kSubgroupSize != 0)
    g.fail(call.position, call.user() + " needs a group size that is a multiple of 32, not " +
                              Twine(g.routine.groupSize));
}

Operand emitId(Generator &g, const BuiltinCall &call) {
  auto kind = call.variant<IdKind>();
  if (kind == IdKind::global_id || kind == IdKind::global_size)
    g.requireKernel(call.position, call.user());
  else if (call.arguments.empty())
    requireSubgroups(g, call);
  else
    g.requireGroup(call.position, call.user());
  unsigned dimension = call.arguments.empty() ? 0 : g.requireInteger(call[0], "a dimension", 0, 2);
  return g.number(g.types.u32(), g.builder.id(kind, dimension));
}

Operand emitBarrier(Generator &g, const BuiltinCall &call) {
  g.requireGroup(call.position, call.user());
  g.builder.make<kc::BarrierOp>();
  return {};
}

Operand emitFence(Generator &g, const BuiltinCall &call) {
  g.requireKernel(call.position, call.user());
  g.builder.make<kc::FenceOp>();
  return {};
}

/// The operation on `type`, given the one on signed integers; or nothing if there is none.
std::optional<AtomicKind> atomicKindFor(AtomicKind kind, Type type) {
  if (!type->isScalar() || type->isBool())
    return std::nullopt;
  if (kind == AtomicKind::add || kind == AtomicKind::sub) {
    if (type->laneBits() < (type->isFloat() ? 16 : 8))
      return std::nullopt;
    return type->isFloat() ? AtomicKind::addf : type->isNarrow() ? AtomicKind::add : kind;
  }
  if (type->isNarrow() || (type->isFloat() && kc::infoOf(kind).isBitwise))
    return std::nullopt;
  if (kind == AtomicKind::min_s)
    return type->isFloat() ? AtomicKind::min : type->isSigned() ? kind : AtomicKind::min_u;
  if (kind == AtomicKind::max_s)
    return type->isFloat() ? AtomicKind::max : type->isSigned() ? kind : AtomicKind::max_u;
  return kind;
}

Operand emitAtomic(Generator &g, const BuiltinCall &call) {
  g.requireKernel(call.position, call.user());
  const Operand &target = call[0];
  bool isReachable = target.is(Kind::Place) && target.place->isWritable &&
                     target.place->address.space() != kc::Space::local;
  if (!isReachable)
    g.fail(target.position,
           call.user() + " needs an element of a '[]mut' buffer or of shared memory, as in 'h[i]'");
  Type type = target.type;
  auto written = call.variant<AtomicKind>();
  std::optional<AtomicKind> kind = atomicKindFor(written, type);
  if (!kind)
    g.fail(target.position, call.user() + " does not apply to " + quoted(type));

  Values inputs;
  for (const Operand &argument : call.arguments.drop_front()) {
    Operand value = g.coerce(argument, type, call.user());
    if (written == AtomicKind::sub && *kind != AtomicKind::sub)
      value = g.convert(g.emitUnary(Operator::Negate, value), type);
    inputs.push_back(g.ssa(value));
  }
  Value old = g.builder.atomic(*kind, type->ir, inputs, target.place->address);
  if (kc::infoOf(*kind).onFloats())
    old.getDefiningOp<kc::AtomicOp>().setMode(g.frame->mode);
  return *kind == AtomicKind::store ? Operand() : g.number(type, old);
}

/// Applies `exchange` to each scalar of a scalar, a vector or an aggregate.
Operand forEachScalar(Generator &g, const Operand &operand,
                      llvm::function_ref<Value(Type, Value)> exchange) {
  Type type = operand.type;
  if (type->isAggregate()) {
    std::vector<Operand> parts;
    for (const Operand &part : g.explode(operand).list->parts)
      parts.push_back(forEachScalar(g, part, exchange));
    return g.list(type, std::move(parts));
  }
  g.step(type->count);
  Value whole = g.ssa(operand);
  Values lanes;
  for (unsigned lane = 0; lane < type->count; ++lane)
    lanes.push_back(exchange(g.types.number(type->scalar), g.builder.extract(whole, lane)));
  return g.number(type, g.builder.build(lanes));
}

kc::Scope enterCollective(Generator &g, const BuiltinCall &call) {
  if (call.name.starts_with("subgroup")) {
    requireSubgroups(g, call);
    return kc::Scope::subgroup;
  }
  g.requireGroup(call.position, call.user());
  if (g.routine.groupSize > kSubgroupSize * kSubgroupSize)
    g.fail(call.position, call.user() + " needs a group within the limit of 1024 work-items, not " +
                              Twine(g.routine.groupSize));
  return kc::Scope::group;
}

Operand emitReduction(Generator &g, const BuiltinCall &call) {
  kc::Scope scope = enterCollective(g, call);
  Operand operand = g.settleNumber(call[0], call.user());
  if (operand.type->isBool())
    g.fail(operand.position, call.user() + " needs integers or floats, not " + operand.describe());
  Type lane = g.types.compute(g.types.number(operand.type->scalar));
  auto kind = call.variant<CollectiveKind>();
  if (kind == CollectiveKind::min && !lane->isFloat())
    kind = lane->isSigned() ? CollectiveKind::min_s : CollectiveKind::min_u;
  if (kind == CollectiveKind::max && !lane->isFloat())
    kind = lane->isSigned() ? CollectiveKind::max_s : CollectiveKind::max_u;
  kc::Mode mode = lane->isFloat() ? g.frame->mode : kc::Mode::precise;
  return forEachScalar(g, g.convert(operand, g.types.withLane(operand.type, lane->scalar)),
                       [&](Type, Value value) -> Value {
                         return g.builder.make<kc::CollectiveOp>(lane->ir, scope, kind, value,
                                                                 Value(), mode);
                       });
}

Operand emitVote(Generator &g, const BuiltinCall &call) {
  kc::Scope scope = enterCollective(g, call);
  auto kind = call.variant<CollectiveKind>();
  Value vote = g.ssa(g.coerce(call[0], g.types.boolean(), call.user()));
  Type type = kind == CollectiveKind::ballot ? g.types.u32() : g.types.boolean();
  return g.number(type, g.builder.make<kc::CollectiveOp>(type->ir, scope, kind, vote, Value()));
}

/// An integer as a `u32`. One that is no `u32` becomes one that is outside any group.
Value laneNumber(Generator &g, const Operand &operand) {
  Operand lane = g.settleInteger(operand, "a lane");
  if (lane.type->laneBits() == 32)
    return g.ssa(lane);
  return g.ssa(
      g.convert(g.convert(lane, g.types.number(Scalar::U64)), g.types.u32(), /*saturates=*/true));
}

Operand emitExchange(Generator &g, const BuiltinCall &call) {
  kc::Scope scope = enterCollective(g, call);
  Operand operand = g.settle(call[0]);
  if (operand.is(Kind::View))
    g.fail(operand.position, call.user() + " needs a value, not " + operand.describe());
  Value lane = laneNumber(g, call[1]);
  Builder &b = g.builder;
  return forEachScalar(g, operand, [&](Type type, Value value) {
    // What is narrower than a word travels as one, with its bits.
    mlir::Type bits = bitsType(type->ir);
    bool isSmall = type->laneBits() < 32;
    Value sent = isSmall ? b.resize(b.bitcast(value, bits), b.getI32Type()) : value;
    Value received =
        b.make<kc::CollectiveOp>(sent.getType(), scope, call.variant<CollectiveKind>(), sent, lane);
    if (type->isBool())
      return b.ne(received, b.i32(0));
    return isSmall ? b.bitcast(b.resize(received, bits), type->ir) : received;
  });
}

Builtin atomic(StringRef name, unsigned arguments, AtomicKind kind) {
  return {name, emitAtomic, arguments, kind, 0, Builtin::Passing::PlaceFirst};
}

} // namespace

ArrayRef<Builtin> groupBuiltins() {
  static const Builtin table[] = {
      {"global_id", emitId, 1, IdKind::global_id},
      {"global_size", emitId, 1, IdKind::global_size},
      {"local_id", emitId, 1, IdKind::local_id},
      {"group_id", emitId, 1, IdKind::group_id},
      {"group_count", emitId, 1, IdKind::group_count},
      {"lane_id", emitId, 0, IdKind::lane_id},
      {"subgroup_id", emitId, 0, IdKind::subgroup_id},
      {"barrier", emitBarrier, 0},
      {"fence", emitFence, 0},
      atomic("atomic_load", 1, AtomicKind::load),
      atomic("atomic_store", 2, AtomicKind::store),
      atomic("atomic_exchange", 2, AtomicKind::exchange),
      atomic("atomic_cas", 3, AtomicKind::cas),
      atomic("atomic_add", 2, AtomicKind::add),
      atomic("atomic_sub", 2, AtomicKind::sub),
      atomic("atomic_min", 2, AtomicKind::min_s),
      atomic("atomic_max", 2, AtomicKind::max_s),
      atomic("atomic_and", 2, AtomicKind::bit_and),
      atomic("atomic_or", 2, AtomicKind::bit_or),
      atomic("atomic_xor", 2, AtomicKind::bit_xor),
      {"group_sum", emitReduction, 1, CollectiveKind::sum},
      {"group_min", emitReduction, 1, CollectiveKind::min},
      {"group_max", emitReduction, 1, CollectiveKind::max},
      {"group_scan", emitReduction, 1, CollectiveKind::scan},
      {"group_any", emitVote, 1, CollectiveKind::any},
      {"group_all", emitVote, 1, CollectiveKind::all},
      {"group_broadcast", emitExchange, 2, CollectiveKind::broadcast},
      {"subgroup_sum", emitReduction, 1, CollectiveKind::sum},
      {"subgroup_min", emitReduction, 1, CollectiveKind::min},
      {"subgroup_max", emitReduction, 1, CollectiveKind::max},
      {"subgroup_scan", emitReduction, 1, CollectiveKind::scan},
      {"subgroup_ballot", emitVote, 1, CollectiveKind::ballot},
      {"subgroup_shuffle", emitExchange, 2, CollectiveKind::shuffle},
      {"subgroup_shuffle_xor", emitExchange, 2, CollectiveKind::shuffle_xor},
      {"subgroup_shuffle_up", emitExchange, 2, CollectiveKind::shuffle_up},
      {"subgroup_shuffle_down", emitExchange, 2, CollectiveKind::shuffle_down},
  };
  return table;
}

} // namespace kernelc::frontend
