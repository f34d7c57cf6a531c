// If every store to a buffer is at `base + id * size + within`, with `within` inside that size,
// then a thread with `lanes` consecutive ids owns `lanes * size` bits. An index that wraps is
// ignored: it would take a grid that overruns any buffer's 2^32 elements.

#include "Ownership.h"

#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Analysis/ValueFacts.h"

using namespace mlir;

namespace kernelc {

static constexpr llvm::StringLiteral kOwnedAttr = "kc.owned";

static unsigned proveOwnership(Value buffer, scf::ForOp loop, unsigned lanes, bool isOneDimensional,
                               ValueFacts &facts) {
  SmallVector<kc::AccessOpInterface> writes = accessesOf(buffer);
  llvm::erase_if(writes, [](Operation *op) { return isa<kc::LoadOp>(op); });
  // With more dimensions `base` differs between threads. Two that meet then race anyway, provided
  // that each fills all that it owns.
  if (writes.empty() ||
      (!isOneDimensional && (writes.size() != 1 || writes.front()->getParentOp() != loop)))
    return 1;

  std::optional<LinearForm> base;
  int64_t size = 0;
  for (kc::AccessOpInterface write : writes) {
    LinearForm form = LinearForm::of(Address::of(write));
    int64_t stride = form.take(loop.getInductionVar());
    if (isa<kc::AtomicOp>(*write) || stride <= 0 || (base && stride != size))
      return 1;
    size = stride;
    int64_t within = llvm::mod(form.constant, size);
    form.constant -= within;
    uint64_t end = within + bitWidth(write.getAccessType());
    for (auto [value, factor] : llvm::to_vector(form.terms))
      if (!loop.isDefinedOutsideOfLoop(value))
        end = llvm::SaturatingMultiplyAdd(facts.of(value).max, uint64_t(form.take(value)), end);
    if (end > uint64_t(size) || (!isOneDimensional && bitWidth(write.getAccessType()) != size) ||
        (base && (!base->hasSameTerms(form) || base->constant != form.constant)))
      return 1;
    base = form;
  }
  uint64_t multiples = uint64_t(size * lanes) | uint64_t(base->constant);
  for (auto [value, factor] : base->terms)
    multiples |= uint64_t(factor) << std::min(facts.of(value).trailingZeros(), 7U);
  return llvm::MinAlign(multiples, 128);
}

void recordOwnership(kc::KernelOp kernel, scf::ForOp loop, unsigned lanes, bool isOneDimensional) {
  SmallVector<int32_t> owned;
  ValueFacts facts;
  for (Value argument : kernel.getBody()->getArguments())
    owned.push_back(int32_t(proveOwnership(argument, loop, lanes, isOneDimensional, facts)));
  kernel->setAttr(kOwnedAttr, DenseI32ArrayAttr::get(kernel.getContext(), owned));
}

unsigned ownedBitsOf(Value memory, bool isSerial) {
  kc::Space space = cast<kc::MemoryType>(memory.getType()).getSpace();
  if (space == kc::Space::local || (space == kc::Space::shared && isSerial))
    return 128;
  auto argument = dyn_cast<BlockArgument>(memory);
  auto owned =
      argument ? argument.getOwner()->getParentOp()->getAttrOfType<DenseI32ArrayAttr>(kOwnedAttr)
               : DenseI32ArrayAttr();
  return owned ? owned[argument.getArgNumber()] : 1;
}

} // namespace kernelc
