#include "kernelc/Analysis/ImpliedGrid.h"

#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Analysis/ValueFacts.h"

#include "mlir/IR/Matchers.h"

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
  return (expression.op == LaunchOp::Len && expression.value == parameter) ||
         llvm::any_of(expression.operands,
                      [&](const LaunchExpr &inner) { return mentionsLength(inner, parameter); });
}

namespace {

/// A number of work-items, from the first on. None stands for all of them.
using Limit = std::optional<LaunchExpr>;

constexpr unsigned kMaxDepth = 6;

LaunchExpr number(int64_t value) { return {LaunchOp::Const, value}; }

Limit least(Limit first, Limit second) {
  return first && second ? LaunchExpr{LaunchOp::Min, 0, {*first, *second}} : first ? first : second;
}

/// `value` in terms of the launch's arguments.
Limit atLaunch(Value value, unsigned depth = 0) {
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return number(constant.getSExtValue());
  Operation *op = value.getDefiningOp();
  if (!op) {
    auto argument = cast<BlockArgument>(value);
    return isa<kc::KernelOp>(argument.getOwner()->getParentOp())
               ? Limit({LaunchOp::Param, argument.getArgNumber()})
               : std::nullopt;
  }
  if (auto length = dyn_cast<kc::LengthOp>(op))
    return LaunchExpr{LaunchOp::Len, cast<BlockArgument>(length.getBuffer()).getArgNumber()};
  if (depth == kMaxDepth)
    return std::nullopt;
  if (isa<arith::ExtUIOp, arith::ExtSIOp>(op))
    return atLaunch(op->getOperand(0), depth + 1);
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return std::nullopt;
  Limit left = atLaunch(op->getOperand(0), depth + 1);
  Limit right = atLaunch(op->getOperand(1), depth + 1);
  LaunchOp kind = isa<arith::AddIOp>(op)   ? LaunchOp::Add
                  : isa<arith::SubIOp>(op) ? LaunchOp::Sub
                                           : LaunchOp::Mul;
  return left && right ? Limit({kind, 0, {*left, *right}}) : std::nullopt;
}

Limit limitIn(arith::CmpIOp compare, bool truth) {
  using enum arith::CmpIPredicate;
  auto predicate = truth ? compare.getPredicate() : arith::invertPredicate(compare.getPredicate());
  bool isLess = llvm::is_contained({ult, slt, ule, sle}, predicate);
  if (predicate == eq || predicate == ne || !isFirstId(compare.getOperand(isLess ? 0 : 1)))
    return std::nullopt;
  Limit limit = atLaunch(compare.getOperand(isLess ? 1 : 0));
  // What a launch finds negative has wrapped round in the kernel.
  if (limit && llvm::is_contained({ult, ule, ugt, uge}, predicate) && !limit->operands.empty())
    limit = {
        LaunchOp::Select, 0, {{LaunchOp::Lt, 0, {*limit, number(0)}}, number(UINT32_MAX), *limit}};
  if (limit && llvm::is_contained({ule, sle, uge, sge}, predicate))
    limit = {LaunchOp::Add, 0, {*limit, number(1)}};
  return limit;
}

/// The work-items in which `condition` can have the value `truth`.
Limit limitIn(Value condition, bool truth, unsigned depth = 0) {
  Operation *op = condition.getDefiningOp();
  if (Limit flag = op ? std::nullopt : atLaunch(condition))
    return LaunchExpr{LaunchOp::Select,
                      0,
                      {*flag, number(truth ? UINT32_MAX : 0), number(truth ? 0 : UINT32_MAX)}};
  if (!op || depth == kMaxDepth)
    return std::nullopt;
  if (truth ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op))
    return least(limitIn(op->getOperand(0), truth, depth + 1),
                 limitIn(op->getOperand(1), truth, depth + 1));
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
  return compare ? limitIn(compare, truth) : std::nullopt;
}

Limit limitAround(Operation *op) {
  Limit limit;
  for (unsigned count = 0; op && count < kMaxDepth; op = op->getParentOp())
    if (auto branch = dyn_cast_if_present<scf::IfOp>(op->getParentOp()))
      if (Limit own = limitIn(branch.getCondition(), op->getBlock() == branch.thenBlock())) {
        limit = least(limit, own);
        ++count;
      }
  return limit;
}

bool isSame(const LaunchExpr &a, const LaunchExpr &b) {
  return a.op == b.op && a.value == b.value && llvm::equal(a.operands, b.operands, isSame);
}

/// The work-items that make one of `accesses`.
Limit limitAround(ArrayRef<Operation *> accesses) {
  SmallVector<LaunchExpr> limits;
  for (Operation *access : accesses) {
    Limit limit = limitAround(access);
    if (!limit || limits.size() > kMaxDepth)
      return std::nullopt;
    if (llvm::none_of(limits, [&](const LaunchExpr &known) { return isSame(known, *limit); }))
      limits.push_back(*limit);
  }
  LaunchExpr most = limits.pop_back_val();
  for (const LaunchExpr &limit : limits)
    most = {LaunchOp::Max, 0, {most, limit}};
  return most;
}

/// Whether some access goes further with each work-item. If not, as in a sum or a histogram, the
/// buffer's length says nothing about the work.
bool advancesWithId(Value buffer) {
  return llvm::any_of(buffer.getUsers(), [](Operation *user) {
    auto access = dyn_cast<kc::AccessOpInterface>(user);
    return access && llvm::any_of(LinearForm::of(Address::of(access)).terms,
                                  [](const auto &term) { return isFirstId(term.first); });
  });
}

} // namespace

ImpliedGrid findImpliedGrid(kc::KernelOp kernel, const Signature &signature) {
  ImpliedGrid grid;
  kernel.walk([&](kc::IdOp id) {
    if (id.getKind() == kc::IdKind::global_id)
      grid.highestDimension = std::max(grid.highestDimension, id.getDim());
  });

  ValueFacts facts;
  bool isGridMeant = advancesWithId(kernel.getBody()->getArgument(signature.grid.front().value));
  for (auto [index, parameter] : llvm::enumerate(signature.parameters)) {
    auto isRequired = [&](const Requirement &rule) {
      return mentionsLength(rule.condition, int64_t(index));
    };
    if (!parameter.isBuffer() || mentionsLength(signature.grid.front(), int64_t(index)) ||
        llvm::any_of(signature.requirements, isRequired))
      continue;
    uint64_t elementBits = parameter.type.sizeInBits();
    SmallVector<Operation *> accesses;
    bool isLengthTested = false;
    for (Operation *user : kernel.getBody()->getArgument(index).getUsers()) {
      if (isa<kc::AccessOpInterface>(user))
        accesses.push_back(user);
      else
        isLengthTested = isLengthTested || isTested(user->getResult(0));
    }
    if (accesses.empty() || (isLengthTested && isGridMeant) ||
        !llvm::all_of(accesses, [&](Operation *access) {
          return isAtOwnElement(cast<kc::AccessOpInterface>(access), elementBits, facts);
        }))
      continue;
    Limit own = isLengthTested ? Limit({LaunchOp::Len, int64_t(index)}) : std::nullopt;
    grid.buffers.push_back({uint32_t(index), least(limitAround(accesses), own)});
  }
  return grid;
}

} // namespace kernelc
