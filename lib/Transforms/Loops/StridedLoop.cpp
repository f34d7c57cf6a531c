#include "StridedLoop.h"

#include "Groups/Groups.h"
#include "kernelc/IR/Loops.h"

using namespace mlir;

namespace kernelc {

static std::optional<Agreement> partyOf(Value rank, uint32_t size,
                                        const std::array<uint32_t, 3> &group) {
  auto mask = rank.getDefiningOp<arith::AndIOp>();
  auto id = (mask ? mask.getLhs() : rank).getDefiningOp<kc::IdOp>();
  bool isX = id && id.getKind() == kc::IdKind::local_id && id.getDim() == 0;
  if (mask ? isX && constantOf(mask.getRhs()) == kSubgroupSize - 1 && group[0] % kSubgroupSize == 0
           : id && id.getKind() == kc::IdKind::lane_id)
    return size == kSubgroupSize ? std::optional(Agreement::Subgroup) : std::nullopt;
  if (mask || !isX || size != group[0])
    return std::nullopt;
  return size == kSubgroupSize && group[1] * group[2] > 1 ? Agreement::Subgroup : Agreement::Group;
}

static bool matchRange(StridedLoop &strided, const std::array<uint32_t, 3> &group) {
  Value trips = strided.loop.getUpperBound();
  arith::CmpIOp test;
  if (auto choice = trips.getDefiningOp<arith::SelectOp>()) {
    test = choice.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::ult ||
        constantOf(choice.getFalseValue()) != 0)
      return false;
    trips = choice.getTrueValue();
  }
  auto sum = trips.getDefiningOp<arith::AddIOp>();
  auto quotient =
      sum && constantOf(sum.getRhs()) == 1 ? sum.getLhs().getDefiningOp<kc::MathOp>() : nullptr;
  std::optional<uint64_t> by = quotient ? constantOf(quotient.getInputs().back()) : std::nullopt;
  if (!by ||
      !((quotient.getKind() == kc::MathKind::div_u && *by == strided.size) ||
        (quotient.getKind() == kc::MathKind::shr_u && *by < 32 && 1U << *by == strided.size)))
    return false;

  strided.count = LinearForm::of(quotient.getInputs().front());
  strided.count.constant += 1;
  for (auto [term, factor] : strided.count.terms)
    if (std::optional<Agreement> party = partyOf(term, strided.size, group); party && factor == -1)
      std::tie(strided.rank, strided.party) = std::pair(term, *party);
  if (!strided.rank)
    return false;
  strided.count.take(strided.rank);
  if (!test)
    return strided.count.terms.empty() && strided.count.constant >= strided.size;

  strided.origin = LinearForm::of(test.getLhs());
  LinearForm difference = LinearForm::of(test.getRhs());
  bool startsAtRank = strided.origin.take(strided.rank) == 1;
  for (auto [term, factor] : strided.origin.terms)
    difference.add(term, -factor);
  return startsAtRank && difference.hasSameTerms(strided.count) &&
         difference.constant - strided.origin.constant == strided.count.constant;
}

std::optional<StridedLoop> matchStridedLoop(scf::ForOp loop, const std::array<uint32_t, 3> &group) {
  StridedLoop strided{loop};
  Value turn = loop.getInductionVar();
  if (constantOf(loop.getLowerBound()) != 0 || !turn.hasOneUse() || isGroupLoop(loop))
    return std::nullopt;
  strided.offset = dyn_cast<arith::MulIOp>(*turn.user_begin());
  strided.size = strided.offset ? constantOf(strided.offset.getRhs()).value_or(0) : 0;
  if (strided.size <= 1 || !matchRange(strided, group))
    return std::nullopt;
  for (Operation *user : strided.offset->getUsers()) {
    if (!isa<arith::AddIOp>(user))
      return std::nullopt;
    LinearForm rest = LinearForm::of(user->getResult(0));
    if (rest.take(strided.rank) != 1 || rest.take(turn) != strided.size)
      return std::nullopt;
    strided.positions.emplace_back(user, rest);
  }
  return strided;
}

llvm::SetVector<Value> inputsOf(const StridedLoop &strided) {
  scf::ForOp loop = strided.loop;
  llvm::SetVector<Value> inputs;
  auto add = [&](auto &&values) {
    for (Value value : values)
      if (loop.isDefinedOutsideOfLoop(value))
        inputs.insert(value);
  };
  add(strided.origin.terms.keys());
  add(strided.count.terms.keys());
  for (const LinearForm &rest : llvm::make_second_range(strided.positions))
    add(rest.terms.keys());
  loop.getBody()->walk([&](Operation *op) {
    if (!llvm::is_contained(llvm::make_first_range(strided.positions), op))
      add(op->getOperands());
  });
  return inputs;
}

bool isOnlyReduced(const StridedLoop &strided, OpResult result) {
  scf::ForOp loop = strided.loop;
  Value before = loop.getRegionIterArg(result.getResultNumber());
  Value after = loop.getYieldedValues()[result.getResultNumber()];
  auto reduction = result.hasOneUse() ? dyn_cast<kc::CollectiveOp>(*result.user_begin()) : nullptr;
  if (!reduction || !before.hasOneUse() || !after.hasOneUse() ||
      *before.user_begin() != after.getDefiningOp() ||
      (reduction.getScope() == kc::Scope::subgroup && strided.size != kSubgroupSize))
    return false;
  using Kind = kc::CollectiveKind;
  auto step = after.getDefiningOp<kc::MathOp>();
  if (!step)
    return after.getDefiningOp<arith::AddIOp>() && reduction.getKind() == Kind::sum;
  using enum kc::MathKind;
  if (step.getKind() == add)
    return reduction.getKind() == Kind::sum && step.getMode() == kc::Mode::fast &&
           reduction.getMode() == kc::Mode::fast;
  static constexpr std::pair<kc::MathKind, Kind> kExtremes[] = {
      {min, Kind::min},     {max, Kind::max},     {min_s, Kind::min_s},
      {max_s, Kind::max_s}, {min_u, Kind::min_u}, {max_u, Kind::max_u}};
  return llvm::is_contained(kExtremes, std::pair(step.getKind(), reduction.getKind()));
}

} // namespace kernelc
