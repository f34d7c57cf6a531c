// Checks PTX's rules for the registers of a wgmma, which the simulator's instant products would
// otherwise forgive:
//
// - Until its wait, nothing else may use its sums, or change the registers of its left matrix.
// - A wgmma.fence must come between it and whatever wrote any of them, unless that was a product of
//   the same shape with the same sums.
//
// LLVM copies registers at loops and inline assembly, and ptxas removes the copies. So a `mov` is
// no use of a register: it passes on what is known of the value. Lane 0 stands for its warp.

#include "Products.h"
#include "Step.h"

namespace simulator {
namespace {

using Use = Products::Use;

bool isProduct(const Instruction &instruction) { return instruction.has("mma_async"); }

bool isCopy(const Instruction &instruction) {
  return instruction.name() == "mov" && instruction.operands.size() == 2;
}

/// The operands of products, and all that are copied to or from them.
std::vector<bool> registersToWatch(const Program &program, const std::vector<bool> &isConstant) {
  std::vector<std::vector<unsigned>> copies(program.registers);
  std::vector<unsigned> found;
  for (const Instruction &instruction : program.instructions) {
    const std::vector<Operand> &x = instruction.operands;
    if (isCopy(instruction) && !isConstant[x[1].reg]) {
      copies[x[0].reg].push_back(x[1].reg);
      copies[x[1].reg].push_back(x[0].reg);
    } else if (isProduct(instruction)) {
      WarpgroupProduct product(instruction);
      size_t count = product.sums.size() + product.leftRegisters().size();
      for (const Operand &operand : std::span(x).first(count))
        found.push_back(operand.reg);
    }
  }
  std::vector<bool> isWatched(program.registers);
  for (size_t index = 0; index < found.size(); ++index)
    if (unsigned reg = found[index]; !isWatched[reg] && !isConstant[reg]) {
      isWatched[reg] = true;
      found.insert(found.end(), copies[reg].begin(), copies[reg].end());
    }
  return isWatched;
}

void read(const Products &products, const Use &use) {
  if (use.sumIn > products.finished)
    throw Fault("a sum is used while its product is running");
}

void overwrite(const Products &products, const Use &use) {
  if (use.factorIn > products.finished)
    throw Fault("a register changed while a product was reading it");
}

void checkOrdinary(Products &products, const Instruction &instruction) {
  for (const Operand &input : instruction.inputs())
    read(products, products.uses[input.reg]);
  for (const Operand &result : instruction.results()) {
    Use &use = products.uses[result.reg];
    read(products, use);
    overwrite(products, use);
    use = {.made = ++products.time};
  }
}

void checkCopy(Products &products, const Instruction &instruction) {
  Use &to = products.uses[instruction.operands[0].reg];
  const Use &from = products.uses[instruction.operands[1].reg];
  if (from.sumIn <= products.finished)
    read(products, to);
  if (from.made != to.made) {
    overwrite(products, to);
    // Without the copy, the value is made in this register.
    if (to.factorIn != 0 && from.made > to.made && from.made <= products.ends[to.factorIn])
      throw Fault("a register's next value was made while a product was reading it");
  }
  to = {from.made, from.sumIn, to.factorIn, from.shape};
}

void checkProduct(Products &products, const WarpgroupProduct &product) {
  auto requireFence = [&](const Use &use) {
    if (use.made >= products.lastFence)
      throw Fault("a product uses a register with no wgmma.fence since it was written");
  };
  for (const Operand &operand : product.leftRegisters()) {
    Use &use = products.uses[operand.reg];
    read(products, use);
    requireFence(use);
    use.factorIn = products.openBatch();
  }
  for (const Operand &operand : product.sums) {
    Use &use = products.uses[operand.reg];
    overwrite(products, use);
    if (use.shape != product.sums.size())
      requireFence(use);
    use = {++products.time, products.openBatch(), 0, unsigned(product.sums.size())};
  }
}

} // namespace

void watchProductRegisters(const Program &program, std::span<Step> steps) {
  std::vector<bool> isConstant(program.registers);
  for (auto [value, reg] : program.constants)
    isConstant[reg] = true;
  const std::vector<bool> isWatched = registersToWatch(program, isConstant);

  for (size_t index = 0; index < steps.size(); ++index) {
    const Instruction &instruction = program.instructions[index];
    if (std::ranges::none_of(instruction.operands, [&](auto &x) { return isWatched[x.reg]; }))
      continue;
    auto watch = [&](auto check) {
      steps[index].run = [=, run = std::move(steps[index].run),
                          count = program.registers](Warp &warp, Mask lanes) {
        if ((lanes & 1) != 0) {
          warp.products.uses.resize(count);
          check(warp.products);
        }
        return run(warp, lanes);
      };
    };
    if (isProduct(instruction))
      watch(
          [product = WarpgroupProduct(instruction)](Products &all) { checkProduct(all, product); });
    else if (isCopy(instruction) && !isConstant[instruction.operands[1].reg])
      watch([&](Products &all) { checkCopy(all, instruction); });
    else
      watch([&](Products &all) { checkOrdinary(all, instruction); });
  }
}

} // namespace simulator
