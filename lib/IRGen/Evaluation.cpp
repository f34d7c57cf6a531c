#include "Evaluation.h"

#include "Nodes.h"
#include "Statements.h"
#include "kernelc/IR/Constants.h"

namespace kernelc::irgen {

[[noreturn]] static void refuse(Emitter &e) { e.reporter.fail(e.here, kNotConstant); }

void requireKnown(Emitter &e, const Operand &operand) {
  if ((operand.is(Operand::Kind::Number) || operand.is(Operand::Kind::List)) &&
      !operand.isConstant())
    refuse(e);
}

/// Runs the body for as long as `next` says, and until it breaks or returns.
static void iterate(Emitter &e, const Statement &loop, llvm::function_ref<bool()> next) {
  Frame &frame = *e.frame;
  Variables::Scope scope(e.variables);
  unsigned isLooping = e.variables.declare(e.boolean(true));
  llvm::SaveAndRestore innermost(frame.isLooping, std::optional(isLooping));
  mlir::Operation *last = e.builder.boolean(true).getDefiningOp();
  while (e.variables[isLooping].truth() == true) {
    e.moveTo(loop.syntax->range);
    e.step();
    if (!next())
      return;
    emitBlock(e, loop.body);
    if (e.variables[frame.hasReturned].truth() == true)
      return;
    if (e.variables[frame.isLive].truth() == false)
      e.variables.set(frame.isLive, e.boolean(true));
    // Variables and memory hold their constants themselves, so nothing uses these any more.
    while (mlir::Operation *op = last->getNextNode() ? &last->getBlock()->back() : nullptr)
      op->erase();
  }
}

void evaluateWhile(Emitter &e, const Statement &loop) {
  iterate(e, loop, [&] {
    emit(e, loop.code);
    return e[loop.value].truth() == true;
  });
}

void evaluateFor(Emitter &e, const Statement &loop) {
  auto valueOf = [&](const Node *node) { return e[node].integer().value_or(0); };
  __int128 counter = valueOf(loop.value), end = valueOf(loop.end), step = valueOf(loop.step);
  iterate(e, loop, [&] {
    if (counter >= end || step < 1)
      return false;
    e.bind(*loop.counter, e.constant(loop.counter->type, std::uint64_t(counter)));
    counter += step;
    return true;
  });
}

void allocateScratch(Emitter &e, Value memory, std::uint64_t bits) {
  e.step(bits / 512);
  e.scratchMemory[memory] = llvm::APInt::getZero(llvm::alignTo(bits, 8));
}

/// The memory that an access of `type` goes to, or null if it is out of range.
static llvm::APInt *memoryAt(Emitter &e, mlir::Type type, const Address &address) {
  std::optional<std::uint64_t> isInside = address.guard ? constantOf(address.guard) : 1;
  auto memory = e.scratchMemory.find(address.memory);
  if (!isInside || !address.indices.empty() || memory == e.scratchMemory.end())
    refuse(e);
  return *isInside != 0 && address.offset + bitWidth(type) <= memory->second.getBitWidth()
             ? &memory->second
             : nullptr;
}

Value loadScratch(Emitter &e, mlir::Type type, const Address &address) {
  const llvm::APInt *memory = memoryAt(e, type, address);
  if (!memory)
    return e.builder.zero(type);
  SmallVector<llvm::APInt> lanes;
  for (unsigned offset = 0; offset < bitWidth(type); offset += laneBits(type))
    lanes.push_back(memory->extractBits(laneBits(type), address.offset + offset));
  return e.builder.make<mlir::arith::ConstantOp>(constantFromLanes(type, lanes));
}

void storeScratch(Emitter &e, Value value, const Address &address) {
  auto constant = value.getDefiningOp<mlir::arith::ConstantOp>();
  if (!constant)
    refuse(e);
  if (llvm::APInt *memory = memoryAt(e, value.getType(), address))
    for (auto [index, lane] : llvm::enumerate(lanesOf(constant.getValue())))
      memory->insertBits(lane.getZExtValue(), address.offset + index * lane.getBitWidth(),
                         lane.getBitWidth());
}

} // namespace kernelc::irgen
