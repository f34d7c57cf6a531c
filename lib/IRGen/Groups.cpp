#include "Groups.h"

#include "Memory.h"
#include "kernelc/IR/Properties.h"

namespace kernelc::irgen {

using Id = BuiltinId;
using kc::AtomicKind;
using kc::CollectiveKind;

template <typename Row, size_t Count>
static const Row &rowOf(const Row (&rows)[Count], Id id) {
  const Row *row = llvm::find_if(rows, [&](const Row &next) { return std::get<0>(next) == id; });
  assert(row != std::end(rows));
  return *row;
}

Operand emitId(Emitter &e, const Node &node, const Operand &dimension) {
  using enum kc::IdKind;
  static constexpr std::pair<Id, kc::IdKind> kRows[] = {
      {Id::GlobalId, global_id},    {Id::GlobalSize, global_size}, {Id::LocalId, local_id},
      {Id::GroupId, group_id},      {Id::GroupCount, group_count}, {Id::LaneId, lane_id},
      {Id::SubgroupId, subgroup_id}};
  return e.number(node.type, e.builder.id(rowOf(kRows, node.builtin).second,
                                          unsigned(dimension.integer().value_or(0))));
}

void emitSynchronize(Emitter &e, const Node &node) {
  if (node.builtin == Id::Barrier)
    e.builder.make<kc::BarrierOp>();
  else
    e.builder.make<kc::FenceOp>();
}

static AtomicKind atomicKindOf(Id id, Type type) {
  using K = AtomicKind;
  if (id == Id::AtomicAdd)
    return type->isFloat() ? K::addf : K::add;
  if (id == Id::AtomicMin)
    return type->isFloat() ? K::min : type->isSigned() ? K::min_s : K::min_u;
  if (id == Id::AtomicMax)
    return type->isFloat() ? K::max : type->isSigned() ? K::max_s : K::max_u;
  static constexpr std::pair<Id, K> kRows[] = {
      {Id::AtomicLoad, K::load}, {Id::AtomicStore, K::store}, {Id::AtomicExchange, K::exchange},
      {Id::AtomicCas, K::cas},   {Id::AtomicSub, K::sub},     {Id::AtomicAnd, K::bit_and},
      {Id::AtomicOr, K::bit_or}, {Id::AtomicXor, K::bit_xor}};
  return rowOf(kRows, id).second;
}

Operand emitAtomic(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  const Operand &target = in.front();
  if (target.place->address.space() == kc::Space::local)
    e.reporter.report({node.range, "an atomic needs an element of a '[]mut' buffer or of shared "
                                   "memory, but this view is of a local array"});
  AtomicKind kind = atomicKindOf(node.builtin, target.type);
  Values inputs =
      llvm::map_to_vector<4>(in.drop_front(), [&](const Operand &value) { return e.ssa(value); });
  Value old = e.builder.atomic(kind, e.irType(target.type), inputs, target.place->address);
  if (kc::infoOf(kind).onFloats())
    old.getDefiningOp<kc::AtomicOp>().setMode(e.frame->mode);
  return node.type ? e.number(node.type, old) : Operand();
}

/// Applies `exchange` to each scalar of a scalar, a vector or an aggregate.
static Operand forEachScalar(Emitter &e, const Operand &operand,
                             llvm::function_ref<Value(Type, Value)> exchange) {
  Type type = operand.type;
  if (!type->fitsRegister()) {
    std::vector<Operand> parts;
    for (const Operand &part : explode(e, operand).list->parts)
      parts.push_back(forEachScalar(e, part, exchange));
    return e.list(type, std::move(parts));
  }
  e.step(type->count);
  Value whole = e.ssa(operand);
  Values lanes;
  for (unsigned lane = 0; lane < type->count; ++lane)
    lanes.push_back(exchange(e.types.number(type->scalar), e.builder.extract(whole, lane)));
  return e.number(type, e.builder.build(lanes));
}

CollectiveKind kindForType(CollectiveKind kind, Type type) {
  using K = CollectiveKind;
  if (kind == K::min && !type->isFloat())
    return type->isSigned() ? K::min_s : K::min_u;
  if (kind == K::max && !type->isFloat())
    return type->isSigned() ? K::max_s : K::max_u;
  return kind;
}

static std::pair<kc::Scope, CollectiveKind> collectiveOf(const Node &node) {
  using enum kc::Scope;
  using K = CollectiveKind;
  static constexpr std::tuple<Id, kc::Scope, K> kRows[] = {
      {Id::GroupSum, group, K::sum},
      {Id::GroupMin, group, K::min},
      {Id::GroupMax, group, K::max},
      {Id::GroupScan, group, K::scan},
      {Id::GroupAny, group, K::any},
      {Id::GroupAll, group, K::all},
      {Id::GroupBroadcast, group, K::broadcast},
      {Id::SubgroupSum, subgroup, K::sum},
      {Id::SubgroupMin, subgroup, K::min},
      {Id::SubgroupMax, subgroup, K::max},
      {Id::SubgroupScan, subgroup, K::scan},
      {Id::SubgroupBallot, subgroup, K::ballot},
      {Id::SubgroupShuffle, subgroup, K::shuffle},
      {Id::SubgroupShuffleXor, subgroup, K::shuffle_xor},
      {Id::SubgroupShuffleUp, subgroup, K::shuffle_up},
      {Id::SubgroupShuffleDown, subgroup, K::shuffle_down}};
  auto [id, scope, kind] = rowOf(kRows, node.builtin);
  return {scope, kindForType(kind, node.type)};
}

Operand emitCollective(Emitter &e, const Node &node, ArrayRef<Operand> in) {
  Builder &b = e.builder;
  auto [scope, kind] = collectiveOf(node);
  if (node.kind == Node::Kind::Vote)
    return e.number(node.type, b.make<kc::CollectiveOp>(e.irType(node.type), scope, kind,
                                                        e.ssa(in[0]), Value()));
  if (node.kind == Node::Kind::Reduce)
    return forEachScalar(e, in[0], [&](Type type, Value value) -> Value {
      return b.make<kc::CollectiveOp>(value.getType(), scope, kind, value, Value(),
                                      type->isFloat() ? e.frame->mode : kc::Mode::precise);
    });

  Value lane = e.ssa(in[1]);
  return forEachScalar(e, in[0], [&](Type type, Value value) {
    // What is narrower than a word travels as one, with its bits.
    mlir::Type bits = bitsType(value.getType());
    bool isSmall = type->laneBits() < 32;
    Value sent = isSmall ? b.resize(b.bitcast(value, bits), b.getI32Type()) : value;
    Value received = b.make<kc::CollectiveOp>(sent.getType(), scope, kind, sent, lane);
    if (type->isBool())
      return b.ne(received, b.i32(0));
    return isSmall ? b.bitcast(b.resize(received, bits), value.getType()) : received;
  });
}

} // namespace kernelc::irgen
