#include "kernelc/Analysis/ImpliedGrid.h"

#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Analysis/ValueFacts.h"

using namespace mlir;

namespace kernelc {

static bool isFirstId(Value value) {
  while (auto extension = value.getDefiningOp<arith::ExtUIOp>())
    value = extension.getIn();
  auto id = value.getDefiningOp<kc::IdOp>();
  return id && id.getKind() == kc::IdKind::global_id && id.getDim() == 0;
}

/// Whether the access is to element `global_id(0)`, or to a part of it.
static bool isAtOwnElement(kc::AccessOpInterface access, uint64_t elementBits, ValueFacts &facts) {
  LinearForm address = LinearForm::of(Address::of(access));
  bool hasId = false;
  auto end = uint64_t(address.constant) + bitWidth(access.getAccessType());
  for (auto [value, factor] : address.terms) {
    // An index into an array in the element is held there by its bounds check.
    auto isBoundToElement = [&](Operation *user) {
      auto check = dyn_cast<kc::InBoundsOp>(user);
      return check && facts.of(check.getLength()).max * factor <= elementBits;
    };
    if (isFirstId(value) && uint64_t(factor) == elementBits)
      hasId = true;
    else if (factor < 0 || (facts.of(value).max * factor >= elementBits &&
                            llvm::none_of(value.getUsers(), isBoundToElement)))
      return false;
  }
  return hasId && address.constant >= 0 && end <= elementBits;
}

/// Whether `length` reaches a comparison, or cuts a range short, other than in a bounds check.
static bool isTested(Value length) {
  llvm::SetVector<Value> derived;
  derived.insert(length);
  for (size_t next = 0; next < derived.size(); ++next)
    for (Operation *user : derived[next].getUsers()) {
      auto math = dyn_cast<kc::MathOp>(user);
      if (isa<arith::CmpIOp, kc::CallOp>(user) || isa<scf::SCFDialect>(user->getDialect()) ||
          (math && llvm::is_contained({kc::MathKind::min_u, kc::MathKind::min_s}, math.getKind())))
        return true;
      if (math || isa<arith::ArithDialect>(user->getDialect()))
        derived.insert_range(user->getResults());
    }
  return false;
}

static bool mentionsLength(const LaunchExpr &expression, int64_t parameter) {
  return (expression.op == "len" && expression.value == parameter) ||
         llvm::any_of(expression.operands,
                      [&](const LaunchExpr &inner) { return mentionsLength(inner, parameter); });
}

/// The parameter `n`, if `condition` having the value `truth` means that `global_id(0) < n`.
static std::optional<uint32_t> limitIn(Value condition, bool truth, unsigned depth = 0) {
  constexpr unsigned kMaxDepth = 6;
  Operation *op = condition.getDefiningOp();
  if (!op || depth == kMaxDepth)
    return std::nullopt;
  if (truth ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op)) {
    std::optional<uint32_t> first = limitIn(op->getOperand(0), truth, depth + 1);
    return first ? first : limitIn(op->getOperand(1), truth, depth + 1);
  }
  if (isa<arith::XOrIOp>(op) && constantOf(op->getOperand(1)) == 1)
    return limitIn(op->getOperand(0), !truth, depth + 1);
  // `a && b` is a branch if `b` reads memory.
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    unsigned index = cast<OpResult>(condition).getResultNumber();
    scf::YieldOp decided = truth ? branch.elseYield() : branch.thenYield();
    if (constantOf(decided.getOperand(index)) == uint64_t{!truth})
      return limitIn(branch.getCondition(), truth, depth + 1);
  }
  auto compare = dyn_cast<arith::CmpIOp>(op);
  if (!compare)
    return std::nullopt;
  using enum arith::CmpIPredicate;
  auto predicate = truth ? compare.getPredicate() : arith::invertPredicate(compare.getPredicate());
  bool isLess = predicate == ult || predicate == slt;
  if (!isLess && predicate != ugt && predicate != sgt)
    return std::nullopt;
  auto limit = dyn_cast<BlockArgument>(op->getOperand(isLess ? 1 : 0));
  if (!isFirstId(op->getOperand(isLess ? 0 : 1)) || !limit ||
      !isa<kc::KernelOp>(limit.getOwner()->getParentOp()))
    return std::nullopt;
  return limit.getArgNumber();
}

static std::optional<uint32_t> limitAround(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto branch = dyn_cast_if_present<scf::IfOp>(op->getParentOp()))
      if (auto limit = limitIn(branch.getCondition(), op->getBlock() == branch.thenBlock()))
        return limit;
  return std::nullopt;
}

ImpliedGrid findImpliedGrid(kc::KernelOp kernel, const Signature &signature) {
  ImpliedGrid grid;
  kernel.walk([&](kc::IdOp id) {
    if (id.getKind() == kc::IdKind::global_id)
      grid.highestDimension = std::max(grid.highestDimension, id.getDim());
  });

  ValueFacts facts;
  for (auto [index, parameter] : llvm::enumerate(signature.parameters)) {
    auto isRequired = [&](const Requirement &rule) {
      return mentionsLength(rule.condition, int64_t(index));
    };
    if (!parameter.isBuffer() || mentionsLength(signature.grid.front(), int64_t(index)) ||
        llvm::any_of(signature.requirements, isRequired))
      continue;
    uint64_t elementBits = parameter.type.sizeInBits();
    SmallVector<std::optional<uint32_t>> limits;
    auto followsGrid = [&](Operation *user) {
      auto access = dyn_cast<kc::AccessOpInterface>(user);
      if (!access)
        return !isTested(user->getResult(0));
      limits.push_back(limitAround(user));
      return isAtOwnElement(access, elementBits, facts);
    };
    if (llvm::all_of(kernel.getBody()->getArgument(index).getUsers(), followsGrid) &&
        !limits.empty())
      grid.buffers.push_back({uint32_t(index), llvm::all_equal(limits) ? limits[0] : std::nullopt});
  }
  return grid;
}

} // namespace kernelc
