#include "kernelc/Analysis/LinearForm.h"

using namespace mlir;

namespace kernelc {

static constexpr unsigned kMaxDepth = 8;
static constexpr int64_t kMaxFactor = int64_t(1) << 28;

static std::optional<int64_t> signedConstant(Value value) {
  std::optional<uint64_t> bits = constantOf(value);
  return bits ? std::optional<int64_t>(int32_t(*bits)) : std::nullopt;
}

static void expand(LinearForm &form, Value value, int64_t factor, unsigned depth) {
  Operation *op = value.getDefiningOp();
  if (!op || depth == kMaxDepth || std::abs(factor) > kMaxFactor)
    return form.add(value, factor);
  if (std::optional<int64_t> constant = signedConstant(value)) {
    form.constant += *constant * factor;
    return;
  }
  if (isa<arith::AddIOp, arith::SubIOp>(op)) {
    expand(form, op->getOperand(0), factor, depth + 1);
    return expand(form, op->getOperand(1), isa<arith::SubIOp>(op) ? -factor : factor, depth + 1);
  }
  auto math = dyn_cast<kc::MathOp>(op);
  bool isShift = math && math.getKind() == kc::MathKind::shl;
  if (isShift || isa<arith::MulIOp>(op))
    if (std::optional<int64_t> by = signedConstant(op->getOperand(1)))
      return expand(form, op->getOperand(0), factor * (isShift ? int64_t(1) << (*by & 31) : *by),
                    depth + 1);
  form.add(value, factor);
}

LinearForm LinearForm::of(const Address &address) {
  LinearForm form;
  form.constant = int64_t(address.offset);
  for (auto [index, stride] : llvm::zip(address.indices, address.strides))
    expand(form, index, stride, 0);
  return form;
}

LinearForm LinearForm::of(Value value) {
  LinearForm exact, form;
  expand(exact, value, 1, 0);
  form.constant = int32_t(exact.constant);
  for (auto [term, factor] : exact.terms)
    form.add(term, int32_t(factor));
  return form;
}

Value LinearForm::build(Builder &b) const {
  Value sum = b.i32(0);
  for (auto [term, factor] : terms) {
    Value multiple = b.mul(term, b.i32(std::abs(factor)));
    sum = factor < 0 ? b.sub(sum, multiple) : b.add(sum, multiple);
  }
  return b.add(sum, b.i32(constant));
}

void LinearForm::add(Value value, int64_t factor) {
  if ((terms[value] += factor) == 0)
    terms.erase(value);
}

int64_t LinearForm::take(Value value) {
  int64_t factor = terms.lookup(value);
  terms.erase(value);
  return factor;
}

bool LinearForm::hasSameTerms(const LinearForm &other) const {
  return terms.size() == other.terms.size() && llvm::all_of(terms, [&](const auto &term) {
           return other.terms.lookup(term.first) == term.second;
         });
}

SmallVector<kc::AccessOpInterface> accessesOf(Value memory) {
  SmallVector<kc::AccessOpInterface> accesses;
  if (!memory.use_empty())
    memory.getParentBlock()->walk([&](kc::AccessOpInterface access) {
      if (access.getMemory() == memory)
        accesses.push_back(access);
    });
  return accesses;
}

} // namespace kernelc
